package link

import (
	"math"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/hutch/hutch/sync/report"
)

// A status costs about 1 kB. Watts never stand still, so only a large change that lasts causes one, and not many times a day.
const (
	statusCheckEvery  = time.Minute
	statusResendEvery = 15 * time.Minute

	drawReadings = 3 // in a row must show the change
	drawRecheck  = 5 * time.Second
	drawBurst    = 6 // statuses, and then one for each drawRefill
	drawRefill   = 2 * time.Hour
)

// pace remembers what the hub has been told of the node, and decides when that is worth another status.
type pace struct {
	mu       sync.Mutex
	told     report.Status
	toldAt   time.Time
	streak   int       // readings in a row that were far above what was told; negative for below
	refilled time.Time // when the whole of drawBurst is there again
}

func (p *pace) noteStatus(status report.Status, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.told, p.toldAt, p.streak = status, now, 0
}

// noteProblems is for those that the hub has had in a report.
func (p *pace) noteProblems(problems []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.told.Problems = problems
}

func (p *pace) hasTold(problems []string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Equal(p.told.Problems, problems)
}

// check reports whether a status is worth sending, and how long to wait until the next check.
func (p *pace) check(status report.Status, now time.Time) (send bool, next time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	rest := p.told
	rest.Watts, rest.Headroom, rest.Readings = status.Watts, status.Headroom, status.Readings
	if !reflect.DeepEqual(status, rest) || now.Sub(p.toldAt) >= statusResendEvery {
		return true, statusCheckEvery
	}
	direction := largeChange(p.told.Watts, status.Watts)
	spent := p.refilled.Sub(now) > (drawBurst-1)*drawRefill
	if direction == 0 || direction*p.streak < 0 || spent {
		p.streak = 0
		return false, statusCheckEvery
	}
	p.streak += direction
	if direction*p.streak < drawReadings {
		return false, drawRecheck
	}
	p.refilled = now.Add(max(p.refilled.Sub(now), 0) + drawRefill)
	return true, statusCheckEvery
}

// largeChange is 1 for a rise and -1 for a fall by a quarter and by a watt, and else 0.
func largeChange(from, to float64) int {
	if math.Abs(to-from) < max(1, from/4) {
		return 0
	}
	return int(math.Copysign(1, to-from))
}
