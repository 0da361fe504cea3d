package spending

import (
	"errors"
	"path/filepath"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/store"
)

type clock struct{ now time.Duration }

func (c *clock) Stamp(*bolt.Tx) (approval.Stamp, error)  { return approval.Stamp{Running: c.now}, nil }
func (c *clock) Since(then approval.Stamp) time.Duration { return c.now - then.Running }

func TestADaysBudget(t *testing.T) {
	dir, now := t.TempDir(), &clock{}
	db, err := store.Open(filepath.Join(dir, "hutch.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	log, err := audit.Open(db, dir, "node")
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	day := Budget{Budget: grant.Budget{Key: "a", Tokens: 1000, Per: 24 * time.Hour}}
	// Each call has a new ledger, as after a restart.
	call := func(reserve, took int64) (wait time.Duration) {
		r, err := (&Ledger{DB: log, Clock: now}).Reserve(t.Context(), []Budget{day, day}, reserve)
		if spent, ok := errors.AsType[*SpentError](err); ok {
			return spent.Wait
		}
		if err == nil && took > 0 {
			err = r.Settle(took, log.Commit)
		}
		if err != nil {
			t.Fatal(err)
		}
		return 0
	}
	for i, c := range []struct {
		at            time.Duration
		reserve, took int64 // a call that took 0 was cut off by a crash
		wait          time.Duration
	}{
		{0, 5000, 600, 0}, {12 * time.Hour, 500, 0, 0}, {13 * time.Hour, 1, 1, 12 * time.Hour},
		{25 * time.Hour, 1, 499, 0}, {25 * time.Hour, 1, 1, 0}, {25 * time.Hour, 1, 1, 12 * time.Hour}, {50 * time.Hour, 1, 1, 0},
	} {
		now.now = c.at
		if wait := call(c.reserve, c.took); wait != c.wait {
			t.Errorf("call %d waits %v, want %v", i, wait, c.wait)
		}
	}
	long, err := (&Ledger{DB: log, Clock: now}).Reserve(t.Context(), []Budget{day}, 1)
	if err != nil {
		t.Fatal(err)
	}
	now.now += 30 * time.Hour
	if err := long.Settle(1000, log.Commit); err != nil || call(1, 1) == 0 {
		t.Errorf("a call that outlasts its period is not counted: %v", err)
	}
}
