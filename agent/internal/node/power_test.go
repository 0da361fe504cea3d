package node

import (
	"fmt"
	"strings"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/internal/units"
)

func TestEnergyCountsAgainstEveryForebear(t *testing.T) {
	top, middle, child := &job{}, &job{}, &job{}
	top.ID, top.EnergyCap = "top", 100
	middle.ID, middle.Ancestors = "middle", []string{"top"}
	child.ID, child.Ancestors = "child", []string{"middle", "top"}
	n := &Node{live: map[string]*job{"top": top, "middle": middle, "child": child}}
	n.charge(top, 30)
	n.charge(middle, 30)
	n.charge(child, 39)
	if n.checkCaps(child) != nil {
		t.Error("99 J are past a cap of 100")
	}
	n.governor.perCore = 2
	(&run{node: n, job: child}).chargeInference(time.Second)
	for j, want := range map[*job]string{top: "its energy cap of 100J", middle: "shares with task top", child: "shares with task top"} {
		if got := fmt.Sprint(n.checkCaps(j)); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", j.ID, got, want)
		}
	}
	if top.joules() != 30 || child.joules() != 41 {
		t.Errorf("each task's own joules: %v and %v", top.joules(), child.joules())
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

func TestOnlyADailyBudgetMakesAnIdleNodeWrite(t *testing.T) {
	t.Setenv("HOST_SYS", t.TempDir())
	t.Setenv("HOST_PROC", t.TempDir())
	dir := home.Dir(t.TempDir())
	n, err := Open(dir, config.NewFile(dir.Config()), nil, "")
	if err != nil {
		t.Fatal(err)
	}
	defer n.Close()
	commitsInAnHour := func(change api.PowerChange) (commits int) {
		if err := n.SetPower("ada", change, nil); err != nil {
			t.Fatal(err)
		}
		_ = n.DB.View(func(tx *bolt.Tx) error { commits = -tx.ID(); return nil })
		for range 60 {
			n.governor.latest.at, n.governor.ledger.At = time.Now().Add(-time.Minute), time.Now().Add(-time.Minute)
			n.measure(0)
		}
		_ = n.DB.View(func(tx *bolt.Tx) error { commits += tx.ID(); return nil })
		return commits
	}
	if commits := commitsInAnHour(api.PowerChange{Budget: new(units.Power(1))}); commits != 0 {
		t.Errorf("%d commits without a daily budget", commits)
	}
	// The estimate is 3 W or 8 W, and a commit is due for each 2 Wh.
	if commits := commitsInAnHour(api.PowerChange{Daily: new(100 * units.WattHour)}); commits < 1 || commits > 9 {
		t.Errorf("%d commits with a daily budget", commits)
	}
}

func TestThrottledTimeIsNotRunningTime(t *testing.T) {
	r := &run{node: &Node{}, started: time.Now().Add(-100 * time.Second)}
	r.account.Demand, r.account.Share = 1, 0.25
	r.account.noteThrottling(80 * time.Second)
	r.account.Demand = 0.1 // it only waits, and its share holds nothing back
	r.account.noteThrottling(20 * time.Second)
	if got := r.runningTime().Truncate(time.Second); got != 40*time.Second {
		t.Errorf("got %v", got)
	}
}
