package grant

import (
	"cmp"
	"fmt"
	"regexp"
	"time"

	"github.com/hutch/hutch/internal/units"
)

// Supersede is a key under which a write takes the place of an earlier one.
type Supersede struct {
	Key string
	Side
}

var supersedeKey = regexp.MustCompile(`^\w[\w./-]{0,127}$`)

func checkSupersede(key string) error {
	if !supersedeKey.MatchString(key) {
		return fmt.Errorf("%q is not a key for supersede (use one word, such as valve-3)", clip(key))
	}
	return nil
}

func checkExpire(life units.Duration) error {
	if life < 0 {
		return fmt.Errorf("expire is %v (give a time such as 10m)", life)
	}
	return nil
}

// sooner returns the shorter of two lives, where 0 is none.
func sooner(a, b time.Duration) time.Duration { return min(cmp.Or(a, b), cmp.Or(b, a)) }

// keepFresh adds the expiry and the keys of the lines that make the request a write.
func (v *Verdict) keepFresh(f finding, side Side) {
	for _, l := range f.holding {
		v.Expire = sooner(v.Expire, time.Duration(l.rule.Expire))
		if l.rule.Supersede != "" {
			v.Supersedes = appendNew(v.Supersedes, Supersede{l.rule.Supersede, side})
		}
	}
}
