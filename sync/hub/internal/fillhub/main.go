// Command fillhub makes the hub of a made-up fleet, for make bench.
package main

import (
	"flag"
	"log"

	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/sync/hub/internal/madeup"
)

func main() {
	dir, broker := flag.String("home", "", "the hub's folder"), flag.String("broker", "", "its broker's URL")
	nodes, records := flag.Int("nodes", 1, "how many nodes"), flag.Int("records", madeup.RecordsPerTask, "how many audit records, of all nodes together")
	flag.Parse()
	h, err := madeup.Fleet(home.Dir(*dir), *broker, *nodes, *records / *nodes / madeup.RecordsPerTask)
	if err == nil {
		err = h.Close()
	}
	if err != nil {
		log.Fatal(err)
	}
}
