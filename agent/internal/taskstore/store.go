// Package taskstore keeps tasks: their records and indexes in the database, their folders, and the live ones in memory.
package taskstore

import (
	"errors"
	"fmt"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/agent/internal/s3"
	"github.com/hutch/hutch/agent/internal/tasklog"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/internal/notify"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/vm/checkpoint"
)

// Store is safe for concurrent use. Set the exported fields first. Its locks are taken in the order that they are declared.
type Store struct {
	Home      home.Dir
	Config    *config.File
	DB        *audit.DB
	Proposals *approval.Store
	// OnEnd adds to the commit that ends a task.
	OnEnd func(*audit.Tx, *Record) error
	// AfterEnd is called once a task has ended. Its caller may be within Exclusive.
	AfterEnd func()

	changed notify.Signal

	exclusive sync.Mutex
	files     sync.Mutex

	mu   sync.Mutex // also guards the record of each Handle
	live map[string]*Handle
}

// The contents of a task's folder.
const (
	InputsFile     = "inputs.tar"
	OutputsFile    = "out.tar"
	ChangesFile    = "changes.tar" // to its workspace, as its guest told of them at its end
	CheckpointsDir = "checkpoints"
)

// Dir is a task's folder, or a path in it.
func (s *Store) Dir(id string, name ...string) string {
	return s.Home.Path(append([]string{"tasks", id}, name...)...)
}

// Parts is the folder of a task's multipart uploads.
func (s *Store) Parts(id string) s3.Parts { return s3.Parts(s.Dir(id, "parts")) }

// Chain is a task's checkpoints.
func (s *Store) Chain(id string) checkpoint.Chain { return checkpoint.Chain(s.Dir(id, CheckpointsDir)) }

// Changed is closed at the next change to any task.
func (s *Store) Changed() <-chan struct{} { return s.changed.Next() }

// Wake tells those who wait on Changed to look again.
func (s *Store) Wake() { s.changed.Raise() }

// Exclusive lets one cancel, rewind, fork or removal go on at a time.
func (s *Store) Exclusive() (release func()) {
	s.exclusive.Lock()
	return s.exclusive.Unlock
}

// ReserveFiles keeps others from using or removing the files of tasks that have ended. Call Exclusive before it, if at all.
func (s *Store) ReserveFiles() (release func()) {
	s.files.Lock()
	return s.files.Unlock
}

// TryExclusive is Exclusive for a caller that the present holder may be waiting for. It returns nil after the timeout.
func (s *Store) TryExclusive(timeout time.Duration) (release func()) {
	return tryLock(&s.exclusive, timeout)
}

// TryReserveFiles is ReserveFiles that returns nil rather than wait.
func (s *Store) TryReserveFiles() (release func()) { return tryLock(&s.files, 0) }

func tryLock(lock *sync.Mutex, timeout time.Duration) (unlock func()) {
	for deadline := time.Now().Add(timeout); !lock.TryLock(); time.Sleep(10 * time.Millisecond) {
		if time.Until(deadline) <= 0 {
			return nil
		}
	}
	return lock.Unlock
}

func (s *Store) handle(r Record) *Handle {
	return &Handle{ID: r.ID, Log: tasklog.Open(s.Dir(r.ID)), store: s, record: r}
}

// Live returns a task that has not ended, or nil.
func (s *Store) Live(id string) *Handle {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.live[id]
}

// Get returns a task, live or not, by its full id.
func (s *Store) Get(id string) (*Handle, error) {
	if h := s.Live(id); h != nil {
		return h, nil
	}
	var r Record
	if err := s.DB.View(func(tx *bolt.Tx) error { return store.Tasks.Get(tx, id, &r) }); err != nil {
		return nil, fmt.Errorf("task %s: %w", id, err)
	}
	return s.handle(r), nil
}

// EachLive visits the live tasks as they are at one moment. visit must not keep the record, block, or call the store.
func (s *Store) EachLive(visit func(*Record)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, h := range s.live {
		visit(&h.record)
	}
}

// Select returns copies of the live tasks that match. The rules of EachLive hold for match.
func (s *Store) Select(match func(*Record) bool) (records []Record) {
	s.EachLive(func(r *Record) {
		if match(r) {
			records = append(records, r.clone())
		}
	})
	return records
}

// Handles is Select for a caller that is going to change the tasks.
func (s *Store) Handles(match func(*Record) bool) (handles []*Handle) {
	s.EachLive(func(r *Record) {
		if match(r) {
			handles = append(handles, s.live[r.ID])
		}
	})
	return handles
}

// Count is how many live tasks match.
func (s *Store) Count(match func(*Record) bool) int { return len(s.Handles(match)) }

// All matches every task.
func All(*Record) bool { return true }

// Activate makes a task live.
func (s *Store) Activate(h *Handle) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.live == nil {
		s.live = map[string]*Handle{}
	}
	s.live[h.ID] = h
	s.changed.Raise()
}

// Recover takes up the tasks that were live when the node stopped, each after amend has seen it.
// One that was running lost its VM in a crash, and goes on from its last checkpoint.
func (s *Store) Recover(amend func(*Record)) error {
	err := s.Each(store.LiveTasks, func(r *Record) bool {
		amend(r)
		s.Activate(s.handle(*r))
		return true
	})
	for _, h := range s.Handles(All) {
		switch r := h.Snapshot(); {
		case r.Stdin || r.InspectOnly:
			err = errors.Join(err, h.End(api.Failed, api.ExitHutch, "the node stopped, and the task's terminal is gone", ""))
		case r.Tethered:
			err = errors.Join(err, h.End(api.Cancelled, api.ExitCancelled, "the node stopped, and the task's tether is gone", ""))
		case r.State == api.Running:
			err = errors.Join(err, h.Update(audit.Record{Kind: audit.Task}, func(r *Record) {
				r.State, r.Ready, r.Attempt, r.Reason = api.Queued, false, r.Attempt+1, "the node stopped while it was running"
			}))
		}
	}
	return err
}

// restoredKey has the number of the last task that came out of a backup or a repair.
const restoredKey = "restored-tasks"

// MarkRestored notes that the node may have forgotten writes of all the tasks that it has now.
func MarkRestored(tx *bolt.Tx) error {
	return store.Meta.Put(tx, restoredKey, store.TaskOrder.In(tx).Sequence())
}

// Restored reports whether the node may have forgotten writes of a task.
func (s *Store) Restored(r Record) bool {
	var last uint64
	err := s.DB.View(func(tx *bolt.Tx) error { return store.Meta.Get(tx, restoredKey, &last) })
	return !errors.Is(err, store.ErrNotFound) && (err != nil || r.Restored || r.Number <= last)
}
