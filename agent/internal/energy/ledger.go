package energy

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"
	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/agent/internal/power"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/units"
)

const ledgerKey = "power-ledger"

// ledger is the energy that must outlast a restart, as it was last stored.
type ledger struct {
	Day   power.Day           `json:"day"`
	At    time.Time           `json:"at"`
	Idle  float64             `json:"idle"`
	Tasks map[string]spending `json:"tasks,omitempty"` // of live ones, which may be ahead of their records
}

type spending struct {
	Own   float64 `json:"own"`
	Below float64 `json:"below,omitempty"`
}

// RestoreJoules brings a live task's record up to the ledger. It is for the node's start, before Run.
func (g *Governor) RestoreJoules(r *taskstore.Record) {
	spent := g.ledger.Tasks[r.ID]
	r.JoulesBelow = max(r.JoulesBelow, spent.Below)
	if spent.Own > r.OwnJoules() {
		r.Joules = &spent.Own
	}
}

// Open reads the day's energy, and the limits that were set while the node last ran.
func (g *Governor) Open() error {
	g.cfg, g.told = config.Default(), announcements{}
	if err := g.DB.View(func(tx *bolt.Tx) error {
		for key, into := range map[string]any{ledgerKey: &g.ledger, overrideKey: &g.change} {
			if err := store.Meta.Get(tx, key, into); err != nil && !errors.Is(err, store.ErrNotFound) {
				return fmt.Errorf("read %s: %w", key, err)
			}
		}
		return nil
	}); err != nil {
		return err
	}
	var host unix.Sysinfo_t
	_ = unix.Sysinfo(&host)
	g.latest.state.Day = g.ledger.Day.Resume(time.Now(), min(time.Since(g.ledger.At), time.Duration(host.Uptime)*time.Second), g.ledger.Idle)
	return nil
}

// storeLedger needs g.mu.
func (g *Governor) storeLedger(records ...audit.Record) error {
	next := ledger{Day: g.latest.state.Day, At: g.latest.at, Idle: g.latest.state.Idle, Tasks: map[string]spending{}}
	g.accountsMu.Lock()
	g.Tasks.EachLive(func(r *taskstore.Record) {
		// A parked task's record is up to date, but for what its children use.
		if r.HasVM || r.JoulesBelow > 0 {
			next.Tasks[r.ID] = spending{r.OwnJoules(), r.JoulesBelow}
		}
	})
	g.unsaved = 0
	g.accountsMu.Unlock()
	g.ledger = next // also after a failure, so that a full disk is not tried at every sample
	return g.DB.Commit(func(tx *audit.Tx) error {
		for _, record := range records {
			tx.Record(record)
		}
		return store.Meta.Put(tx.Tx, ledgerKey, next)
	})
}

// recordChanges audits what the governor has begun or ceased to do, and stores the ledger once it is
// well behind. A node with no task and no daily budget writes nothing. It needs g.mu.
func (g *Governor) recordChanges() {
	const leastGap, steps = 2 * time.Second, 50
	g.accountsMu.Lock()
	behind := g.unsaved >= float64(units.WattHour)
	g.accountsMu.Unlock()
	var records []audit.Record
	if g.Tasks.Count(taskstore.All) > 0 {
		records = g.announce()
	}
	if daily := float64(g.latest.limits.Daily); daily > 0 {
		today, stored := g.latest.state.Day, g.ledger.Day
		if stored.Date != today.Date {
			stored.Joules = 0
		}
		behind = behind || stored.Joules < daily && today.Joules-stored.Joules >= daily/steps
	}
	if behind && g.latest.at.Sub(g.ledger.At).Abs() >= leastGap || len(records) > 0 {
		if err := g.storeLedger(records...); err != nil {
			slog.Error("store the day's energy", "error", err)
		}
	}
}

// announcements is what the audit log says is going on, by the words before the first colon.
type announcements map[string]announcement

type announcement struct {
	text string
	// until is when it ends, unless it is seen again. So what comes and goes makes few records.
	until time.Time
}

// announce returns the records of what has begun or ended. It needs g.mu.
func (g *Governor) announce() (records []audit.Record) {
	now := g.latest.at
	seen := func(text string, lingers time.Duration) {
		gist, _, _ := strings.Cut(text, ": ")
		if _, known := g.told[gist]; !known {
			records = append(records, audit.Record{Kind: audit.Power, State: "began", Detail: text})
		}
		g.told[gist] = announcement{text, now.Add(lingers)}
	}
	for _, text := range slices.Concat(g.latest.state.Holds(), g.warnings()) {
		seen(text, 30*time.Second)
	}
	if method, why := g.throttle.Method(); g.latest.throttled && method != "" {
		if why != nil {
			method += ", since " + why.Error()
		}
		seen("tasks are throttled: by "+method, time.Hour) // or each run of a schedule would make two
	}
	for _, gist := range slices.Sorted(maps.Keys(g.told)) {
		if a := g.told[gist]; now.After(a.until) {
			records = append(records, audit.Record{Kind: audit.Power, State: "ended", Detail: a.text})
			delete(g.told, gist)
		}
	}
	return records
}
