package power

import (
	"math"
	"time"
)

// Model says that the board draws Base, plus PerCore for each core that tasks use.
// It starts from the profile and learns from the sensor, so that a wrong profile does no lasting harm.
type Model struct {
	Base    float64 // watts without the tasks, other programs included
	Idle    float64 // the low end of Base
	PerCore float64
	// Price is the joules to charge for each second of processor time in the last sample.
	Price        float64
	Latest, Mean float64 // watts: the last sample, and the last seconds

	source   string
	board    Board
	quiet    time.Duration // how long tasks have done next to nothing
	weight   float64       // the processor seconds that PerCore rests on
	overpaid float64       // joules charged beyond those that were measured
}

const (
	quietCores               = 0.04
	leastPerCore, maxPerCore = 0.2, 50 // watts; the upper end is for a GPU that one thread drives
)

func (m Model) learn(in Sample) Model {
	seconds, memory := in.Elapsed.Seconds(), 2*time.Second+2*in.Lag
	if m.source != in.Source || m.board != in.Board {
		m = Model{source: in.Source, board: in.Board, Mean: in.Watts, PerCore: (in.Board.Load - in.Board.Idle) / float64(in.Board.Cores)}
		m.Base = in.Watts - m.PerCore*in.Used
		if in.Used >= quietCores && !in.Estimated {
			m.Base = min(in.Watts, in.Board.Idle)
		}
		m.Idle = m.Base
	}
	// One reading after a long sleep may be a spike, so it counts for no more than a second's.
	brief := min(in.Elapsed, time.Second+in.Lag)
	m.Latest, m.Mean, m.Price = in.Watts, approach(m.Mean, in.Watts, brief, memory), m.PerCore
	m.quiet += in.Elapsed
	if in.Used >= quietCores {
		m.quiet = 0
	}
	switch rest := max(in.Watts-m.PerCore*in.Used, 0); {
	case in.Estimated:
		m.Base, m.Idle = approach(m.Base, rest, brief, memory), in.Board.Idle
		return m
	case m.quiet == 0:
		m.Base = min(m.Base, m.Mean)
		m.fit((in.Watts-m.Base)*seconds, in.Used*seconds, seconds/memory.Seconds()/1.5)
	case rest < m.Base || m.quiet > time.Second+2*in.Lag: // before that, the sensor may still show the tasks
		m.Base = approach(m.Base, rest, brief, memory/2)
	}
	m.Idle = min(approach(m.Idle, m.Base, in.Elapsed, time.Hour), m.Base)
	return m
}

// fit takes in the joules above Base that some processor seconds cost. Earlier ones fade by age.
func (m *Model) fit(joules, cpu, age float64) {
	const inertia = 0.4 // processor seconds
	if cpu <= 0 {
		return
	}
	m.weight = m.weight*math.Exp(-age) + cpu
	m.PerCore = min(max(m.PerCore+(joules-m.PerCore*cpu)/(m.weight+inertia), leastPerCore), maxPerCore)
	// A noisy reading below Base is set against the next, or charges would add up to too much.
	due := joules - m.overpaid
	m.Price, m.overpaid = min(max(due/cpu, 0), maxPerCore), min(max(-due, 0), m.Base)
}

// approach moves a value toward a target, as a filter with that time constant does.
func approach(value, target float64, elapsed, constant time.Duration) float64 {
	return target + (value-target)*math.Exp(-elapsed.Seconds()/constant.Seconds())
}
