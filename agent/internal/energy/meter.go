package energy

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hutch/hutch/boards"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/mqtt"
	"github.com/hutch/hutch/internal/retry"
)

// meter is the board's, as hutch.yaml and the owner's profiles describe it.
type meter struct {
	*boards.Meter
	profile boards.Profile
	problem error // with the profiles

	madeFrom string
	stop     context.CancelFunc
	work     sync.WaitGroup
}

func (m *meter) close() {
	if m.stop != nil {
		m.stop()
	}
	m.work.Wait()
}

// tuneMeter makes the meter anew when its description has changed. It needs g.mu.
func (g *Governor) tuneMeter() {
	m, cfg := &g.meter, g.cfg
	dir := filepath.Dir(g.Home.Config())
	profiles := filepath.Join(dir, "boards")
	from := fmt.Sprintln(cfg.Power.Board, cfg.Power.Meter, cfg.Power.BatteryMeter, cfg.Brokers)
	entries, _ := os.ReadDir(profiles) // Detect reports what is wrong with it
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			from += fmt.Sprintln(info.Name(), info.Size(), info.ModTime())
		}
	}
	if from == m.madeFrom {
		return
	}
	m.close()
	if m.profile, m.problem = boards.Detect(profiles, cfg.Power.Board); m.problem != nil {
		m.profile, _ = boards.Detect("", "")
		m.problem = fmt.Errorf("the profile %s stands in for the board's own: %w", m.profile.Name, m.problem)
	}
	ctx, stop := context.WithCancel(context.Background())
	outside := func(c *config.Meter) *boards.Outside {
		if c == nil {
			return nil
		}
		every := time.Duration(c.Every)
		if c.Command != "" {
			return &boards.Outside{Fetch: boards.Command(dir, c.Command), Field: c.Field, Every: every, Lag: every}
		}
		t := &topic{mailbox: boards.Mailbox{Life: 3 * every}}
		m.work.Go(func() { g.follow(ctx, cfg, c, t) })
		return &boards.Outside{Fetch: t.fetch, Field: c.Field, Lag: every}
	}
	m.madeFrom, m.stop, m.Meter = from, stop, boards.NewMeter(m.profile, outside(cfg.Power.Meter), outside(cfg.Power.BatteryMeter))
}

// topic is an outside meter that publishes on a broker.
type topic struct {
	mailbox boards.Mailbox
	failure atomic.Pointer[error] // nil while it is subscribed
}

func (t *topic) fetch() (string, error) {
	message, err := t.mailbox.Fetch()
	if failure := t.failure.Load(); err != nil && failure != nil {
		err = *failure
	}
	return message, err
}

func (g *Governor) follow(ctx context.Context, cfg *config.Config, c *config.Meter, t *topic) {
	backoff := retry.Backoff{Least: time.Second, Most: time.Minute}
	for {
		began := time.Now()
		err := g.subscribe(ctx, cfg, c, t)
		t.failure.Store(&err)
		if time.Since(began) > backoff.Most {
			backoff.Reset()
		}
		if !retry.Sleep(ctx, backoff.Next()) {
			return
		}
	}
}

// subscribe returns why its connection ended. It looks up the password each time, since that may have been set anew.
func (g *Governor) subscribe(ctx context.Context, cfg *config.Config, c *config.Meter, t *topic) error {
	conn, err := g.Subscribe(ctx, cfg, c.Broker, c.Topic, func(m mqtt.Message) { t.mailbox.Put(m.Payload) })
	if err != nil {
		return err
	}
	defer conn.Close()
	t.failure.Store(nil)
	<-conn.Context().Done()
	return context.Cause(conn.Context())
}
