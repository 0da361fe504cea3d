package power

import (
	"slices"
	"time"
)

const (
	// leastShare is the cores below which a task is better queued than run.
	leastShare = 0.2
	// keepAliveShare keeps a task alive, so that it can be parked or cancelled.
	keepAliveShare = 0.02
)

// Throttled reports whether the task would use more than its share.
func (t Task) Throttled() bool { return t.Share > 0 && t.Demand > t.Share }

// demand rises at once and falls slowly. A task that uses its share would use all that it could.
func (t Task) demand(elapsed time.Duration) float64 {
	if t.Share > 0 && t.Used >= 0.8*t.Share {
		return max(t.CPUs, t.Used)
	}
	if t.Starting > 0 {
		return max(t.Used, leastShare)
	}
	return max(t.Used, approach(t.Demand, t.Used, elapsed, time.Second))
}

// room is what is left of some cores for a task, after those ahead of it.
// A higher priority takes all that it wants, and an equal one only its least.
func room(cores float64, ahead []Task, p Priority) float64 {
	for _, t := range ahead {
		if t.Priority < p {
			cores -= t.Demand
		} else {
			cores -= min(t.Demand, leastShare)
		}
	}
	return cores
}

// share hands out cores by priority, and evenly within one. It returns those that are left.
func share(tasks []Task, cores float64, hostCores int) float64 {
	for p := range priorities {
		var demands []float64
		for _, t := range tasks {
			if t.Priority == p && t.Park == "" {
				demands = append(demands, t.Demand)
			}
		}
		var each float64
		each, cores = level(demands, cores)
		for i := range tasks {
			t := &tasks[i]
			if t.Priority != p {
				continue
			}
			t.Share = each
			if t.Park != "" {
				t.Share = 0
			}
			// A boot has a deadline, so it gets more as time passes.
			t.Share = max(t.Share, keepAliveShare, t.Starting.Minutes())
			if t.Share >= min(t.CPUs+0.25, float64(hostCores)) {
				t.Share = 0
			}
		}
	}
	return cores
}

// level returns the limit under which the demands add up to some cores, and the cores that they leave.
func level(demands []float64, cores float64) (limit, left float64) {
	slices.Sort(demands)
	for i, demand := range demands {
		if limit = cores / float64(len(demands)-i); demand >= limit {
			return limit, 0
		}
		cores -= demand
	}
	return limit, cores
}
