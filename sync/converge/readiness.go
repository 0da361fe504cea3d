package converge

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hutch/hutch/internal/api"
)

const (
	// patience is how long a schedule may be unready before that counts against its deployment. It covers a broker's restart, and a dial that times out.
	patience   = time.Minute
	doubtCheck = time.Second
)

// doubts has the deployments with a schedule that would miss its next time or change. It is safe for concurrent use.
type doubts struct {
	mu     sync.Mutex
	byName map[string]doubt
}

type doubt struct {
	serial int64 // each version gets its own time, since it may be the fix
	since  time.Time
	over   bool // it has lasted too long
}

// note reports whether a deployment has been unready for too long.
func (d *doubts) note(r record, unready bool, now time.Time) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !unready {
		delete(d.byName, r.Name)
		return false
	}
	if d.byName == nil {
		d.byName = map[string]doubt{}
	}
	known, ok := d.byName[r.Name]
	if !ok || known.serial != r.Serial {
		known = doubt{serial: r.Serial, since: now}
	}
	known.over = now.Sub(known.since) >= patience
	d.byName[r.Name] = known
	return known.over
}

// open reports whether it is too early to judge a deployment.
func (d *doubts) open(r record) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	known, ok := d.byName[r.Name]
	return ok && known.serial == r.Serial && !known.over
}

// judgeReadiness names a schedule of the deployment that has been unready for too long. Before that, it is only doubtful.
func (c *Converger) judgeReadiness(r record) (trouble string, doubtful bool) {
	for _, claim := range slices.Sorted(maps.Keys(r.Holds)) {
		if s, known := c.schedule(claim); !known || s.Readiness == api.Ready {
			continue
		}
		if !c.doubts.note(r, true, c.now()) {
			return "", true
		}
		return fmt.Sprintf("%s has a problem (hutch fleet schedule ls says which)", claim), false
	}
	c.doubts.note(r, false, c.now())
	return "", false
}
