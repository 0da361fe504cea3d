package node

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/vm"
)

// leave ends a task that has stored 1 MiB, long enough ago that nobody is fetching them.
func (n standstill) leave(id string) {
	n.t.Helper()
	n.queue(id, 1<<20)
	n.finish(id)
	j, err := n.job(id)
	n.must(err)
	j.Ended = j.Ended.Add(-fetchGrace)
	n.must(n.DB.Commit(func(tx *audit.Tx) error { return put(tx, &j.record) }))
}

func (n standstill) has(id string) bool {
	_, err := os.Stat(n.dir(id, inputsFile))
	return err == nil
}

func TestTheOldestTasksMakeRoomForNewOnes(t *testing.T) {
	n := newStandstill(t, "limits: {space: 32MiB}")
	for i := range 40 {
		n.leave(fmt.Sprint("task-", i))
	}
	if used := space.Allocated(string(n.home)); used > 32<<20 || n.has("task-0") || !n.has("task-30") || !n.has("task-39") {
		t.Errorf("the node takes %d MiB, and has the first task: %t", used>>20, n.has("task-0"))
	}
}

func TestALargeTaskIsRefusedAndCostsNoOtherItsResults(t *testing.T) {
	n := newStandstill(t, "limits: {space: 32MiB}")
	n.leave("small")
	s := hourly("large")
	s.Spec.Every = 0
	_, err := n.Submit(t.Context(), ann, s, bytes.NewReader(make([]byte, 12<<20)))
	if !errors.Is(err, space.ErrShare) || !strings.Contains(err.Error(), "limits.space") || !n.has("small") {
		t.Errorf("got %v, and the small task is kept: %t", err, n.has("small"))
	}
	n.leave("next")
}

func TestWhatTheHubLacksGoesLastAndLeavesAGap(t *testing.T) {
	n := newStandstill(t, "limits: {space: 32MiB}")
	n.must(os.WriteFile(n.home.Path("fleet.json"), nil, 0o600))
	for i := range 25 {
		n.leave(fmt.Sprint("task-", i))
	}
	first, err := n.Report("task-0")
	n.must(err)
	if !first.Dropped || n.has("task-0") || !n.has("task-12") || n.records(`"task":"task-0","kind":"gap"`) != 1 || !n.problem("dropped the logs") {
		t.Errorf("the first task is %+v, and the problems are %q", first.Task, n.Problems())
	}
	if _, err := n.Rewind(ann, "task-0", api.Restore{Checkpoint: "0"}, nil); !errors.Is(err, ErrConflict) {
		t.Errorf("a rewind without its inputs: %v", err)
	}
}

func TestAScheduleKeepsTheRunsThatItsHubLacks(t *testing.T) {
	n := newStandstill(t, "limits: {runs: 2}")
	n.must(os.WriteFile(n.home.Path("fleet.json"), nil, 0o600))
	runs := []string{n.addWatch()}
	for range 5 {
		n.finish(runs[len(runs)-1])
		n.takeTurn(t.Context(), "watch")
		runs = append(runs, slices.Collect(maps.Keys(n.live))...)
	}
	if !n.has(runs[0]) || len(runs) != 6 {
		t.Errorf("the first of %d runs is gone", len(runs))
	}
}

func TestTheLogWarnsAndThenRefusesWorkButDropsNothing(t *testing.T) {
	n := newStandstill(t, "limits: {space: 32MiB}")
	n.queue("live", 0)
	added := 0
	fillUntil := func(problem string) {
		for ; !n.problem(problem); added += 100 {
			n.must(n.DB.Append(slices.Repeat([]audit.Record{{Kind: audit.Config, Detail: strings.Repeat("x", 3000)}}, 100)...))
		}
	}
	fillUntil("the audit log has used over half of its room")
	n.queue("in-time", 0)
	fillUntil("the audit log has filled its share of 8MiB")
	if _, err := n.Submit(t.Context(), ann, hourly("late"), strings.NewReader("")); err == nil || n.DB.Admit(t.Context()) == nil {
		t.Error("new work is taken")
	}
	n.finish("live")
	if kept := n.records(`"kind":"config"`); kept != added {
		t.Errorf("%d of %d records are kept", kept, added)
	}
	n.must(os.WriteFile(n.home.Config(), []byte("limits: {space: 64MiB}"), 0o600))
	n.queue("with-more-room", 0)
}

