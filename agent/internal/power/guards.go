package power

import (
	"cmp"
	"fmt"
	"math"
	"time"
)

// A guard stops tasks outright, the lowest priority first.
type guard int

const (
	battery guard = iota
	daily
	heat
	supply
	overdraw
)

var guards = [...]guard{battery, daily, heat, supply, overdraw}

// gauge is what is left of something. A priority stops when that falls to its
// mark, and goes on once it is back above the mark by the margin.
type gauge struct {
	left   float64
	marks  [priorities]float64
	margin float64
}

var unguarded = gauge{left: math.Inf(1)}

func (s *State) guard(in Sample) {
	for _, g := range guards {
		reading := s.gauge(g, in)
		for p, mark := range reading.marks {
			if reading.left <= mark {
				s.held[g][p] = true
			} else if reading.left >= mark+reading.margin {
				s.held[g][p] = false
			}
		}
	}
}

func (s *State) gauge(g guard, in Sample) gauge {
	switch l := s.limits; {
	case g == battery && l.BatteryFloor > 0 && in.Battery == nil:
		return gauge{left: math.NaN()} // a lost gauge is no reason to think that the battery has filled
	case g == battery && l.BatteryFloor > 0:
		reserve := max(float64(cmp.Or(l.BatteryReserve, 6)), 1)
		return gauge{*in.Battery - float64(l.BatteryFloor), [...]float64{1, max(reserve/2, 1), reserve}, 3}
	case g == daily && l.Daily > 0:
		// What the idle board will need until midnight is set aside, where the budget can cover that.
		left, whole := float64(l.Daily)-s.Day.Joules, float64(l.Daily)
		if idle := s.Idle * day.Seconds(); idle < whole {
			left, whole = left-s.Idle*s.Day.left(in.Now).Seconds(), whole-idle
		}
		return gauge{left / whole, [...]float64{0.01, 0.04, 0.15}, 0.03}
	case g == heat && l.MaxTemp > 0 && in.Celsius != nil:
		return gauge{float64(l.MaxTemp) - *in.Celsius, [...]float64{0, 1, 2}, 3}
	case g == supply && s.underVoltage > 0:
		return gauge{-s.underVoltage.Seconds(), [...]float64{-6, -3, 0}, math.Inf(1)}
	case g == overdraw && s.over > 0:
		return gauge{-s.over.Seconds(), [...]float64{-6, -4, -2}, math.Inf(1)}
	}
	return unguarded
}

// watchSupply halves the cores at under-voltage, and gives them back slowly: the same load would bring it back.
func (s *State) watchSupply(in Sample) {
	const longest, regain = 8 * time.Second, 10 * time.Minute // for a core
	elapsed := min(in.Elapsed, time.Second)
	switch {
	case !in.UnderVoltage:
		s.underVoltage = max(s.underVoltage-in.Elapsed/2, 0)
		if s.supplyCores > 0 {
			s.supplyCores += in.Elapsed.Seconds() / regain.Seconds()
		}
		if s.supplyCores >= float64(in.Board.Cores) {
			s.supplyCores = 0
		}
	case s.underVoltage == 0 && in.Used >= quietCores:
		s.supplyCores = max(in.Used/2, leastShare)
		fallthrough
	default:
		s.underVoltage = min(s.underVoltage+max(elapsed, time.Millisecond), longest)
	}
	s.over += elapsed
	if s.limits.Budget == 0 || s.Base < float64(s.limits.Budget) {
		s.over = 0
	}
}

// hold says why no task of a priority may run, or is "". The text includes no sensor reading, so it seldom changes.
func (s State) hold(p Priority) string {
	for _, g := range guards {
		if s.held[g][p] {
			return s.reason(g)
		}
	}
	return ""
}

const underVoltageReason = "waits for under-voltage to pass (check the power supply and its cable)"

func (s State) reason(g guard) string {
	switch g {
	case battery:
		return fmt.Sprintf("waits for the battery to charge: it is near or under its floor of %v (power.battery_floor)", s.limits.BatteryFloor)
	case daily:
		return fmt.Sprintf("waits for tomorrow: the daily budget of %v has no more for it (power.daily)", s.limits.Daily)
	case heat:
		return fmt.Sprintf("waits for the board to cool: its temperature is near or over %v (power.max_temp)", s.limits.MaxTemp)
	case supply:
		return underVoltageReason
	}
	return s.overReason()
}

func (s State) overReason() string {
	if float64(s.limits.Budget) <= s.Idle {
		return fmt.Sprintf("waits for power: the budget of %v is below the board's idle power (power.budget)", s.limits.Budget)
	}
	return fmt.Sprintf("waits for power: idle power and other programs use the budget of %v (power.budget)", s.limits.Budget)
}

// Holds says which tasks may not run now, and why.
func (s State) Holds() (holds []string) {
	for _, g := range guards {
		for p, who := range [priorities]string{"every task", "each task below high priority", "each low-priority task"} {
			if s.held[g][p] {
				holds = append(holds, who+" "+s.reason(g))
				break
			}
		}
	}
	return holds
}
