package energy

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/boards"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/units"
)

// Report is the latest reading, with the budget and some history. It leaves out the tasks.
func (g *Governor) Report() api.Power {
	g.Measure(500 * time.Millisecond)
	g.mu.Lock()
	defer g.mu.Unlock()
	s := g.latest
	p := api.Power{
		Watts: s.Watts, Estimated: s.Source == boards.Estimate, Source: s.Source, Idle: s.state.Base, Budget: float64(s.limits.Budget),
		Board: g.meter.profile.Name, BoardTitle: g.meter.profile.Title,
		TodayWh: s.state.Day.Joules / float64(units.WattHour), DailyWh: float64(s.limits.Daily / units.WattHour),
		BatteryFloor: float64(s.limits.BatteryFloor), Temperature: s.Celsius, MaxTemp: float64(s.limits.MaxTemp),
		UnderVoltage: s.UnderVoltage, Flags: s.Flags, ChangedBy: g.change.By, Holds: s.state.Holds(),
		Warnings: g.warnings(), History: append([]api.PowerSample{}, g.plot.points...),
	}
	if g.meter.Meter != nil {
		p.Mode = g.meter.Mode()
	}
	if s.throttled {
		p.Watts = s.state.Mean // one reading shows only where in its cycle a task is
		p.Throttle, _ = g.throttle.Method()
	}
	if p.Budget > 0 {
		p.Headroom = new(max(p.Budget-p.Watts, 0))
	}
	if s.Battery != nil {
		p.Battery, p.BatteryStatus = &s.Battery.Percent, s.Battery.Status
	}
	return p
}

// ReportTasks returns what each live task draws and has drawn, by priority and age.
func (g *Governor) ReportTasks(sees taskstore.Viewer) (tasks []api.PowerTask) {
	g.accountsMu.Lock()
	defer g.accountsMu.Unlock()
	records := g.Tasks.Select(func(r *taskstore.Record) bool { return sees(r.OwnerUID) && !r.State.Ended() })
	slices.SortFunc(records, ByPriority)
	for _, r := range records {
		t := api.PowerTask{ID: r.ID, Name: r.Name, State: r.State, Priority: r.Priority, Reason: r.Reason, Joules: r.OwnJoules()}
		if at := slices.IndexFunc(g.accounts, func(a *Account) bool { return a.task.ID == r.ID }); at >= 0 {
			load := g.accounts[at].load
			t.Watts = load.Used * g.perCore
			if load.Share > 0 {
				t.Cores = new(load.Share)
			}
		}
		tasks = append(tasks, t)
	}
	return tasks
}

// warnings needs g.mu. In each, what comes before the first colon stays the same while it lasts.
func (g *Governor) warnings() []string {
	s := g.latest
	warnings := append(append([]string{}, s.Warnings...), s.state.Problems()...)
	if g.meter.problem != nil {
		warnings = append(warnings, g.meter.problem.Error())
	}
	if s.limits.BatteryFloor > 0 && s.Battery == nil {
		warnings = append(warnings, "power.battery_floor has no reading to go by: no battery answers (for one without a driver, set power.battery_meter)")
	}
	if s.limits.MaxTemp > 0 && s.Celsius == nil {
		warnings = append(warnings, "power.max_temp has no reading to go by: no thermal zone answers")
	}
	if s.UnderVoltage {
		warnings = append(warnings, "the board reports under-voltage: check its power supply and cable")
	}
	return warnings
}

// Problem is what is wrong with the board's power or its sensors, or nil.
func (g *Governor) Problem() error {
	g.Measure(time.Second)
	g.mu.Lock()
	defer g.mu.Unlock()
	if warnings := g.warnings(); len(warnings) > 0 {
		return errors.New(strings.Join(warnings, "; "))
	}
	return nil
}

// plot keeps the means of the last spans, in memory only.
type plot struct {
	points []api.PowerSample
	joules float64
	span   time.Duration
}

func (p *plot) add(point api.PowerSample, elapsed time.Duration) {
	const shortest, kept = 5 * time.Second, 180
	p.joules, p.span = p.joules+point.Watts*elapsed.Seconds(), p.span+elapsed
	if p.span >= shortest {
		point.Watts = p.joules / p.span.Seconds()
	} else if len(p.points) > 0 {
		return
	}
	*p = plot{points: append(p.points[max(0, len(p.points)+1-kept):], point)}
}
