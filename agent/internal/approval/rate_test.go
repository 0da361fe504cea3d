package approval

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/hutch/hutch/internal/api"
)

func TestARateOutlastsRestartsAndWrongDates(t *testing.T) {
	for name, c := range map[string]struct {
		rebooted, synced bool
		off, ran         time.Duration // by the date; as the node has run since
		allowed          bool
	}{
		"a restart":                               {},
		"a restart, and the date jumps":           {off: 400 * day},
		"a reboot, and the date jumps":            {rebooted: true, off: 400 * day},
		"a reboot into 1970":                      {rebooted: true, off: -56 * 365 * day},
		"a reboot, and half an hour of running":   {rebooted: true, ran: 31 * time.Minute, allowed: true},
		"half an hour off, by a clock that syncs": {rebooted: true, synced: true, off: 31 * time.Minute, allowed: true},
	} {
		t.Run(name, func(t *testing.T) {
			f, made := newFixture(t, today), 0
			propose := func() error {
				made++
				limits := Limits{Task: 10, Node: 10, Rates: []Rate{{Line: "a line", Count: 2, Per: time.Hour}}}
				_, err := f.Add(&Entry{Proposal: api.Proposal{Task: "task", Digest: fmt.Sprint(made)}}, nil, day, limits)
				return err
			}
			f.clock.boot, f.clock.synced = "first", func() bool { return c.synced }
			must(t, errors.Join(propose(), propose()))
			f.restart(today.Add(c.off))
			f.clock.boot, f.clock.synced = "first", func() bool { return c.synced }
			if c.rebooted {
				f.clock.boot = "second"
			}
			f.runFor(c.ran)
			if c.allowed {
				must(t, propose())
			}
			if over, ok := errors.AsType[*RateError](propose()); !ok || over.Wait < 28*time.Minute || over.Wait > 30*time.Minute {
				t.Errorf("one more got %+v", over)
			}
		})
	}
}
