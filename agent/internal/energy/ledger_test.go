package energy_test

import (
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/agent/internal/node/nodetest"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/units"
)

func TestOnlyADailyBudgetMakesAnIdleNodeWrite(t *testing.T) {
	t.Setenv("HOST_SYS", t.TempDir())
	t.Setenv("HOST_PROC", t.TempDir())
	n := nodetest.New(t, "")
	commitsInAnHour := func(change api.PowerChange) (commits int) {
		if err := n.Energy.SetLimits("ada", change, nil); err != nil {
			t.Fatal(err)
		}
		_ = n.DB.View(func(tx *bolt.Tx) error { commits = -tx.ID(); return nil })
		for range 60 {
			n.Energy.Backdate(time.Minute)
			n.Energy.Measure(0)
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
