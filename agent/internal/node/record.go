package node

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/agent/internal/tasklog"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/task"
	"github.com/hutch/hutch/vm/checkpoint"
	"github.com/hutch/hutch/vm/image"
)

// record is a task as it is stored. Its spec, which can be large, is kept apart.
type record struct {
	api.Task
	api.Terminal
	kin
	metered
	succession
	remains
	usage
	Number      uint64       `json:"number"`
	OwnerUID    uint32       `json:"owner_uid"`
	Trusted     bool         `json:"trusted,omitempty"`
	ImageConfig image.Config `json:"image_config"`
	Lent        []string     `json:"lent,omitempty"`
	Added       []addedGrant `json:"added,omitempty"`

	InputsSum  durable.Checksum `json:"inputs_sum,omitempty"`
	OutputsSum durable.Checksum `json:"outputs_sum,omitempty"`

	Attempt     int                `json:"life,omitempty"`
	Inherited   []api.EarlierWrite `json:"inherited,omitempty"`
	InspectOnly bool               `json:"onlooker,omitempty"`
	// Restored is set where a restore may have made the node forget writes that this task would repeat.
	Restored bool `json:"restored,omitempty"`
	// Chosen is the checkpoint that a person picked. The task goes on from it even if its step failed.
	Chosen int `json:"chosen,omitempty"`
	// ResumeAt is the checkpoint that it was parked at or rewound to, until it runs again.
	ResumeAt *int `json:"resume_at,omitempty"`
	// Remembered is what a fork's forebears sent before checkpoint ForkedAt, so that its VM knows of it.
	Remembered []api.EarlierWrite `json:"remembered,omitempty"`
	ForkedAt   int                `json:"forked_at,omitempty"`
	// WaitingFor are the proposals of a parked task. With none, it goes on as soon as it can.
	WaitingFor []string `json:"waiting_for,omitempty"`
}

// job is a task that has not ended.
type job struct {
	log *tasklog.Log // set at creation

	saving sync.Mutex // keeps the changes to one record in order

	sources []sourceCopy // run goroutine only: taken, and not yet in the VM
	left    *leftState   // its /state, until the task ends; for the run goroutine, and after that under control

	// Under Node.mu.
	record
	run        *run         // while it has a VM, or is getting one
	holds      int          // people's commands that are working on it
	cancelling bool         // none of its writes may go out
	unsaved    func() error // commits its end or its parking, where that has failed so far
}

func (r record) clone() record {
	r.Steps, r.Refusals = slices.Clone(r.Steps), slices.Clone(r.Refusals)
	return r
}

func (n *Node) dir(id string, name ...string) string {
	return n.home.Path(append([]string{"tasks", id}, name...)...)
}

func (n *Node) chain(id string) checkpoint.Chain { return checkpoint.Chain(n.dir(id, checkpointsDir)) }

const (
	inputsFile     = "inputs.tar"
	outputsFile    = "out.tar"
	checkpointsDir = "checkpoints"
)

func put(tx *audit.Tx, r *record) error {
	return errors.Join(indexEnd(tx.Tx, r), store.Tasks.Put(tx.Tx, r.ID, r), store.LiveTasks.Index(tx.Tx, r.Number, r.ID, !r.State.Ended()))
}

func (n *Node) snapshot(j *job) record {
	n.mu.Lock()
	defer n.mu.Unlock()
	return j.clone()
}

// note changes what need not outlast a crash.
func (n *Node) note(j *job, change func(*record)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	change(&j.record)
	n.changed.Raise()
}

// update stores a change with an audit record, and only then lets it be seen.
// change is called twice, and must do the same both times.
func (n *Node) update(j *job, entry audit.Record, change func(*record)) error {
	return n.updateWith(j, entry, change, func(*audit.Tx, *record) error { return nil })
}

// updateWith is update with more to commit. That sees the record as it is stored.
func (n *Node) updateWith(j *job, entry audit.Record, change func(*record), along func(*audit.Tx, *record) error) error {
	j.saving.Lock()
	defer j.saving.Unlock()
	next := n.snapshot(j)
	change(&next)
	entry.Task = next.ID
	if entry.Kind == audit.Task {
		entry.State, entry.Detail = string(next.State), cmp.Or(entry.Detail, next.Reason)
	}
	err := n.commit(j, &next, func(tx *audit.Tx) error {
		tx.Record(entry)
		return errors.Join(along(tx, &next), put(tx, &next))
	})
	if err == nil {
		n.note(j, change)
	}
	return err
}

// end gives a task its exit code. If that cannot be stored now, it is later.
func (n *Node) end(j *job, state api.State, code int, reason, principal string) error {
	if err := j.log.Sync(); err != nil {
		slog.Error("keep the log", "task", j.ID, "error", err)
	}
	now, space := time.Now().UTC(), n.spaceOf(j.ID)
	change := func(r *record) {
		r.State, r.ExitCode, r.Reason, r.Ended, r.WaitingFor, r.Space = state, &code, reason, now, nil, space
		for i := range r.Steps {
			if step := &r.Steps[i]; step.State == api.Running {
				step.State = api.Failed
			} else if step.State == api.Queued {
				step.State = api.Skipped
			}
		}
	}
	detail := strings.TrimSuffix(fmt.Sprintf("exit code %d: %s", code, reason), ": ")
	entry := audit.Record{Kind: audit.Task, Principal: principal, Detail: detail}
	return n.storeOrRetry(j, "it is over ("+string(state)+")", func() error {
		if err := n.updateWith(j, entry, change, func(tx *audit.Tx, ended *record) error {
			return errors.Join(n.carryState(tx, ended, j.left), n.countEnd(tx, ended), n.indexCheckpoints(tx.Tx, ended))
		}); err != nil {
			return err
		}
		n.note(j, func(*record) { delete(n.live, j.ID) })
		n.afterEnd()
		return nil
	})
}

func (n *Node) spec(id string) (*task.Spec, error) {
	if a := n.unstored(id); a != nil {
		return new(*a.spec), nil
	}
	spec := &task.Spec{}
	return spec, n.DB.View(func(tx *bolt.Tx) error { return store.Specs.Get(tx, id, spec) })
}

// job returns a task, live or not, by its full id.
func (n *Node) job(id string) (*job, error) {
	n.mu.Lock()
	j := n.live[id]
	n.mu.Unlock()
	if j != nil {
		return j, nil
	}
	j = &job{log: tasklog.Open(n.dir(id))}
	if err := n.DB.View(func(tx *bolt.Tx) error { return store.Tasks.Get(tx, id, &j.record) }); err != nil {
		return nil, fmt.Errorf("task %s: %w", id, err)
	}
	return j, nil
}
