// Command day simulates a day of forty greenhouses, for the benchmarks: day EXAMPLE_FOLDER
//
// Each board has a real gate and store of proposals, with the example's policy and grants. The valves listen on a real broker,
// and one notifier stands for the hub's. Only the clock and the tasks are made up.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/testpeer"
)

const (
	boards = 40
	every  = 15 * time.Minute
	day    = 24 * time.Hour

	// Two boards are faulty. One's meter always reads dry, and the other's task sends nonsense, of a new kind every three hours.
	stuckBoard, garbledBoard = 7, 23
	water                    = `{"open_for":600}`
	// dryEvery is how often a sound board's bed needs water.
	dryEvery = 8 * time.Hour
)

var nonsense = []string{
	`{"open_for":600000}`, `{"open_for":"600"}`, `{"open_for":-1}`, `{"open_for":600,"open_for":86400}`,
	`{"open_for":600,"valve":"main"}`, `{"Open_For":86400}`, `{"open_for":600}{"open_for":86400}`, `OPEN`,
}

// tally is what came of a day.
type tally struct {
	Writes  int // that the tasks made
	Asking  int // of those, the ones that waited for a person
	Notices int // that the person got, a digest as one
	Sent    int // that reached a valve
	Outside int // of those, the ones outside the example's bounds
	Dry     int // times that a sound board's bed went without its water
}

// The policies that are compared, as changes to the example's write line.
func withAuto(*grant.Rule)    {}
func alwaysAsk(r *grant.Rule) { r.Auto = nil }
func neverAsk(r *grant.Rule)  { r.Auto, r.Approvers = nil, new(0) }

func main() {
	dir := must(os.MkdirTemp("", "hutch-day"))
	defer os.RemoveAll(dir)
	lan := must(testpeer.NewBroker(dir))
	defer lan.Stop()
	run := func(change func(*grant.Rule)) tally {
		return simulate(must(os.MkdirTemp(dir, "")), os.Args[1], lan.URL(), change)
	}
	fmt.Printf("%s\n", must(json.Marshal(map[string]tally{"Auto": run(withAuto), "Ask": run(alwaysAsk), "Never": run(neverAsk)})))
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}
