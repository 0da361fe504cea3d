package energy

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/units"
)

func TestEnergyCountsAgainstEveryAncestor(t *testing.T) {
	g := &Governor{Tasks: &taskstore.Store{}}
	live := func(id string, most units.Energy, ancestors ...string) *taskstore.Handle {
		var r taskstore.Record
		r.ID, r.EnergyCap, r.Ancestors = id, most, ancestors
		h := g.Tasks.AddLater(&r, nil)
		g.Tasks.Activate(h)
		return h
	}
	joules := func(h *taskstore.Handle) float64 { return new(h.Snapshot()).OwnJoules() }
	top, middle, child := live("top", 100), live("middle", 0, "top"), live("child", 0, "middle", "top")
	g.charge(top, 30)
	g.charge(middle, 30)
	g.charge(child, 39)
	if g.checkCaps(child) != nil {
		t.Error("99 J are past a cap of 100")
	}
	g.perCore = 2
	(&Account{governor: g, task: child}).ChargeInference(1, time.Second)
	for j, want := range map[*taskstore.Handle]string{top: "its energy cap of 100J", middle: "shares with task top", child: "shares with task top"} {
		if got := fmt.Sprint(g.checkCaps(j)); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", j.ID, got, want)
		}
	}
	if joules(top) != 30 || joules(child) != 41 {
		t.Errorf("each task's own joules: %v and %v", joules(top), joules(child))
	}
}

func TestEditOfTheFileDropsOnlyItsOwnLimit(t *testing.T) {
	file := config.Power{Budget: 6, Daily: 100}
	o := override{Set: api.PowerChange{Budget: new(units.Power(8)), Daily: new(units.Energy(0))}, File: file}
	file.Budget = 5
	if limits := o.under(file).over(file); limits.Budget != 5 || limits.Daily != 0 {
		t.Errorf("%+v", limits)
	}
}

func TestThrottledTimeIsNotRunningTime(t *testing.T) {
	a := &Account{governor: &Governor{}}
	a.load.Demand, a.load.Share = 1, 0.25
	a.noteThrottling(80 * time.Second)
	a.load.Demand = 0.1 // it only waits, and its share holds nothing back
	a.noteThrottling(20 * time.Second)
	if got := (100*time.Second - a.Withheld()).Truncate(time.Second); got != 40*time.Second {
		t.Errorf("got %v", got)
	}
}
