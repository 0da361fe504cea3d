package approval

import (
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Moment is when a proposal was made, in terms that no wrong date can spoil.
type Moment struct {
	Boot   string        `json:"boot"`
	Uptime time.Duration `json:"uptime"`
	Synced bool          `json:"synced,omitempty"` // a time service vouched for its date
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
	return Moment{Boot: c.boot, Uptime: sinceBoot(), Synced: byDate && c.synced()}
}

// age is the real time since a proposal was made, with the time that the node was off.
func (c *clock) age(e *Entry) (age time.Duration, known bool) {
	return c.since(e.Created, e.Born, e.Made)
}

// since is the real time since an event, of which it is given the date, the running time and the moment.
func (c *clock) since(date time.Time, running time.Duration, at Moment) (age time.Duration, known bool) {
	switch {
	case !c.beforeStart(running):
		age = c.running() - running
	case c.boot != "" && c.boot == at.Boot:
		age = sinceBoot() - at.Uptime
	case at.Synced && c.synced():
		age = c.now().Sub(date)
	default:
		return 0, false
	}
	return age, age >= 0
}
