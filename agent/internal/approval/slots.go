package approval

import (
	"context"
	"strings"
	"sync"

	"github.com/hutch/hutch/internal/notify"
)

const (
	maxSenders = 64
	// maxPerHost keeps an upstream that hangs from holding up the writes to others.
	maxPerHost = 16
)

// slots bounds the writes that wait for an upstream's answer.
type slots struct {
	freed notify.Signal

	mu     sync.Mutex
	all    int
	byHost map[string]int
}

func newSlots() *slots { return &slots{byHost: map[string]int{}} }

// take waits for a slot, unless ctx ends. release may be called more than once.
func (s *slots) take(ctx context.Context, url string) (release func(), taken bool) {
	_, rest, _ := strings.Cut(url, "://")
	host, _, _ := strings.Cut(rest, "/")
	for {
		freed := s.freed.Next()
		if s.claim(host) {
			return sync.OnceFunc(func() { s.free(host) }), true
		}
		if notify.Wait(ctx, freed) != nil {
			return nil, false
		}
	}
}

func (s *slots) claim(host string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.all == maxSenders || s.byHost[host] == maxPerHost {
		return false
	}
	s.all++
	s.byHost[host]++
	return true
}

func (s *slots) free(host string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all--
	if s.byHost[host]--; s.byHost[host] == 0 {
		delete(s.byHost, host)
	}
	s.freed.Raise()
}
