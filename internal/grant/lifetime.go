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

func checkExpire(lifetime units.Duration) error {
	if lifetime < 0 {
		return fmt.Errorf("expire is %v (give a time such as 10m)", lifetime)
	}
	return nil
}

// sooner returns the shorter of two lifetimes, where 0 means no limit.
func sooner(a, b time.Duration) time.Duration { return min(cmp.Or(a, b), cmp.Or(b, a)) }

// addExpiry adds the expiry and the keys of the lines that make the request a write.
func (v *Verdict) addExpiry(f finding, side Side) {
	for _, l := range f.writeLines {
		v.Expire = sooner(v.Expire, time.Duration(l.rule.Expire))
		if l.rule.Supersede != "" {
			v.Supersedes = appendNew(v.Supersedes, Supersede{l.rule.Supersede, side})
		}
	}
}
