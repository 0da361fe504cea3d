package link

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/retry"
	"github.com/hutch/hutch/sync/message"
)

// faults counts the messages that did nothing. Anyone at the broker can send
// those, so their records come ever more rarely: a flood costs one an hour.
type faults struct {
	log *audit.DB

	mu       sync.Mutex
	counts   map[message.Fault]int64
	unlogged map[message.Fault]int64
	timer    *time.Timer
	backoff  retry.Backoff
	pause    time.Duration // from the last record until the next may follow
	logged   time.Time
}

func (f *faults) count(fault message.Fault) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.counts[fault]++
	f.unlogged[fault]++
	if f.timer != nil {
		return
	}
	if time.Since(f.logged) > 2*time.Hour {
		f.backoff.Reset()
		f.pause = 0
	}
	f.timer = time.AfterFunc(max(f.pause-time.Since(f.logged), 100*time.Millisecond), f.flush)
}

func (f *faults) flush() {
	f.mu.Lock()
	defer f.mu.Unlock()
	var counts []string
	for _, fault := range slices.Sorted(maps.Keys(f.unlogged)) {
		counts = append(counts, fmt.Sprint(f.unlogged[fault], " ", string(fault)))
	}
	if len(counts) > 0 && f.log.Append(audit.Record{Kind: audit.Fleet, State: "ignored", Detail: strings.Join(counts, ", ")}) == nil {
		clear(f.unlogged)
	}
	f.timer, f.pause, f.logged = nil, f.backoff.NextExact(), time.Now()
}

func (f *faults) stop() {
	f.mu.Lock()
	if f.timer != nil {
		f.timer.Stop()
	}
	f.mu.Unlock()
	f.flush()
}

func (f *faults) totals() map[string]int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	totals := map[string]int64{}
	for fault, count := range f.counts {
		totals[string(fault)] = count
	}
	return totals
}
