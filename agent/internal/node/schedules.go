package node

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/internal/units"
)

var schedules = store.Holds[repeated](store.Declare("schedules")) // by name

// schedulesDir holds the inputs of each schedule. Its runs link to them.
const schedulesDir = "schedules"

// repeated is a schedule as it is stored. Its spec is among the tasks', under specKey.
type repeated struct {
	api.Schedule
	OwnerUID  uint32           `json:"owner_uid"`
	Trusted   bool             `json:"trusted,omitempty"`
	Revoked   bool             `json:"revoked,omitempty"` // its installer is an operator who may no longer dispatch
	Inputs    string           `json:"inputs,omitempty"`  // a file in schedulesDir
	InputsSum durable.Checksum `json:"inputs_sum,omitempty"`
	Kept      []string         `json:"kept,omitempty"` // its runs, oldest first
}

func specKey(schedule string) string { return "schedule/" + schedule }

func (s *repeated) yieldsTo(by Principal) bool { return by.Admin || by.UID == s.OwnerUID }

func (n *Node) storedSchedules() (all []repeated, err error) {
	err = n.DB.View(func(tx *bolt.Tx) error {
		return schedules.In(tx).ForEach(func(_, encoded []byte) error {
			all = append(all, repeated{})
			return json.Unmarshal(encoded, &all[len(all)-1])
		})
	})
	return all, err
}

// Schedules lists the schedules by name.
func (n *Node) Schedules(sees Viewer) ([]api.Schedule, error) {
	stored, err := n.storedSchedules()
	listed := []api.Schedule{}
	for _, s := range stored {
		if !sees(s.OwnerUID) {
			continue
		}
		due := n.timetable.report(&s.Schedule)
		s.NextIn = units.Duration(max(time.Until(due), 0).Round(time.Second))
		if j, err := n.job(s.LastRun); err == nil {
			s.LastState = n.snapshot(j).State
		}
		listed = append(listed, s.Schedule)
	}
	return listed, err
}

// install stores a schedule in one commit with its first run, r.
func (n *Node) install(cfg *config.Config, by Principal, r *record, a *arrival) error {
	t := &n.timetable
	t.changing.Lock()
	defer t.changing.Unlock()
	inputs, err := n.shelveInputs(a.dir)
	unused := inputs
	defer func() { n.dropInputs(unused) }()
	if err != nil {
		return err
	}
	r.follow(a.spec)
	outdated := n.notBegun(r.Name)
	r.queueBehind(n.ahead(r, outdated...))
	along := a.along
	a.along = func(tx *audit.Tx) error {
		if along != nil {
			if err := along(tx); err != nil {
				return err
			}
		}
		var s repeated
		done := "replaced"
		switch err := schedules.Get(tx.Tx, r.Name, &s); {
		case errors.Is(err, store.ErrNotFound) && t.count() >= cfg.Limits.Schedules:
			return conflict("the node has %d schedules already (limits.schedules in hutch.yaml)", t.count())
		case errors.Is(err, store.ErrNotFound):
			done = "installed"
		case err != nil:
			return err
		case !s.yieldsTo(by):
			return conflict("schedule %s is %s's (choose another name)", s.Name, s.Owner)
		}
		replaced := s.Inputs
		s.Restored, s.Revoked = false, false
		tx.OnCommit(func() { unused = replaced })
		s.Name, s.Every, s.Owner, s.OwnerUID, s.Trusted, s.Inputs = r.Name, a.spec.Every, by.Name, by.UID, by.Admin, inputs
		s.InputsSum = r.InputsSum
		tx.Record(audit.Record{Kind: audit.Schedule, Task: r.ID, State: done, Principal: by.Name, Detail: fmt.Sprintf("%s: every %v", s.Name, s.Every)})
		return errors.Join(schedules.Put(tx.Tx, s.Name, s), store.Specs.Put(tx.Tx, specKey(s.Name), a.spec))
	}
	if err := n.enter(r, a); err != nil {
		return err
	}
	every := time.Duration(a.spec.Every)
	t.plan(api.Schedule{Name: r.Name, Every: a.spec.Every}, time.Now().Add(every+spread(every)))
	n.cancelAll(by, outdated)
	return nil
}