func TestNearSizesShareAClass(t *testing.T) {
	for asked, want := range map[units.Size]units.Size{0: 0, 128: 128, 129: 160, 201: 224, 203: 224, 256: 256, 257: 320, 900: 1000, 1000: 1000, 1200: 1200} {
		if got := sizeClass(asked*units.MiB, 1000*units.MiB); got != want*units.MiB {
			t.Errorf("%d MiB: got %v, want %d MiB", asked, got, want)
		}
	}
}

// templates is a driver that has some, each last used at a time.
type templates struct {
	vm.Driver
	lastUsed map[string]time.Time
}

func (d templates) Prune(keep func(string, time.Time) bool) (int64, error) {
	maps.DeleteFunc(d.lastUsed, func(name string, used time.Time) bool { return !keep(name, used) })
	return 0, nil
}

func TestOnlyTheLatestUnusedTemplatesAreKept(t *testing.T) {
	n, driver := newStandstill(t, ""), templates{lastUsed: map[string]time.Time{}}
	for i := range 7 {
		driver.lastUsed[fmt.Sprint(i)] = time.Now().Add(-time.Duration(i) * time.Minute)
	}
	n.driver = driver
	n.tidyTemplates()
	if kept := slices.Sorted(maps.Keys(driver.lastUsed)); !slices.Equal(kept, []string{"0", "1", "2", "3"}) {
		t.Errorf("kept %q", kept)
	}
}

func TestATaskThatFloodsTheLogFailsBeforeThatIsFull(t *testing.T) {
	n := newStandstill(t, "limits: {space: 32MiB}")
	n.queue("flood", 0)
	j, err := n.job("flood")
	n.must(err)
	r := &run{node: n.Node, id: j.ID, job: j, shares: n.sharesOf(&j.record)}
	defer r.meterRecords()()
	for ; err == nil; err = r.chargeRecords() {
		n.must(n.DB.Admit(t.Context()))
		n.must(n.DB.Append(slices.Repeat([]audit.Record{{Kind: audit.Request, Task: j.ID, URL: strings.Repeat("x", 900)}}, 100)...))
	}
	if !strings.Contains(err.Error(), "its share of the audit log's room") {
		t.Errorf("got %v", err)
	}
	n.queue("next", 0)
}

func TestAFullDiskCostsTheNodeItsCaches(t *testing.T) {
	n, driver := newStandstill(t, "limits: {space: 32MiB}"), templates{lastUsed: map[string]time.Time{"unused": time.Now()}}
	n.driver = driver
	n.leave("ended")
	n.makeWorkingRoom()
	if len(driver.lastUsed) != 1 {
		t.Fatal("the template went while there was room")
	}
	n.must(os.WriteFile(n.home.Path("filler"), make([]byte, 32<<20), 0o600))
	n.disk.Remeasure()
	crowded := n.crowded.Next()
	n.must(n.DB.Append())
	<-crowded
	n.makeWorkingRoom()
	if len(driver.lastUsed) != 0 || !n.has("ended") {
		t.Errorf("the templates are %v, and the ended task is kept: %t", driver.lastUsed, n.has("ended"))
	}
}

func TestWhatARepairSetAsideMakesRoomAndCanBePruned(t *testing.T) {
	n := newStandstill(t, "limits: {space: 32MiB}")
	database := n.home.Path("damaged-1", databaseFile)
	n.must(errors.Join(os.MkdirAll(n.home.Path("damaged-1", "tasks"), 0o700), os.WriteFile(database, nil, 0o600),
		os.WriteFile(n.home.Path("damaged-1", "tasks", "lost"), make([]byte, 22<<20), 0o600)))
	n.leave("next")
	_, err := n.Prune(ann, api.Prune{Tasks: true, OlderThan: units.Duration(time.Hour)})
	n.must(err)
	_, err = os.Stat(database)
	n.must(err)
	_, err = n.Prune(ann, api.Prune{Tasks: true})
	if left := damagedFolders(n.home); err != nil || len(left) > 0 {
		t.Errorf("%q are left: %v", left, err)
	}
}
