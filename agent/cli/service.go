package cli

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/hutch/hutch/agent/internal/node"
)

// superviseService keeps a service manager informed until ctx ends.
func superviseService(ctx context.Context, n *node.Node) {
	// Idle needs the tasks' lock and the database, so a node that is stuck on either falls silent.
	notifyManager(ctx, func() { n.Idle() })
}

// notifyManager feeds systemd's watchdog each time that check returns. Without systemd it does nothing.
func notifyManager(ctx context.Context, check func()) {
	tell := func(state string) {
		if _, err := daemon.SdNotify(false, state); err != nil {
			slog.Warn("cannot reach the service manager", "state", state, "error", err)
		}
	}
	tell(daemon.SdNotifyReady)
	var due <-chan time.Time
	if patience, _ := daemon.SdWatchdogEnabled(false); patience > 0 {
		ticker := time.NewTicker(patience / 2)
		defer ticker.Stop()
		due = ticker.C
	}
	for {
		select {
		case <-due:
			check()
			tell(daemon.SdNotifyWatchdog)
		case <-ctx.Done():
			tell(daemon.SdNotifyStopping)
			return
		}
	}
}

// extendStartup keeps a service manager waiting until done is called. The repair of a large database can outlast its timeouts.
func extendStartup() (done func()) {
	const every = 30 * time.Second
	ctx, done := context.WithCancel(context.Background())
	go func() {
		for {
			select {
			case <-time.After(every):
				_, _ = daemon.SdNotify(false, fmt.Sprint("EXTEND_TIMEOUT_USEC=", (4*every).Microseconds(), "\n", daemon.SdNotifyWatchdog))
			case <-ctx.Done():
				return
			}
		}
	}()
	return done
}
