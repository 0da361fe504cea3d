// Package power decides which tasks a board can afford, and how fast they may run.
// It is pure: time and readings are passed in, and a State is a value.
package power

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/hutch/hutch/internal/units"
)

// Limits are what the board is held to. A zero field is no limit.
type Limits struct {
	Budget       units.Power
	Daily        units.Energy
	BatteryFloor units.Percent
	// BatteryReserve is the band above the floor that is kept for the higher priorities.
	BatteryReserve units.Percent
	MaxTemp        units.Temperature
}

// Board is what is known of the host before anything is measured.
type Board struct {
	Cores      int
	Idle, Load float64 // watts with no core busy, and with all
}

// Sample is what the board did since the last one.
type Sample struct {
	Board   Board
	Now     time.Time // in the local zone; it may be wrong
	Elapsed time.Duration

	Watts     float64
	Source    string // of the watts
	Estimated bool
	Lag       time.Duration // how long the sensor may take to show a change
	Used      float64       // cores, by all tasks, also those that have ended meanwhile

	Celsius, Battery *float64
	UnderVoltage     bool
}

// Priority counts from the highest.
type Priority int

// The priorities.
const (
	High Priority = iota
	Normal
	Low
	priorities
)

// Task is something that is running. Step sets Demand, Share and Park, which the caller keeps for the next Step.
type Task struct {
	Priority Priority
	CPUs     float64
	Used     float64       // cores, since the last sample
	Pinned   bool          // it cannot be parked
	Starting time.Duration // how long it has waited for its VM; 0 once it has one

	Demand float64 // the cores that it would use
	Share  float64 // the cores that it may use; 0 for no limit
	Park   string  // why it is to be parked, if it is
}

// State is the governor's memory. The zero value is ready for the first Step.
type State struct {
	Model
	Day    Day
	limits Limits

	held         [len(guards)][priorities]bool
	debt         float64       // joules drawn over the aim, which are made up for
	over         time.Duration // how long the board has been over budget without any task's help
	underVoltage time.Duration // how much there has been lately
	supplyCores  float64       // the cores that the supply is trusted with; 0 for all
	steady       float64       // the cores that tasks can have in the long run
	unused       float64       // the cores that they leave now

	crowded  time.Duration // how long some task has had no room
	cooldown cooldown
}

const (
	// aim is the part of the headroom that is steered for. The rest is for noise.
	aim = 0.97
	// crowdedTimeout is how long a task is throttled to almost nothing before it is worth parking.
	crowdedTimeout = 10 * time.Second
)

// Step takes in a sample, and gives each running task its orders. Tasks come by priority, then age.
func Step(s State, limits Limits, in Sample, running []Task) (State, []Task) {
	if limits != s.limits { // a person's change takes effect at once
		s = State{Model: s.Model, Day: s.Day, limits: limits, underVoltage: s.underVoltage, supplyCores: s.supplyCores}
	}
	s.Model = s.learn(in)
	s.Day = s.Day.add(in.Now, in.Elapsed, in.Watts)
	s.watchSupply(in)
	s.guard(in)

	tasks := slices.Clone(running)
	for i := range tasks {
		tasks[i].Demand, tasks[i].Park = tasks[i].demand(in.Elapsed), s.hold(tasks[i].Priority)
	}
	s.unused = share(tasks, s.allow(in), in.Board.Cores)
	s.parkCrowded(tasks, in.Elapsed)
	s.cooldown = s.cooldown.after(in.Elapsed, tasks)
	return s, tasks
}

// allow returns the cores that tasks may use until the next sample.
func (s *State) allow(in Sample) float64 {
	s.steady = math.Inf(1)
	if s.supplyCores > 0 {
		s.steady = s.supplyCores
	}
	const throttlesFrom, band = 6, 5 // degrees
	if limit := float64(s.limits.MaxTemp); limit > 0 && in.Celsius != nil && *in.Celsius > limit-throttlesFrom {
		s.steady = min(s.steady, float64(in.Board.Cores)*max(0.05, 1-(*in.Celsius-limit+throttlesFrom)/band))
	}
	if s.limits.Budget == 0 {
		return s.steady
	}
	// The model sets the pace. The debt makes up for its errors, and for work that is not throttled.
	spare, horizon := aim*max(float64(s.limits.Budget)-s.Base, 0), (2*time.Second + 2*in.Lag).Seconds()
	s.debt += (in.Watts - s.Base - spare) * min(in.Elapsed, time.Second).Seconds()
	s.debt = min(max(s.debt, -0.08*spare*horizon), 1.5*spare*horizon)
	now := min(s.steady, (spare-s.debt/horizon)/s.PerCore)
	s.steady = min(s.steady, spare/s.PerCore)
	return now
}

