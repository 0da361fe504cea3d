package retention_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hutch/hutch/agent/internal/errkind"
	"github.com/hutch/hutch/agent/internal/node/nodetest"
	"github.com/hutch/hutch/agent/internal/repair"
	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/vm"
)

// leave ends a task that has stored 1 MiB, long enough ago that nobody is fetching them.
func leave(n nodetest.Node, id string) {
	n.T.Helper()
	n.Add(id, 1<<20)
	n.Finish(id)
	age(n, id)
}

func TestTheOldestTasksMakeRoomForNewOnes(t *testing.T) {
	n := nodetest.New(t, "limits: {space: 32MiB}")
	for i := range 40 {
		leave(n, fmt.Sprint("task-", i))
	}
	if used := space.Allocated(string(n.Home)); used > 32<<20 || n.Has("task-0") || !n.Has("task-30") || !n.Has("task-39") {
		t.Errorf("the node takes %d MiB, and has the first task: %t", used>>20, n.Has("task-0"))
	}
}

func TestALargeTaskIsRefusedAndCostsNoOtherItsResults(t *testing.T) {
	n := nodetest.New(t, "limits: {space: 32MiB}")
	leave(n, "small")
	s := nodetest.Hourly("large")
	s.Spec.Every = 0
	_, err := n.Queue.Submit(t.Context(), nodetest.Ann, s, bytes.NewReader(make([]byte, 12<<20)))
	if !errors.Is(err, space.ErrShare) || !strings.Contains(err.Error(), "limits.space") || !n.Has("small") {
		t.Errorf("got %v, and the small task is kept: %t", err, n.Has("small"))
	}
	leave(n, "next")
}

func TestWhatTheHubLacksGoesLastAndLeavesAGap(t *testing.T) {
	n := nodetest.New(t, "limits: {space: 32MiB}")
	n.Must(os.WriteFile(n.Home.Path("fleet.json"), nil, 0o600))
	for i := range 25 {
		leave(n, fmt.Sprint("task-", i))
	}
	first, err := n.Tasks.Report("task-0")
	n.Must(err)
	if !first.Dropped || n.Has("task-0") || !n.Has("task-12") || n.Records(`"task":"task-0","kind":"gap"`) != 1 || !n.Problem("dropped the logs") {
		t.Errorf("the first task is %+v, and the problems are %q", first.Task, n.Health.Problems())
	}
	if _, err := n.Queue.Rewind(nodetest.Ann, "task-0", api.Restore{Checkpoint: "0"}, nil); !errors.Is(err, errkind.ErrConflict) {
		t.Errorf("a rewind without its inputs: %v", err)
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
	n, driver := nodetest.New(t, ""), templates{lastUsed: map[string]time.Time{}}
	for i := range 7 {
		driver.lastUsed[fmt.Sprint(i)] = time.Now().Add(-time.Duration(i) * time.Minute)
	}
	n.Pruner.Driver = driver
	n.Pruner.TidyTemplates()
	if kept := slices.Sorted(maps.Keys(driver.lastUsed)); !slices.Equal(kept, []string{"0", "1", "2", "3"}) {
		t.Errorf("kept %q", kept)
	}
}

func TestAFullDiskCostsTheNodeItsCaches(t *testing.T) {
	n, driver := nodetest.New(t, "limits: {space: 32MiB}"), templates{lastUsed: map[string]time.Time{"unused": time.Now()}}
	n.Pruner.Driver = driver
	leave(n, "ended")
	n.Pruner.MakeWorkingRoom()
	if len(driver.lastUsed) != 1 {
		t.Fatal("the template went while there was room")
	}
	n.Must(os.WriteFile(n.Home.Path("filler"), make([]byte, 32<<20), 0o600))
	n.Budget.Disk.Remeasure()
	crowded := n.Pruner.Crowded()
	n.Must(n.DB.Append())
	<-crowded
	n.Pruner.MakeWorkingRoom()
	if len(driver.lastUsed) != 0 || !n.Has("ended") {
		t.Errorf("the templates are %v, and the ended task is kept: %t", driver.lastUsed, n.Has("ended"))
	}
}

func TestWhatARepairSetAsideMakesRoomAndCanBePruned(t *testing.T) {
	n := nodetest.New(t, "limits: {space: 32MiB}")
	database := n.Home.Path("damaged-1", repair.DatabaseFile)
	n.Must(errors.Join(os.MkdirAll(n.Home.Path("damaged-1", "tasks"), 0o700), os.WriteFile(database, nil, 0o600),
		os.WriteFile(n.Home.Path("damaged-1", "tasks", "lost"), make([]byte, 22<<20), 0o600)))
	leave(n, "next")
	_, err := n.Pruner.Prune("ann", api.Prune{Tasks: true, OlderThan: units.Duration(time.Hour)})
	n.Must(err)
	_, err = os.Stat(database)
	n.Must(err)
	_, err = n.Pruner.Prune("ann", api.Prune{Tasks: true})
	if left, _ := filepath.Glob(n.Home.Path("damaged-*")); err != nil || len(left) > 0 {
		t.Errorf("%q are left: %v", left, err)
	}
}
