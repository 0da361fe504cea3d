//go:build faults

package e2e

import (
	"math/rand/v2"
	"os"
	"strconv"
	"sync"
	"testing"
)

// TestFaults is make test-faults. See docs/internals/faults.md.
func TestFaults(t *testing.T) {
	t.Logf("seed %d", setting(t, "SEED"))
	// A board keeps one processor busy, so these run beside it.
	var beside sync.WaitGroup
	defer beside.Wait()
	beside.Go(func() {
		t.Run("HostileGuest", hostileGuest)
		t.Run("QEMUCrashes", qemuCrashes)
		t.Run("UpstreamHangs", upstreamHangs)
	})
	factory := &boardFactory{dir: t.TempDir()}
	for _, part := range []struct {
		name string
		test func(*testing.T, *boardNode)
	}{
		{"PowerCuts", powerCuts},
		{"AnswersInAFlush", answersInAFlush},
		{"IgnoredFlushes", ignoredFlushes},
		{"DamagedBlocks", damagedBlocks},
		{"FullDisk", fullDisk},
		{"ReadOnlyDisk", readOnlyDisk},
		{"SlowDisk", slowDisk},
		{"WrongClock", wrongClock},
	} {
		t.Run(part.name, func(t *testing.T) { part.test(t, factory.newNode(t)) })
	}
}

func setting(t *testing.T, name string) int {
	t.Helper()
	value, err := strconv.Atoi(os.Getenv(name))
	if err != nil || value < 1 {
		t.Fatalf("%s is %q, not a number from 1 (run make test-faults)", name, os.Getenv(name))
	}
	return value
}

func seeded(t *testing.T) *rand.Rand { return rand.New(rand.NewPCG(uint64(setting(t, "SEED")), 0)) }
