package energy

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/hutch/hutch/agent/internal/errkind"
	"github.com/hutch/hutch/agent/internal/power"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/store"
)

const overrideKey = "power-limits"

// override is the limits that were set while the node ran. They are kept apart from
// hutch.yaml, which a service may not write. Each lasts until its key there is edited.
type override struct {
	Set  api.PowerChange `json:"set"`
	File config.Power    `json:"file"` // the limits that the file had then
	By   string          `json:"by"`
}

func (o override) over(file config.Power) power.Limits {
	return power.Limits{
		Budget: *cmp.Or(o.Set.Budget, &file.Budget), Daily: *cmp.Or(o.Set.Daily, &file.Daily), MaxTemp: *cmp.Or(o.Set.MaxTemp, &file.MaxTemp),
		BatteryFloor: *cmp.Or(o.Set.BatteryFloor, &file.BatteryFloor), BatteryReserve: file.BatteryReserve,
	}
}

// under returns what is left of the override once the file has these limits.
func (o override) under(file config.Power) override {
	dropIfEdited(&o.Set.Budget, o.File.Budget, file.Budget)
	dropIfEdited(&o.Set.Daily, o.File.Daily, file.Daily)
	dropIfEdited(&o.Set.BatteryFloor, o.File.BatteryFloor, file.BatteryFloor)
	dropIfEdited(&o.Set.MaxTemp, o.File.MaxTemp, file.MaxTemp)
	if o.Set == (api.PowerChange{}) {
		o.By = ""
	}
	o.File = config.Power{Budget: file.Budget, Daily: file.Daily, BatteryFloor: file.BatteryFloor, MaxTemp: file.MaxTemp}
	return o
}

// dropIfEdited compares as text, which is how the old value was stored.
func dropIfEdited[T fmt.Stringer](set **T, before, now T) {
	if before.String() != now.String() {
		*set = nil
	}
}

func describeLimits(l power.Limits) string {
	var parts []string
	for _, limit := range []struct {
		name  string
		value fmt.Stringer
		set   bool
	}{
		{"budget", l.Budget, l.Budget > 0}, {"daily", l.Daily, l.Daily > 0},
		{"battery_floor", l.BatteryFloor, l.BatteryFloor > 0}, {"max_temp", l.MaxTemp, l.MaxTemp > 0},
	} {
		if limit.set {
			parts = append(parts, limit.name+" "+limit.value.String())
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "none")
}

// SetLimits changes the limits for a principal, whose right to do so the caller has checked.
// A nil error means that the change is audited, on disk and in force. along, unless it is nil, commits with it.
func (g *Governor) SetLimits(principal string, change api.PowerChange, along func(*audit.Tx) error) error {
	if change == (api.PowerChange{}) {
		return errkind.Invalid(errors.New("the change is empty (give budget, daily, battery_floor, max_temp or reset)"))
	}
	g.Measure(time.Minute) // for the latest hutch.yaml
	g.mu.Lock()
	defer g.mu.Unlock()
	next := g.change
	if change.Reset {
		next.Set = api.PowerChange{}
	}
	next.By, next.Set = principal, api.PowerChange{
		Budget: cmp.Or(change.Budget, next.Set.Budget), Daily: cmp.Or(change.Daily, next.Set.Daily),
		BatteryFloor: cmp.Or(change.BatteryFloor, next.Set.BatteryFloor), MaxTemp: cmp.Or(change.MaxTemp, next.Set.MaxTemp),
	}
	limits := next.over(g.cfg.Power)
	if err := (config.Power{BatteryFloor: limits.BatteryFloor, BatteryReserve: limits.BatteryReserve, MaxTemp: limits.MaxTemp}).Validate(); err != nil {
		return errkind.Invalid(err)
	}
	if err := g.storeOverride(next, principal, along); err != nil {
		return err
	}
	g.takeSample()
	g.Tasks.Wake() // the new limits may let a task start
	return nil
}

// storeOverride needs g.mu.
func (g *Governor) storeOverride(next override, principal string, along func(*audit.Tx) error) error {
	err := g.DB.Commit(func(tx *audit.Tx) error {
		if along != nil {
			if err := along(tx); err != nil {
				return err
			}
		}
		tx.Record(audit.Record{Kind: audit.Power, State: "set", Principal: principal, Detail: "the limits are now: " + describeLimits(next.over(g.cfg.Power))})
		return store.Meta.Put(tx.Tx, overrideKey, next)
	})
	if err == nil {
		g.change = next
	}
	return err
}

// dropOutdatedChanges lets an edit of hutch.yaml win over an earlier change. It needs g.mu.
func (g *Governor) dropOutdatedChanges() {
	if !g.configured {
		return
	}
	next := g.change.under(g.cfg.Power)
	if next.Set != g.change.Set {
		if err := g.storeOverride(next, "", nil); err != nil {
			slog.Error("store the power limits", "error", err)
		}
	}
	g.change = next
}
