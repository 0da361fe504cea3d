package power_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/hutch/hutch/agent/internal/power"
	"github.com/hutch/hutch/agent/internal/power/sim"
	"github.com/hutch/hutch/internal/units"
)

const (
	tick    = 200 * time.Millisecond
	endless = 1000 * time.Hour
)

// run returns the mean watts.
func run(b *sim.Board, length time.Duration) (mean float64) {
	for range length / tick {
		b.Step(tick)
		mean += b.Watts / float64(length/tick)
	}
	return mean
}

// oneOfEach gives a board endless work at every priority.
func oneOfEach(b *sim.Board) []*sim.Job {
	run(b, 2*time.Second)
	return []*sim.Job{b.Submit(power.High, endless), b.Submit(power.Normal, endless), b.Submit(power.Low, endless)}
}

// expect wants the first few jobs to run, and the others to say why they do not.
func expect(t *testing.T, jobs []*sim.Job, running int, reason string) {
	t.Helper()
	for i, j := range jobs {
		if j.Running != (i < running) || !j.Running && !strings.Contains(j.Reason, reason) {
			t.Errorf("job %d: running %v, %q; want %d running, and the others to name %q", i, j.Running, j.Reason, running, reason)
		}
	}
}

func TestBudgetIsHeldAndUsed(t *testing.T) {
	for _, c := range []struct {
		idle, perCore, budget, noise float64
		lag                          time.Duration
	}{
		{2.8, 1.7, 6, 0, 0}, {2.8, 1.7, 6, 0.3, 0}, {2.8, 1.7, 3.2, 0.02, 0},
		{1, 8, 4, 0.1, 0}, {2, 20, 8, 0.1, 0}, {9, 0.5, 10, 0.02, 0}, // far from the profile
		{2.8, 4, 6, 0.1, time.Second}, {4, 2, 7, 0, 5 * time.Second},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			b := sim.New(c.idle, c.perCore, power.Limits{Budget: units.Power(c.budget)})
			b.Noise, b.Lag = c.noise, c.lag
			run(b, 5*time.Second)
			var jobs []*sim.Job
			for range 6 {
				jobs = append(jobs, b.Submit(power.Normal, endless))
			}
			const windows = 30
			above := run(b, 10*time.Second) - c.idle
			for i := 1; i < windows; i++ {
				mean := run(b, 10*time.Second)
				above += mean - c.idle
				if mean > 1.05*c.budget {
					t.Errorf("window %d: %.2f W", i, mean)
				}
			}
			if used := above / windows / (c.budget - c.idle); used < 0.8 {
				t.Errorf("%.0f%% of the headroom was used", 100*used)
			}
			charged := 0.0
			for _, j := range jobs {
				charged += j.Joules
				if j.Parks > 1 {
					t.Errorf("a job was parked %d times", j.Parks)
				}
			}
			if math.Abs(charged/(above*10)-1) > 0.1 {
				t.Errorf("%.0f J were charged, of %.0f J above idle", charged, above*10)
			}
		})
	}
}

func TestHigherPriorityTakesTheHeadroom(t *testing.T) {
	b := sim.New(3, 2, power.Limits{Budget: 4.5})
	run(b, time.Second)
	low := b.Submit(power.Low, endless)
	run(b, 20*time.Second)
	high := b.Submit(power.High, time.Minute)
	run(b, 5*time.Second)
	if !low.Running || low.Used > 0.05 || high.Used < 0.5 {
		t.Errorf("at first low should crawl: %+v, %+v", low, high)
	}
	run(b, 20*time.Second)
	expect(t, []*sim.Job{high, low}, 1, "budget of 4.5W")
	run(b, 2*time.Minute)
	if !high.Done() || !low.Running || low.Parks != 1 {
		t.Errorf("low should be back, after one park: %+v, %+v", low, high)
	}
}

