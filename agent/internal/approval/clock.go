package approval

import (
	"os"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"
	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/internal/store"
)

const runningTimeKey = "running-time"

// clock measures the age of proposals on a board that may not know the date. It counts the
// time that the node has run, over all its starts.
type clock struct {
	now     func() time.Time
	uptime  func() time.Duration
	synced  func() bool
	boot    string
	earlier time.Duration // the running time of earlier starts
	started time.Duration
}

// sinceBoot goes on through a suspend, which Go's monotonic clock does not.
func sinceBoot() time.Duration {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &t)
	return time.Duration(t.Nano())
}

func (c *clock) start(tx *bolt.Tx, now func() time.Time) error {
	c.now, c.uptime, c.synced, c.boot, c.started = now, sinceBoot, clockIsSynced, bootID(), sinceBoot()
	return store.Meta.GetIfPresent(tx, runningTimeKey, &c.earlier)
}

// SimulateUptime replaces the kernel's time since boot, for a simulation. Call it right after Open.
func (s *Store) SimulateUptime(uptime func() time.Duration) {
	s.clock.uptime, s.clock.started = uptime, uptime()
}

func (c *clock) running() time.Duration { return c.earlier + c.uptime() - c.started }

// beforeStart reports whether a stored running time is of an earlier start.
func (c *clock) beforeStart(at time.Duration) bool { return at <= c.earlier }

func (c *clock) save(tx *bolt.Tx) error { return store.Meta.Put(tx, runningTimeKey, c.running()) }

// left is how long a proposal has until it expires. Only the date can tell how long the node was off, so the date
// is used for that alone, and only if it is believable. Under a grant's own expire, an unknown age leaves no time.
func (c *clock) left(e *Entry) time.Duration {
	const firstBelievableYear = 2025
	left := e.Lifetime() - (c.running() - e.CreatedRunning)
	if e.StrictExpiry {
		age, known := c.age(e)
		if !known {
			return 0
		}
		return min(left, e.Lifetime()-age)
	}
	if c.beforeStart(e.CreatedRunning) && e.Created.Year() >= firstBelievableYear {
		left = min(left, e.Expires.Sub(c.now()))
	}
	return left
}

// Moment is a time in terms that do not depend on the date being right: the boot, and how long after it.
type Moment struct {
	Boot   string        `json:"boot"`
	Uptime time.Duration `json:"uptime"`
	Synced bool          `json:"synced,omitempty"` // the clock was synchronised, so the date that is stored beside it is right
}

func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // without it, every start counts as a new boot
	return strings.TrimSpace(string(id))
}

// clockIsSynced asks the kernel. A date that only looks right may be the one that the board saved at shutdown.
func clockIsSynced() bool {
	state, err := unix.Adjtimex(&unix.Timex{})
	return err == nil && state != unix.TIME_ERROR
}

func (c *clock) moment(byDate bool) Moment {
	return Moment{Boot: c.boot, Uptime: c.uptime(), Synced: byDate && c.synced()}
}

// Stamp is a time that can be stored, and compared with the present whatever the date says.
type Stamp struct {
	Date    time.Time     `json:"date"`
	Running time.Duration `json:"running"`
	At      Moment        `json:"at"`
}

func (c *clock) stamp() Stamp { return Stamp{c.now().UTC(), c.running(), c.moment(true)} }

// surelyPassed is only the node's running time where the length of a reboot is unknown.
func (c *clock) surelyPassed(since Stamp) time.Duration {
	if passed, known := c.since(since.Date, since.Running, since.At); known {
		return passed
	}
	return max(c.running()-since.Running, 0)
}

// Stamp returns the present time, for a transaction that stores it.
func (s *Store) Stamp(tx *bolt.Tx) (Stamp, error) {
	now := s.clock.stamp() // first, so that the next start knows it for an earlier one's
	return now, s.clock.save(tx)
}

// Since returns the time that has surely passed.
func (s *Store) Since(then Stamp) time.Duration { return s.clock.surelyPassed(then) }

// age is the real time since a proposal was made, with the time that the node was off.
func (c *clock) age(e *Entry) (age time.Duration, known bool) {
	return c.since(e.Created, e.CreatedRunning, e.CreatedMoment)
}

// since is the real time since an event, given the date, the node's running time and the Moment of that event.
func (c *clock) since(date time.Time, running time.Duration, at Moment) (age time.Duration, known bool) {
	switch {
	case !c.beforeStart(running):
		age = c.running() - running
	case c.boot != "" && c.boot == at.Boot:
		age = c.uptime() - at.Uptime
	case at.Synced && c.synced():
		age = c.now().Sub(date)
	default:
		return 0, false
	}
	return age, age >= 0
}