// parkCrowded parks the tasks that have had no room for a while: the lowest in priority, and the youngest.
func (s *State) parkCrowded(tasks []Task, elapsed time.Duration) {
	crowded := s.crowded + elapsed
	s.crowded = 0
	for i := 1; i < len(tasks); i++ {
		// Half of what admission asks for, so that none is let in only to be parked.
		if t := &tasks[i]; t.Park == "" && !t.Pinned && room(s.steady, tasks[:i], t.Priority) < min(t.Demand, leastShare)/2 {
			s.crowded = crowded
			if crowded >= crowdedTimeout {
				t.Park = s.crowdedReason()
			}
		}
	}
}

func (s State) crowdedReason() string {
	switch {
	case s.limits.Budget > 0 && s.steady >= aim*max(float64(s.limits.Budget)-s.Base, 0)/s.PerCore:
		return fmt.Sprintf("waits for power: other tasks use the budget of %v", s.limits.Budget)
	case s.steady == s.supplyCores:
		return "waits for power: after under-voltage, the supply is trusted with no more tasks"
	}
	return fmt.Sprintf("waits for the board to cool: its temperature is near %v (power.max_temp)", s.limits.MaxTemp)
}

// Obstacle says why one more task cannot start beside those that are running, or is "".
func (s State) Obstacle(running []Task, next Priority) string {
	ahead := slices.DeleteFunc(slices.Clone(running), func(t Task) bool { return t.Priority > next })
	budget := float64(s.limits.Budget)
	switch why := s.hold(next); {
	case why != "":
		return why
	case s.underVoltage > 0:
		return underVoltageReason
	case budget > 0 && (s.Base >= 0.99*budget || len(running) == 0 && s.quiet > 0 && s.Latest > budget):
		return s.overReason()
	case len(ahead) > 0 && s.board.Cores > 0 && room(s.steady, ahead, next) < leastShare:
		return s.crowdedReason()
	case s.cooldown.left > 0 && next >= s.cooldown.from:
		return "waits for power to settle, since a task was parked"
	}
	return ""
}

// Admitted is a task that Obstacle has just let in, with its share until the next Step.
func (s State) Admitted(p Priority) Task {
	t := Task{Priority: p, Demand: leastShare}
	if s.unused < float64(s.board.Cores) {
		t.Share = max(s.unused, keepAliveShare)
	}
	return t
}

// Problems names the limits that no decision can meet.
func (s State) Problems() (problems []string) {
	if budget := s.limits.Budget; budget > 0 && float64(budget) <= s.Base {
		problems = append(problems, fmt.Sprintf("the budget of %v is below the board's idle power: "+
			"it draws %.1f W with no task, so none can run (raise power.budget)", budget, s.Base))
	}
	if idle := s.Idle * day.Seconds(); s.limits.Daily > 0 && float64(s.limits.Daily) <= idle {
		problems = append(problems, fmt.Sprintf("the daily budget of %v is below the %.0f Wh that a whole day at idle power takes: "+
			"tasks stop once it is spent, but the board goes on drawing (raise power.daily)", s.limits.Daily, idle/float64(units.WattHour)))
	}
	return problems
}

// cooldown keeps parked tasks from coming straight back. It doubles each time that they are soon parked again.
type cooldown struct {
	from         Priority
	left, length time.Duration // left goes on below 0
}

func (r cooldown) after(elapsed time.Duration, tasks []Task) cooldown {
	const shortest, longest, lasted = 5 * time.Second, 5 * time.Minute, time.Minute
	r.left = max(r.left-elapsed, -lasted)
	first := slices.IndexFunc(tasks, func(t Task) bool { return t.Park != "" && !t.Pinned })
	switch {
	case first < 0:
		return r
	case r.left > 0:
		return cooldown{min(r.from, tasks[first].Priority), r.length, r.length}
	case r.left == -lasted:
		r.length = 0
	}
	length := min(max(2*r.length, shortest), longest)
	return cooldown{tasks[first].Priority, length, length}
}
