package daemon

import (
	"context"
	"net"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func TestSystemdHearsOfStartChecksAndStop(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "n")
	manager, err := net.ListenPacket("unixgram", socket)
	if err != nil {
		t.Fatal(err)
	}
	defer manager.Close()
	t.Setenv("NOTIFY_SOCKET", socket)
	t.Setenv("WATCHDOG_USEC", "1000")
	t.Setenv("WATCHDOG_PID", "")

	expect := func(states ...string) string {
		t.Helper()
		_ = manager.SetDeadline(time.Now().Add(time.Minute))
		heard := make([]byte, 64)
		n, _, err := manager.ReadFrom(heard)
		if !slices.Contains(states, string(heard[:n])) {
			t.Fatalf("heard %q (%v), want one of %v", heard[:n], err, states)
		}
		return string(heard[:n])
	}

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	answers := make(chan struct{})
	go notifyManager(ctx, func() { <-answers })
	expect("READY=1")
	for range 2 {
		answers <- struct{}{}
		expect("WATCHDOG=1")
	}
	stop()
	close(answers)
	for last := ""; last != "STOPPING=1"; {
		last = expect("WATCHDOG=1", "STOPPING=1")
	}
}