// shelveInputs gives the inputs in a task's folder a second name, which it returns, or "" if there are none.
func (n *Node) shelveInputs(dir string) (string, error) {
	name := store.NewID() + ".tar"
	if err := durable.Mkdir(n.home.Path(schedulesDir)); err != nil {
		return "", err
	}
	err := os.Link(filepath.Join(dir, inputsFile), n.home.Path(schedulesDir, name))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return name, errors.Join(err, durable.Sync(n.home.Path(schedulesDir)))
}

func (n *Node) dropInputs(name string) {
	if name != "" {
		_ = os.Remove(n.home.Path(schedulesDir, name))
	}
}

func (n *Node) cancelAll(by Principal, ids []string) {
	for _, id := range ids {
		if _, err := n.Cancel(by, id); err != nil {
			slog.Warn("cancel a run of an outdated schedule", "task", id, "error", err)
		}
	}
}

// RemoveSchedule ends a schedule, if by owns it or is an admin. A run that has
// begun goes on, and the earlier ones stay, as does the state. along, unless it is nil, commits with the removal.
func (n *Node) RemoveSchedule(by Principal, name string, along func(*audit.Tx) error) error {
	t := &n.timetable
	t.changing.Lock()
	defer t.changing.Unlock()
	stored, err := n.storedSchedules()
	if err != nil {
		return err
	}
	stored = slices.DeleteFunc(stored, func(s repeated) bool { return s.Name != name && !s.yieldsTo(by) })
	at := slices.IndexFunc(stored, func(s repeated) bool { return s.Name == name })
	if at < 0 {
		return noSchedule(name, stored)
	}
	if !stored[at].yieldsTo(by) {
		return conflict("schedule %s is %s's", name, stored[at].Owner)
	}
	if err := n.DB.Commit(func(tx *audit.Tx) error {
		if along != nil {
			if err := along(tx); err != nil {
				return err
			}
		}
		tx.Record(audit.Record{Kind: audit.Schedule, State: "removed", Principal: by.Name, Detail: name})
		return errors.Join(schedules.In(tx.Tx).Delete([]byte(name)), store.Specs.In(tx.Tx).Delete([]byte(specKey(name))))
	}); err != nil {
		return err
	}
	t.drop(name)
	n.dropInputs(stored[at].Inputs)
	n.cancelAll(by, n.notBegun(name))
	return nil
}

func noSchedule(name string, others []repeated) error {
	var names []string
	for _, s := range others {
		names = append(names, s.Name)
	}
	remedy := "see hutch schedule ls"
	if nearest := text.Nearest(name, names); nearest != "" {
		remedy = "did you mean " + nearest + "?"
	}
	return fmt.Errorf("schedule %s: %w (%s)", text.Clip(name, 128), store.ErrNotFound, remedy)
}

// scheduleProblem counts the schedules in trouble. Their causes are for those who may see them.
func (n *Node) scheduleProblem() error {
	all, err := n.Schedules(func(uint32) bool { return true })
	troubled := slices.DeleteFunc(slices.Clone(all), func(s api.Schedule) bool { return cmp.Or(s.LastError, s.LastSkip) == "" })
	if err == nil && len(troubled) == 0 && slices.ContainsFunc(all, func(s api.Schedule) bool { return s.Restored }) {
		return errors.New("since a restore or a repair, each write of some schedules needs a person (install them again)")
	}
	if err != nil || len(troubled) == 0 {
		return err
	}
	return fmt.Errorf("runs fail or are skipped in %d of %d schedules (hutch schedule ls says why)", len(troubled), len(all))
}

// hasSchedules is called without n.mu.
func (n *Node) hasSchedules() bool { return n.timetable.count() > 0 }
