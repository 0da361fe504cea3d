// Package schedule repeats tasks, at intervals, at cron times and when a source changes, and keeps apart those that must not overlap.
package schedule

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/agent/internal/queue"
	"github.com/hutch/hutch/agent/internal/quota"
	"github.com/hutch/hutch/agent/internal/retention"
	"github.com/hutch/hutch/agent/internal/source"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/cron"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/units"
)

var schedules = store.Holds[record](store.Declare("schedules")) // by name

// schedulesDir holds the inputs of each schedule. Its runs link to them.
const schedulesDir = "schedules"

// Scheduler is safe for concurrent use. Set the exported fields, and call Open.
type Scheduler struct {
	Home    home.Dir
	Config  *config.File
	DB      *audit.DB
	Tasks   *taskstore.Store
	Queue   *queue.Queue
	Budget  *quota.Budget
	Pruner  *retention.Pruner
	Sources *source.Watcher

	dispatchers atomic.Pointer[Dispatchers]
	changing    sync.Mutex // one installation, removal or turn at a time; taken before the locks of the other parts
	timetable   timetable
	readDate    func() date
}

// record is a schedule as it is stored. Its spec is among the tasks', under specKey.
type record struct {
	api.Schedule
	OwnerUID  uint32           `json:"owner_uid"`
	Trusted   bool             `json:"trusted,omitempty"`
	Revoked   bool             `json:"revoked,omitempty"` // its installer is an operator who may no longer dispatch
	Inputs    string           `json:"inputs,omitempty"`  // a file in schedulesDir
	InputsSum durable.Checksum `json:"inputs_sum,omitempty"`
	Kept      []string         `json:"kept,omitempty"`     // its runs, oldest first
	Impaired  bool             `json:"impaired,omitempty"` // as its last record of that says

	Seen  map[string]source.Mark `json:"seen,omitempty"` // by source, the last change that it has dealt with
	Began time.Time              `json:"began,omitzero"` // the last run for a change left the queue
	calendarPlace
}

func specKey(schedule string) string { return "schedule/" + schedule }

func (stored *record) yieldsTo(by taskstore.Principal) bool {
	return by.Admin || by.UID == stored.OwnerUID
}

// readLastState goes by the same commit as the schedule's counts. The task in memory changes only after its commit, so it can be behind them.
func (stored *record) readLastState(tx *bolt.Tx) {
	var run struct{ State api.State }
	if store.Tasks.Get(tx, stored.LastRun, &run) == nil {
		stored.LastState = run.State
	}
}

func (s *Scheduler) all() (all []record, err error) {
	err = s.DB.View(func(tx *bolt.Tx) error {
		return schedules.In(tx).ForEach(func(_, encoded []byte) error {
			var stored record
			err := json.Unmarshal(encoded, &stored)
			stored.readLastState(tx)
			all = append(all, stored)
			return err
		})
	})
	return all, err
}

// Count is how many schedules there are.
func (s *Scheduler) Count() int { return s.timetable.count() }

// List lists the schedules by name.
func (s *Scheduler) List(sees taskstore.Viewer) ([]api.Schedule, error) {
	all, err := s.all()
	listed := []api.Schedule{}
	for _, stored := range all {
		if sees(stored.OwnerUID) {
			listed = append(listed, s.current(stored.Schedule))
		}
	}
	return listed, err
}

// Get returns one schedule, as List shows it.
func (s *Scheduler) Get(name string) (api.Schedule, error) {
	var stored record
	if err := s.DB.View(func(tx *bolt.Tx) error {
		err := schedules.Get(tx, name, &stored)
		stored.readLastState(tx)
		return err
	}); err != nil {
		return api.Schedule{}, err
	}
	return s.current(stored.Schedule), nil
}

// current adds what changes between a schedule's commits.
func (s *Scheduler) current(stored api.Schedule) api.Schedule {
	due := s.timetable.report(&stored)
	left := time.Until(due)
	s.timetable.with(stored.Name, func(slot *slot) {
		if today := s.readDate(); slot.calendar != nil {
			left = slot.calendar.next(today).Sub(today.now)
		}
	})
	trouble := s.troubleOf(stored.Name)
	stored.NextIn, stored.Problem, stored.Readiness = units.Duration(max(left, 0).Round(time.Second)), trouble.text(), trouble.readiness()
	if stored.At != "" && stored.Timezone == "" {
		stored.Timezone = cron.LocalZone()
	}
	return stored
}

// States returns the keys of the states that the schedules' runs carry.
func (s *Scheduler) States() (map[string]bool, error) {
	all, err := s.all()
	keys := map[string]bool{}
	for _, stored := range all {
		keys[taskstore.Principal{UID: stored.OwnerUID, Name: stored.Owner}.StateKey(stored.Name)] = true
	}
	return keys, err
}

// MarkRestored makes each write of every schedule need a person, until it is installed again.
func (s *Scheduler) MarkRestored() (count int, _ error) {
	all, err := s.all()
	if err != nil {
		return 0, err
	}
	return len(all), s.DB.Commit(func(tx *audit.Tx) (err error) {
		for _, stored := range all {
			stored.Restored = true
			err = errors.Join(err, schedules.Put(tx.Tx, stored.Name, stored))
		}
		return errors.Join(err, taskstore.MarkRestored(tx.Tx))
	})
}

// Problem counts the schedules that are in trouble. It names no cause, since not everyone may see those.
func (s *Scheduler) Problem() error {
	all, err := s.List(taskstore.Everyone)
	troubled := slices.DeleteFunc(slices.Clone(all), func(s api.Schedule) bool { return cmp.Or(s.LastError, s.LastSkip) == "" })
	if err == nil && len(troubled) == 0 && slices.ContainsFunc(all, func(s api.Schedule) bool { return s.Restored }) {
		return errors.New("since a restore or a repair, each write of some schedules needs a person (install them again)")
	}
	if err != nil || len(troubled) == 0 {
		return err
	}
	return fmt.Errorf("runs fail or are skipped in %d of %d schedules (hutch schedule ls says why)", len(troubled), len(all))
}
