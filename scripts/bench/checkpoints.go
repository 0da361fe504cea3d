package main

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/hutch/hutch/scripts/internal/must"
)

const (
	changeOneMiB = "head -c 1m /dev/urandom >data"
	steps        = 50
)

func (b *bench) checkpoints() {
	b.Write("steps.yaml", []byte("name: steps\nsteps:\n"+strings.Repeat("  - run: "+changeOneMiB+"\n", steps)))
	b.Run("run", "steps.yaml")
	var taken []struct {
		Size    int64
		PauseMS float64 `json:"pause_ms"`
	}
	b.JSON(&taken, "checkpoints", "steps")
	if len(taken) != steps {
		must.Failf("%d checkpoints", len(taken))
	}
	var sizes []int64
	var pauses []time.Duration
	for _, c := range taken {
		sizes, pauses = append(sizes, c.Size), append(pauses, time.Duration(c.PauseMS*float64(time.Millisecond)))
	}
	fullSize, fullPause := b.fullSave()
	largest := slices.Max(sizes)
	b.report("Checkpoint of a 1 MiB step", fmt.Sprintf("%s (largest %s)", mib(median(sizes)), mib(largest)), "full save: "+mib(fullSize),
		"<= 4 MiB, 0.1x", largest <= 4*mebibyte && largest <= fullSize/10)
	b.compare("Its pause", median(pauses), "full save", fullPause, 1)
	b.compare("Its longest pause", slices.Max(pauses), "full save", fullPause, 1)
	b.rewinds()
}

func (b *bench) fullSave() (size int64, pause time.Duration) {
	args := b.bareCommand()
	pause = medianOf(5, func() time.Duration {
		file := must.Get(os.CreateTemp(b.Dir, "save"))
		defer os.Remove(file.Name())
		defer file.Close()
		vm := startBare(args)
		defer vm.close()
		vm.run("sh", "-c", changeOneMiB)
		took := vm.fullSave(file)
		size = must.Get(file.Stat()).Size()
		return took
	})
	return size, pause
}

// rewinds works on forks, since a rewind drops the later checkpoints.
func (b *bench) rewinds() {
	var parent struct{ ID string }
	b.JSON(&parent, "show", "steps")
	var toLast, toFirst []time.Duration
	for range 9 {
		id := b.Run("fork", parent.ID, fmt.Sprint(steps))
		b.Run("wait", id)
		toLast = append(toLast, b.rewind(id, steps))
		toFirst = append(toFirst, b.rewind(id, 1))
	}
	b.compare("Rewind to checkpoint 50", median(toLast), "to checkpoint 1", median(toFirst), 1.5)
}

// rewind times from the node's taking the command to the restored VM's running, by the audit log.
func (b *bench) rewind(id string, step int) time.Duration {
	b.Run("rewind", id, fmt.Sprint(step))
	time.Sleep(time.Second) // nothing competes with the restore
	b.Run("cancel", id)
	at := map[string]time.Time{}
	for line := range strings.Lines(b.Run("audit", "--task", id, "--json")) {
		var record struct {
			State string
			Time  time.Time
		}
		must.Do(json.Unmarshal([]byte(line), &record))
		at[record.State] = record.Time
	}
	if !at["running"].After(at["queued"]) {
		must.Failf("the rewound task did not run within a second")
	}
	return at["running"].Sub(at["queued"])
}
