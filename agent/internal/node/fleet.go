package node

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"slices"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/agent/internal/tasklog"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/store"
)

// FleetUID owns what operators dispatch. No user can have it.
const FleetUID = math.MaxUint32

// Reported is a task as the fleet hears of it.
type Reported struct {
	api.Task
	Attempt int
	// These are only set for the fleet's own tasks: what local users' tasks print stays on the node.
	Log         *tasklog.Log
	OutputsPath string
	OutputsSize int64
}

// Report returns a task, never as it was before its latest commit.
func (n *Node) Report(id string) (Reported, error) {
	var r record
	if err := n.DB.View(func(tx *bolt.Tx) error { return store.Tasks.Get(tx, id, &r) }); err != nil {
		return Reported{}, err
	}
	j, err := n.job(id)
	if err != nil {
		return Reported{}, err
	}
	if live := n.snapshot(j); live.State == r.State && live.Attempt == r.Attempt {
		r = live
	}
	reported := Reported{Task: r.Task, Attempt: r.Attempt}
	if r.OwnerUID != FleetUID || r.Dropped {
		return reported, nil
	}
	reported.Log = j.log
	if r.State.Ended() {
		if info, err := os.Stat(n.dir(id, outputsFile)); err == nil {
			reported.OutputsPath, reported.OutputsSize = n.dir(id, outputsFile), info.Size()
		} else if !errors.Is(err, fs.ErrNotExist) {
			return reported, err
		}
	}
	return reported, nil
}

// Load counts the live tasks by state, and names those that were dispatched for someone to follow.
func (n *Node) Load() (counts map[api.State]int, dispatched []string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	counts = map[api.State]int{}
	for id, j := range n.live {
		counts[j.State]++
		if j.OwnerUID == FleetUID && j.Schedule == "" && j.State != api.Parked {
			dispatched = append(dispatched, id)
		}
	}
	return counts, dispatched
}

// Problems is what is wrong with the node, as far as that shows without starting a VM.
func (n *Node) Problems() []string {
	problems := []string{}
	_, configErr := n.Config.Current()
	for _, problem := range []error{configErr, n.DB.Err(), n.spaceProblem(), n.unsavedProblem(), n.unknownProblem(), n.powerProblem(), n.scheduleProblem()} {
		if problem != nil {
			problems = append(problems, problem.Error())
		}
	}
	return slices.Concat(problems, n.Damaged(), n.notices())
}

func (n *Node) unknownProblem() error {
	rows, _ := n.Proposals.ListOpen() // the log reports its own failures
	unknown := slices.DeleteFunc(rows, func(row approval.Summary) bool { return row.State != api.Unknown })
	if len(unknown) == 0 {
		return nil
	}
	return fmt.Errorf("writes that may or may not have been done: %d (find out, and then use hutch settle)", len(unknown))
}
