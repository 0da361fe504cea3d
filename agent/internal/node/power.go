package node

import (
	"context"
	"math/rand/v2"
	"runtime"
	"sync"
	"time"

	"github.com/hutch/hutch/agent/internal/power"
	"github.com/hutch/hutch/agent/internal/throttle"
	"github.com/hutch/hutch/boards"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/notify"
)

// governor feeds the decisions of package power with readings, and carries them out.
type governor struct {
	wake     notify.Signal // a run has begun
	throttle throttle.Throttle

	mu         sync.Mutex     // held for a whole sample; taken before throttling
	cfg        *config.Config // the last that was sound: the limits hold while hutch.yaml is broken
	configured bool           // there has been a sound one
	meter      meter
	latest     sample
	plot       plot
	ledger     ledger
	change     override
	told       announcements
	closed     bool

	throttling sync.Mutex // keeps shares in order; taken before Node.mu

	// Under Node.mu.
	perCore   float64 // joules for a second of processor time
	estimated bool
	ended     time.Duration // processor time of the runs that ended since the last sample
	unsaved   float64       // joules charged since the ledger was stored
	worker    worker
}

// sample is a reading, and what the governor made of it.
type sample struct {
	boards.Reading
	at        time.Time
	state     power.State
	limits    power.Limits
	running   int
	throttled bool // some task would use more than its share
}

func (n *Node) openGovernor() error {
	n.governor.cfg, n.governor.told = config.Default(), announcements{}
	return n.loadPower()
}

func (n *Node) closeGovernor() error {
	g := &n.governor
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = true
	g.meter.close()
	if g.latest.at.IsZero() {
		return nil
	}
	return n.storeLedger()
}

// govern samples the board until ctx ends. Then it lets all VMs run freely, so that they are soon parked.
func (n *Node) govern(ctx context.Context) {
	g := &n.governor
	defer g.throttle.Close()
	for {
		woken := g.wake.Next()
		pause := n.measure(100 * time.Millisecond).pause()
		if n.anyRunning() {
			pause, woken = min(pause, busyPause), nil
		}
		select {
		case <-woken:
		// The jitter keeps samples from falling in step with a duty cycle.
		case <-time.After(pause*3/4 + rand.N(pause/2)):
		case <-ctx.Done():
			return
		}
	}
}

const busyPause = 400 * time.Millisecond

// pause is how long the next sample can wait.
func (s sample) pause() time.Duration {
	switch limited := s.limits != (power.Limits{}); {
	case limited && s.running > 0:
		return busyPause / 2
	case limited:
		return 10 * time.Second
	}
	return time.Minute
}

func (n *Node) anyRunning() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, j := range n.live {
		if j.run != nil {
			return true
		}
	}
	return false
}

// measure returns the latest sample, after taking one if that is too old or hutch.yaml has changed.
func (n *Node) measure(maxAge time.Duration) sample {
	cfg, err := n.Config.Current()
	g := &n.governor
	g.mu.Lock()
	defer g.mu.Unlock()
	if err == nil && cfg != g.cfg {
		g.cfg, g.configured, maxAge = cfg, true, 0
	}
	if time.Since(g.latest.at) >= maxAge && !g.closed {
		n.takeSample()
	}
	return g.latest
}

// takeSample needs g.mu.
func (n *Node) takeSample() {
	g := &n.governor
	n.tuneMeter()
	n.dropOutdatedChanges()
	now, profile := time.Now(), g.meter.profile
	in := power.Sample{Now: now, Board: power.Board{Cores: runtime.NumCPU(), Idle: float64(profile.Idle), Load: float64(profile.Load)}}
	if !g.latest.at.IsZero() {
		in.Elapsed = now.Sub(g.latest.at)
	}
	accounts, tasks, cores := n.readAccounts(in.Elapsed)
	reading := g.meter.Read(cores / float64(in.Board.Cores))
	in.Watts, in.Source, in.Estimated, in.Lag, in.Used = reading.Watts, reading.Source, reading.Source == boards.Estimate, reading.Lag, cores
	in.Celsius, in.UnderVoltage = reading.Celsius, reading.UnderVoltage && !g.cfg.Power.IgnoreUnderVoltage
	if reading.Battery != nil {
		in.Battery = &reading.Battery.Percent
	}

	next := sample{Reading: reading, at: now, limits: g.change.over(g.cfg.Power), running: len(accounts)}
	next.state, tasks = power.Step(g.latest.state, next.limits, in, tasks)
	for _, t := range tasks {
		next.throttled = next.throttled || t.Throttled()
	}
	g.latest = next
	g.plot.add(api.PowerSample{Time: now.UTC(), Watts: in.Watts, Budget: float64(next.limits.Budget)}, in.Elapsed)
	n.giveOrders(accounts, tasks, next.state.Model, in.Estimated)
	n.applyShares()
	n.keepRecord()
}
