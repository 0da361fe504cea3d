package taskstore

import (
	"bytes"
	"cmp"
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

// Find returns a task by its id, the start of that, or the name of the latest, and its owner.
func (s *Store) Find(name string, sees Viewer) (api.Task, uint32, error) {
	var id string
	err := s.DB.View(func(tx *bolt.Tx) (err error) {
		store.LimitMappedPages(tx)
		id, err = store.Tasks.Complete(tx, name)
		return err
	})
	// A name wins over the start of an id: "db" must not mean task db41f7.
	if id != name {
		named, namedErr := s.latestNamed(name, sees)
		id, err = cmp.Or(named, id), errors.Join(err, namedErr)
	}
	if id != "" {
		if h, err := s.Get(id); err != nil {
			return api.Task{}, 0, err
		} else if r := h.Snapshot(); sees(r.OwnerUID) {
			return r.Task, r.OwnerUID, nil
		}
		err = store.ErrNotFound
	}
	return api.Task{}, 0, fmt.Errorf("task %s: %w (see hutch ps --all)", name, err)
}

// Each visits the tasks of an index, newest first, until visit returns false.
func (s *Store) Each(index store.Bucket, visit func(*Record) bool) error {
	return s.DB.View(func(tx *bolt.Tx) error {
		cursor := index.In(tx).Cursor()
		for key, id := cursor.Last(); key != nil; key, id = cursor.Prev() {
			store.LimitMappedPages(tx)
			var r Record
			if err := store.Tasks.Get(tx, string(id), &r); err != nil || !visit(&r) {
				return err
			}
		}
		return nil
	})
}

// latestNamed returns the id of the latest task of a name that the caller may see, or "".
func (s *Store) latestNamed(name string, sees Viewer) (found string, err error) {
	err = s.DB.View(func(tx *bolt.Tx) error {
		cursor, prefix := tasksByName.In(tx).Cursor(), groupPrefix(name)
		for key, id := store.Below(cursor, groupKey(name, math.MaxUint64)); bytes.HasPrefix(key, prefix); key, id = cursor.Prev() {
			var r Record
			if err := store.Tasks.Get(tx, string(id), &r); err != nil {
				return err
			}
			if r.Name == name && sees(r.OwnerUID) {
				found = r.ID
				break
			}
		}
		return nil
	})
	return found, err
}

// ProposalsUnder lists the proposals of a task and of those below it, oldest first, without their previews.
func (s *Store) ProposalsUnder(id string) ([]api.Proposal, error) {
	entries, err := s.Proposals.OfTask(id)
	below, belowErr := s.Below(id)
	for _, r := range below {
		more, moreErr := s.Proposals.OfTask(r.ID)
		entries, err = append(entries, more...), errors.Join(err, moreErr)
	}
	slices.SortFunc(entries, func(a, b *approval.Entry) int { return cmp.Compare(a.Number, b.Number) })
	proposals := []api.Proposal{}
	for _, e := range entries {
		proposals = append(proposals, e.Proposal)
	}
	return proposals, errors.Join(err, belowErr)
}

// List returns the live tasks, and up to ended of the others, newest first.
func (s *Store) List(sees Viewer, ended int) ([]api.Task, error) {
	live := map[string]bool{}
	records := s.Select(func(r *Record) bool {
		live[r.ID] = true
		return r.Number > 0 // a scheduled run is stored a moment after it is queued
	})
	err := s.Each(store.TaskOrder, func(r *Record) bool {
		if ended > 0 && !live[r.ID] && sees(r.OwnerUID) {
			records, ended = append(records, *r), ended-1
		}
		return ended > 0
	})
	slices.SortFunc(records, func(a, b Record) int { return cmp.Compare(b.Number, a.Number) })
	tasks := []api.Task{}
	for _, r := range records {
		if sees(r.OwnerUID) {
			tasks = append(tasks, r.Task)
		}
	}
	return tasks, err
}

// Reported is a task as the fleet hears of it.
type Reported struct {
	api.Task
	Attempt int
	// These are only set for the fleet's own tasks: what local users' tasks print stays on the node.
	// So does the output of a fork for an exec, which is only for the person who asked.
	Log         *tasklog.Log
	OutputsPath string
	OutputsSize int64
}

// Report returns a task, never as it was before its latest commit.
func (s *Store) Report(id string) (Reported, error) {
	var r Record
	if err := s.DB.View(func(tx *bolt.Tx) error { return store.Tasks.Get(tx, id, &r) }); err != nil {
		return Reported{}, err
	}
	h, err := s.Get(id)
	if err != nil {
		return Reported{}, err
	}
	if live := h.Snapshot(); live.State == r.State && live.Attempt == r.Attempt {
		r = live
	}
	reported := Reported{Task: r.Task, Attempt: r.Attempt}
	if r.OwnerUID == FleetUID {
		reported.Task = s.Shown(&r)
	} else if r.ResultAt != nil {
		reported.ResultError = "the result stays on the node, since the task was started there"
	}
	if r.OwnerUID != FleetUID || r.Dropped || r.InspectOnly {
		return reported, nil
	}
	reported.Log = h.Log
	if r.State.Ended() {
		if info, err := os.Stat(s.Dir(id, OutputsFile)); err == nil {
			reported.OutputsPath, reported.OutputsSize = s.Dir(id, OutputsFile), info.Size()
		} else if !errors.Is(err, fs.ErrNotExist) {
			return reported, err
		}
	}
	return reported, nil
}
