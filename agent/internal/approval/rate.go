package approval

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/store"
)

var rates = store.Holds[debt](store.Declare("rates")) // by the digest of a Rate's scope and line

// Rate lets Count proposals be made in each Per. It is counted in the commit that adds one, so no restart resets it.
type Rate struct {
	Scope string // the task or schedule that it counts for, or "" for the node
	Line  string
	Count int
	Per   time.Duration
}

func (r Rate) key() string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(r.Scope+"\n"+r.Line))) }

// RateError refuses a request that comes too soon.
type RateError struct {
	Rate Rate
	Wait time.Duration
}

func (e *RateError) Error() string {
	return fmt.Sprintf("the rate of %d in %v is used up for %s", e.Rate.Count, e.Rate.Per, e.Rate.Line)
}

// debt is the stored state of a token bucket: how long it needs to be full again, and when that was worked out.
type debt struct {
	Owed time.Duration `json:"owed"`
	Stamp
}

// rateBuckets keeps a token bucket in the database for each Rate that is in use.
type rateBuckets struct {
	clock *clock
	swept time.Time // used only within a commit
}

func (c *clock) owed(d debt) time.Duration { return max(d.Owed-c.surelyPassed(d.Stamp), 0) }

// debtsAfter returns, by key, what one more proposal would leave owed. A plan names a rate once for each of its writes.
// If any rate is used up, the error is a *RateError.
func (r *rateBuckets) debtsAfter(tx *bolt.Tx, limits []Rate) (map[string]time.Duration, error) {
	debts, worst := map[string]time.Duration{}, RateError{}
	for _, limit := range limits {
		var stored debt
		if err := rates.GetIfPresent(tx, limit.key(), &stored); err != nil {
			return nil, err
		}
		owed := cmp.Or(debts[limit.key()], r.clock.owed(stored)) + limit.Per/time.Duration(limit.Count)
		if wait := owed - limit.Per; wait > worst.Wait {
			worst = RateError{limit, wait}
		}
		debts[limit.key()] = owed
	}
	if worst.Wait > 0 {
		return nil, &worst
	}
	return debts, nil
}

func (r *rateBuckets) spend(tx *bolt.Tx, limits []Rate) error {
	debts, err := r.debtsAfter(tx, limits)
	for key, owed := range debts {
		err = errors.Join(err, rates.Put(tx, key, debt{owed, r.clock.stamp()}))
	}
	if err != nil || time.Since(r.swept) < time.Minute {
		return err
	}
	r.swept = time.Now()
	return r.sweep(tx)
}

// sweep forgets the buckets that are full again.
func (r *rateBuckets) sweep(tx *bolt.Tx) error {
	var paid []string
	err := rates.In(tx).ForEach(func(key, encoded []byte) error {
		var d debt
		err := json.Unmarshal(encoded, &d)
		if err == nil && r.clock.owed(d) == 0 {
			paid = append(paid, string(key))
		}
		return err
	})
	for _, key := range paid {
		err = errors.Join(err, rates.In(tx).Delete([]byte(key)))
	}
	return err
}
