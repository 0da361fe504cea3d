package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
)

// notifyManager feeds systemd's watchdog each time that check returns. Without systemd it does nothing.
func notifyManager(ctx context.Context, check func()) {
	tell := func(state string) {
		if _, err := systemd.SdNotify(false, state); err != nil {
			slog.Warn("cannot reach the service manager", "state", state, "error", err)
		}
	}
	tell(systemd.SdNotifyReady)
	var due <-chan time.Time
	if timeout, _ := systemd.SdWatchdogEnabled(false); timeout > 0 {
		ticker := time.NewTicker(timeout / 2)
		defer ticker.Stop()
		due = ticker.C
	}
	for {
		select {
		case <-due:
			check()
			tell(systemd.SdNotifyWatchdog)
		case <-ctx.Done():
			tell(systemd.SdNotifyStopping)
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
				_, _ = systemd.SdNotify(false, fmt.Sprint("EXTEND_TIMEOUT_USEC=", (4*every).Microseconds(), "\n", systemd.SdNotifyWatchdog))
			case <-ctx.Done():
				return
			}
		}
	}()
	return done
}

func feedWatchdog() { _, _ = systemd.SdNotify(false, systemd.SdNotifyWatchdog) }