func TestBudgetBelowIdle(t *testing.T) {
	b := sim.New(3, 2, power.Limits{Budget: 20})
	jobs := oneOfEach(b)
	run(b, 5*time.Second)
	b.Limits.Budget = 2
	run(b, 3*time.Second)
	expect(t, jobs, 2, "below the board's idle power")
	run(b, time.Minute)
	expect(t, jobs, 0, "below the board's idle power")
	if problems := fmt.Sprint(b.State.Problems()); !strings.Contains(problems, "draws 3.0 W with no task") {
		t.Error(problems)
	}
	b.Limits.Budget = 20
	run(b, tick)
	expect(t, jobs, 3, "")
}

func TestOtherProgramsCountAgainstTheBudget(t *testing.T) {
	b := sim.New(3, 2, power.Limits{Budget: 6})
	jobs := oneOfEach(b)[:1]
	run(b, 20*time.Second)
	b.Idle = 5
	run(b, 10*time.Second)
	if mean := run(b, 10*time.Second); mean > 6.3 || mean < 5.5 {
		t.Errorf("%.2f W", mean)
	}
	b.Idle = 7
	run(b, time.Minute)
	expect(t, jobs, 0, "other programs")
	b.Idle = 3
	run(b, 30*time.Second)
	if run(b, 10*time.Second) < 3+0.8*3 {
		t.Errorf("the headroom is not used again: %+v", b.State)
	}
}

func TestGuardsParkTheLowestFirstAndHaveAMargin(t *testing.T) {
	type step struct {
		reading float64
		running int
	}
	for reason, c := range map[string]struct {
		limits power.Limits
		steps  []step
	}{
		"floor of 20%": {power.Limits{BatteryFloor: 20}, []step{{27, 3}, {26, 2}, {27, 2}, {23, 1}, {21, 0}, {23, 0}, {24, 1}, {26, 2}, {29, 3}}},
		"75C":          {power.Limits{MaxTemp: 75}, []step{{60, 3}, {73, 2}, {74, 1}, {75, 0}, {73, 0}, {72, 1}, {60, 3}}},
	} {
		b, reading := sim.New(3, 2, c.limits), c.steps[0].reading
		b.Sample.Battery, b.Sample.Celsius = &reading, &reading
		jobs := oneOfEach(b)
		for _, s := range c.steps {
			reading = s.reading
			run(b, time.Second)
			if s.running > 0 && !jobs[s.running-1].Running {
				run(b, time.Minute)
			}
			expect(t, jobs, s.running, reason)
		}
	}
}

func TestHeatThrottlesBeforeItParks(t *testing.T) {
	b, celsius := sim.New(3, 2, power.Limits{MaxTemp: 75}), 50.0
	b.Sample.Celsius = &celsius
	var jobs []*sim.Job
	for range 4 {
		jobs = append(jobs, b.Submit(power.Normal, endless))
	}
	for range time.Hour / tick { // flat out, it would settle at 106 C
		b.Step(tick)
		if celsius += (40 + 6*b.Watts - celsius) * tick.Minutes(); celsius > 75 {
			t.Fatalf("%.1f C", celsius)
		}
	}
	if celsius < 70 || jobs[3].Parks > 0 {
		t.Errorf("%.1f C, %+v", celsius, jobs[3])
	}
}

func TestLostBatteryGaugeChangesNothing(t *testing.T) {
	b := sim.New(3, 2, power.Limits{BatteryFloor: 20})
	b.Sample.Battery = new(25.0)
	jobs := oneOfEach(b)
	b.Sample.Battery = nil
	run(b, time.Minute)
	expect(t, jobs, 2, "battery")
}

func TestWeakSupplyDoesNotFlap(t *testing.T) {
	b := sim.New(3, 2, power.Limits{})
	jobs := oneOfEach(b)
	var sagging time.Duration
	for range time.Hour / tick {
		b.Step(tick)
		if b.Sample.UnderVoltage {
			sagging += tick
		}
		b.Sample.UnderVoltage = b.Watts > 8
	}
	if jobs[0].Parks > 0 || jobs[2].Parks == 0 || jobs[2].Parks > 6 || sagging > 10*time.Second {
		t.Errorf("under-voltage for %v; high was parked %d times, low %d", sagging, jobs[0].Parks, jobs[2].Parks)
	}
	b.Sample.UnderVoltage = true
	run(b, 10*time.Second)
	expect(t, jobs, 0, "under-voltage")
}

