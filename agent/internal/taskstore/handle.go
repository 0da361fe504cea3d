package taskstore

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/agent/internal/tasklog"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/task"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/vm/channel"
)

// Handle is one task. All who get a live task share its Handle, and see each other's changes.
type Handle struct {
	ID  string
	Log *tasklog.Log

	store  *Store
	saving sync.Mutex             // keeps the commits of the record in order
	staged atomic.Pointer[Staged] // set until its first commit, if that was put off
	record Record                 // under store.mu
}

// Snapshot returns a copy of the record.
func (h *Handle) Snapshot() (r Record) {
	h.Adjust(func(current *Record) { r = current.clone() })
	return r
}

// Adjust changes the record in memory, and wakes nobody. The next commit stores it. change must not block or call the store.
func (h *Handle) Adjust(change func(*Record)) {
	h.store.mu.Lock()
	defer h.store.mu.Unlock()
	change(&h.record)
}

// Note is Adjust for a change that clients or the queue may be waiting for.
func (h *Handle) Note(change func(*Record)) {
	h.Adjust(change)
	h.store.changed.Raise()
}

// Spec returns what the task was asked to do.
func (h *Handle) Spec() (*task.Spec, error) {
	if staged := h.staged.Load(); staged != nil {
		return new(*staged.Spec), nil
	}
	spec := &task.Spec{}
	return spec, h.store.DB.View(func(tx *bolt.Tx) error { return store.Specs.Get(tx, h.ID, spec) })
}

// Say adds a line from hutch to the task's log.
func (h *Handle) Say(format string, args ...any) {
	line, limit := text.Clip(fmt.Sprintf(format, args...), 2048), h.store.Config.OrDefault().Limits.Log
	if err := h.Log.Append(channel.Record{Type: channel.Message, Data: []byte(line)}, int64(limit)); err != nil {
		slog.Error("write a task's log", "task", h.ID, "line", line, "error", err)
	}
}

// Update stores a change with an audit record, and only then lets it be seen.
// change is called twice, and must do the same both times.
func (h *Handle) Update(entry audit.Record, change func(*Record)) error {
	return h.UpdateWith(entry, change, func(*audit.Tx, *Record) error { return nil })
}

// UpdateWith is Update that also commits along, which sees the record as it is stored.
func (h *Handle) UpdateWith(entry audit.Record, change func(*Record), along func(*audit.Tx, *Record) error) error {
	h.saving.Lock()
	defer h.saving.Unlock()
	next := h.Snapshot()
	change(&next)
	entry.Task = next.ID
	if entry.Kind == audit.Task {
		entry.State, entry.Detail = string(next.State), cmp.Or(entry.Detail, next.Reason)
	}
	err := h.commit(&next, func(tx *audit.Tx) error {
		tx.Record(entry)
		return errors.Join(along(tx, &next), put(tx, &next))
	})
	if err == nil {
		h.Note(change)
	}
	return err
}

// CountTokens adds a record's tokens to its task's totals, in one commit with the record and along. A task that has ended keeps its totals.
func (s *Store) CountTokens(entry audit.Record, along func(*audit.Tx) error) error {
	h, err := s.Get(entry.Task)
	if err != nil || h.Snapshot().State.Ended() {
		return s.DB.Commit(func(tx *audit.Tx) error {
			tx.Record(entry)
			return along(tx)
		})
	}
	return h.UpdateWith(entry, func(r *Record) {
		r.ProviderInputTokens += entry.Input
		r.ProviderOutputTokens += entry.Output
	}, func(tx *audit.Tx, _ *Record) error { return along(tx) })
}

// End gives a task its exit code. If that cannot be stored now, it is stored later.
func (h *Handle) End(state api.State, code int, reason, principal string) error {
	if err := h.Log.Sync(); err != nil {
		slog.Error("keep the log", "task", h.ID, "error", err)
	}
	s := h.store
	_ = os.RemoveAll(string(s.Parts(h.ID))) // or else they go with the task's folder
	now, space := time.Now().UTC(), s.spaceOf(h.ID)
	change := func(r *Record) {
		r.State, r.ExitCode, r.Reason, r.Ended, r.WaitingFor, r.Space = state, &code, reason, now, nil, space
		r.Ready, r.Tethered = false, false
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
	return h.storeOrRetry("it is over ("+string(state)+")", func() error {
		if err := h.UpdateWith(entry, change, func(tx *audit.Tx, ended *Record) error {
			return errors.Join(s.OnEnd(tx, ended), s.indexCheckpoints(tx.Tx, ended))
		}); err != nil {
			return err
		}
		h.Note(func(*Record) { delete(s.live, h.ID) })
		s.AfterEnd()
		return nil
	})
}

// Park stores that a task is saved at a checkpoint. If that cannot be stored now, it is stored later.
func (h *Handle) Park(checkpoint int, reason string, waitingFor []string) error {
	return errors.Join(h.Log.Sync(), h.storeOrRetry("it is parked", func() error {
		return h.Update(audit.Record{Kind: audit.Task}, func(r *Record) {
			r.State, r.Reason, r.WaitingFor, r.ResumeAt = api.Parked, reason, waitingFor, &checkpoint
		})
	}))
}
