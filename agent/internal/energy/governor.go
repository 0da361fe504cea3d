// Package energy keeps the board inside its power budget. It feeds package power with readings, carries out its
// decisions, and counts each task's joules.
package energy

import (
	"context"
	"math/rand/v2"
	"runtime"
	"sync"
	"time"

	"github.com/hutch/hutch/agent/internal/power"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/agent/internal/throttle"
	"github.com/hutch/hutch/boards"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/internal/mqtt"
	"github.com/hutch/hutch/internal/notify"
)

// Governor is safe for concurrent use. Set the exported fields, and call Open. Its locks are taken in the order that they are declared.
type Governor struct {
	Home   home.Dir
	Config *config.File
	DB     *audit.DB
	Tasks  *taskstore.Store
	// Subscribe follows a topic on one of the config's brokers.
	Subscribe func(ctx context.Context, cfg *config.Config, broker, topic string, receive func(mqtt.Message)) (*mqtt.Conn, error)
	// WorkerPIDs lists the processes that run models.
	WorkerPIDs func() []int

	opened   notify.Signal // an account has been
	throttle throttle.Throttle

	mu         sync.Mutex     // held for a whole sample
	cfg        *config.Config // the last that was valid: the limits hold while hutch.yaml is broken
	configured bool           // there has been a valid one
	meter      meter
	latest     Sample
	plot       plot
	ledger     ledger
	change     override
	told       announcements
	closed     bool

	throttling sync.Mutex // keeps changes of shares in order

	accountsMu sync.Mutex // guards the fields below, and those of each Account
	accounts   []*Account
	perCore    float64 // joules for a second of processor time
	estimated  bool
	ended      time.Duration   // processor time of the runs that ended since the last sample
	unsaved    float64         // joules charged since the ledger was stored
	workers    map[int]*worker // by process id
}

// Sample is a reading, and what the governor made of it.
type Sample struct {
	boards.Reading
	at        time.Time
	state     power.State
	limits    power.Limits
	running   int
	throttled bool // some task would use more than its share
}

// Obstacle says why a task of some priority cannot start beside those that are running, or is "".
func (s Sample) Obstacle(running []power.Task, p power.Priority) string {
	return s.state.Obstacle(running, p)
}

// HasSparePower reports whether there is power for work that matters less than any task.
func (s Sample) HasSparePower(running []power.Task) bool {
	return !s.throttled && s.Obstacle(running, power.Low) == ""
}

// Close stores the day's energy.
func (g *Governor) Close() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = true
	g.meter.close()
	if g.latest.at.IsZero() {
		return nil
	}
	return g.storeLedger()
}

// Run samples the board until ctx ends. Then it lets all VMs run freely, so that they are soon parked.
func (g *Governor) Run(ctx context.Context) {
	defer g.throttle.Close()
	for {
		woken := g.RunBegins()
		pause := g.Measure(100 * time.Millisecond).pause()
		if running, _ := g.Load(); len(running) > 0 {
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

// RunBegins is closed when the next run begins.
func (g *Governor) RunBegins() <-chan struct{} { return g.opened.Next() }

const busyPause = 400 * time.Millisecond

// pause is how long the next sample can wait.
func (s Sample) pause() time.Duration {
	switch limited := s.limits != (power.Limits{}); {
	case limited && s.running > 0:
		return busyPause / 2
	case limited:
		return 10 * time.Second
	}
	return time.Minute
}

// Measure returns the latest sample, after taking one if that is too old or hutch.yaml has changed.
func (g *Governor) Measure(maxAge time.Duration) Sample {
	cfg, err := g.Config.Current()
	g.mu.Lock()
	defer g.mu.Unlock()
	if err == nil && cfg != g.cfg {
		g.cfg, g.configured, maxAge = cfg, true, 0
	}
	if time.Since(g.latest.at) >= maxAge && !g.closed {
		g.takeSample()
	}
	return g.latest
}

// takeSample needs g.mu.
func (g *Governor) takeSample() {
	g.tuneMeter()
	g.dropOutdatedChanges()
	now, profile := time.Now(), g.meter.profile
	in := power.Sample{Now: now, Board: power.Board{Cores: runtime.NumCPU(), Idle: float64(profile.Idle), Load: float64(profile.Load)}}
	if !g.latest.at.IsZero() {
		in.Elapsed = now.Sub(g.latest.at)
	}
	users, tasks, cores := g.readAccounts(in.Elapsed)
	reading := g.meter.Read(cores / float64(in.Board.Cores))
	in.Watts, in.Source, in.Estimated, in.Lag, in.Used = reading.Watts, reading.Source, reading.Source == boards.Estimate, reading.Lag, cores
	in.Celsius, in.UnderVoltage = reading.Celsius, reading.UnderVoltage && !g.cfg.Power.IgnoreUnderVoltage
	if reading.Battery != nil {
		in.Battery = &reading.Battery.Percent
	}

	next := Sample{Reading: reading, at: now, limits: g.change.over(g.cfg.Power), running: len(users)}
	next.state, tasks = power.Step(g.latest.state, next.limits, in, tasks)
	for _, t := range tasks {
		next.throttled = next.throttled || t.Throttled()
	}
	g.latest = next
	g.plot.add(api.PowerSample{Time: now.UTC(), Watts: in.Watts, Budget: float64(next.limits.Budget)}, in.Elapsed)
	g.giveOrders(users, tasks, next.state.Model, in.Estimated)
	g.applyShares()
	g.recordChanges()
}