func TestGaugeThatSagsUnderLoadBacksOff(t *testing.T) {
	b := sim.New(3, 2, power.Limits{BatteryFloor: 20})
	j := b.Submit(power.Normal, endless)
	for range time.Hour / tick {
		b.Sample.Battery = new(30 - 10*b.Sample.Used)
		b.Step(tick)
	}
	if j.Parks < 2 || j.Parks > 20 {
		t.Errorf("parked %d times", j.Parks)
	}
}

func TestDailyBudgetLeavesEnoughForIdle(t *testing.T) {
	b := sim.New(3, 2, power.Limits{Daily: 100 * units.WattHour})
	jobs := oneOfEach(b)
	var joules float64
	for range (24*time.Hour - time.Minute) / (5 * time.Second) {
		b.Step(5 * time.Second)
		joules += 5 * b.Watts
	}
	if hours := joules / 3600; hours > 100 || hours < 98 {
		t.Errorf("the day took %.1f Wh", hours)
	}
	expect(t, jobs, 0, "daily budget of 100Wh")
	if jobs[0].Work >= jobs[1].Work || jobs[1].Work >= jobs[2].Work {
		t.Errorf("a lower priority ran for as long: %+v", jobs)
	}
	run(b, 2*time.Minute)
	expect(t, jobs, 3, "")

	b.Limits.Daily = 10 * units.WattHour
	run(b, tick)
	if problems := fmt.Sprint(b.State.Problems()); !strings.Contains(problems, "below the 72 Wh") {
		t.Error(problems)
	}
}

func TestWrongClockKeepsTheDaysTotal(t *testing.T) {
	noon := time.Date(2026, 6, 1, 12, 0, 0, 0, time.UTC)
	stored := power.Day{Date: "2026-06-01", Joules: 1000, Length: 12 * time.Hour}
	in1970 := stored.Resume(time.Unix(3600, 0).UTC(), time.Second, 3)
	for what, c := range map[string]struct {
		got  power.Day
		want float64
	}{
		"a restart":           {stored.Resume(noon, 10*time.Second, 3), 1030},
		"a boot in 1970":      {in1970, 1003},
		"then the right date": {in1970.Resume(noon, 0, 3), 1003},
		"the next day":        {stored.Resume(noon.Add(13*time.Hour), 13*time.Hour, 3), 3 * 3600},
		"a day in 1970":       {in1970.Resume(time.Unix(7200, 0).UTC(), 12*time.Hour, 3).Resume(time.Unix(7201, 0).UTC(), time.Second, 3), 3},
	} {
		if c.got.Joules != c.want {
			t.Errorf("%s: %+v, want %v J", what, c.got, c.want)
		}
	}
}

func TestSolarWeek(t *testing.T) {
	week := sim.SolarWeek(sim.SolarLimits, sim.MixedWeather)
	if week.Lowest < 20 || week.HighDone != week.High || week.LowHours < 24 {
		t.Errorf("with the governor: %+v", week)
	}
	if free := sim.SolarWeek(power.Limits{}, sim.MixedWeather); free.SpentUnderFloor == 0 {
		t.Errorf("the week is too easy: %+v", free)
	}
	// With no sun for days, idle power alone takes the battery under its floor.
	dark := sim.SolarWeek(sim.SolarLimits, [7]float64{1, 0, 0, 0, 0, 1, 1})
	if dark.Lowest >= 20 || dark.SpentUnderFloor > 0 || dark.HighDone != dark.High {
		t.Errorf("in the dark: %+v", dark)
	}
	t.Logf("%+v %+v", week, dark)
}
