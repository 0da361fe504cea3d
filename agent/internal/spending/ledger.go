// Package spending counts the tokens that tasks take from providers' models, and holds them to their budgets.
package spending

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/notify"
	"github.com/hutch/hutch/internal/store"
)

var counts = store.Holds[count](store.Declare("tokens")) // by Budget.key

// Budget is a line's budget, with whose calls it counts.
type Budget struct {
	grant.Budget
	Scope string // a task or a schedule, or "" for the node
}

func (b Budget) key() string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(b.Scope+"\n"+b.Key))) }

// count is what has been spent under one budget.
type count struct {
	Scope  string        `json:"scope"` // without a period, the task whose removal ends it
	Per    time.Duration `json:"per,omitempty"`
	Slices []slice       `json:"slices"` // oldest first
}

// slice is what was spent in a part of the period. It counts until the period has passed since its end.
type slice struct {
	Began  approval.Stamp `json:"began"`
	Tokens int64          `json:"tokens"`
}

const slicesPerPeriod = 24

// Clock measures time that has surely passed, whatever the date says.
type Clock interface {
	Stamp(*bolt.Tx) (approval.Stamp, error)
	Since(approval.Stamp) time.Duration
}

// Ledger keeps the counts in the database. Set the exported fields before using it.
type Ledger struct {
	DB    *audit.DB
	Clock Clock

	settled notify.Signal

	mu       sync.Mutex       // taken before a transaction
	reserved map[string]int64 // by key: the part of its count that is for calls under way
	swept    time.Time
}

// SpentError refuses a call whose budget is used up.
type SpentError struct {
	Budget
	Spent int64
	Wait  time.Duration // until there is room again; 0 for never
}

func (e *SpentError) Error() string {
	return fmt.Sprintf("%s is used up: %d are spent", e.Words, e.Spent)
}

// Reservation is the most that a call is expected to take. It is counted in advance, so a crash cannot lose a call.
type Reservation struct {
	ledger *Ledger
	tokens int64
	holds  map[string]hold // by key, since two lines with one provider and period have one count
}

// hold is where a reservation is counted.
type hold struct {
	Budget
	began approval.Stamp // of its slice
}

// ErrCallsUnderWay refuses a call that has waited for longestWait.
var ErrCallsUnderWay = errors.New("calls that are under way may use up the budget of tokens (try again when they have ended)")

const longestWait = 2 * time.Minute

// Reserve admits a call if each budget has any room left. If the calls under way may take all of that, it waits for them.
// So a budget is passed by one call at most. A nil error means that the reservation is on disk.
func (l *Ledger) Reserve(ctx context.Context, budgets []Budget, tokens int64) (*Reservation, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, longestWait, ErrCallsUnderWay)
	defer cancel()
	for {
		settled := l.settled.Next()
		r, err := l.tryReserve(budgets, tokens)
		if !errors.Is(err, ErrCallsUnderWay) {
			return r, err
		}
		if notify.Wait(ctx, settled) != nil {
			return nil, context.Cause(ctx)
		}
	}
}

func (l *Ledger) tryReserve(budgets []Budget, tokens int64) (*Reservation, error) {
	r := &Reservation{ledger: l, tokens: tokens, holds: map[string]hold{}}
	if len(budgets) == 0 {
		return r, nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.DB.View(func(tx *bolt.Tx) error { return l.checkRoom(tx, budgets) }); err != nil {
		return nil, err
	}
	if err := l.DB.Commit(func(tx *audit.Tx) error {
		for _, b := range budgets {
			if _, shared := r.holds[b.key()]; shared {
				continue
			}
			began, err := l.add(tx.Tx, b, tokens)
			if err != nil {
				return err
			}
			r.holds[b.key()] = hold{b, began}
		}
		return l.sweep(tx.Tx)
	}); err != nil {
		return nil, err
	}
	if l.reserved == nil {
		l.reserved = map[string]int64{}
	}
	for key := range r.holds {
		l.reserved[key] += tokens
	}
	return r, nil
}

func (l *Ledger) checkRoom(tx *bolt.Tx, budgets []Budget) error {
	var mustWait error
	for _, b := range budgets {
		c, err := l.load(tx, b.key())
		if err != nil {
			return err
		}
		if spent := c.total() - l.reserved[b.key()]; spent >= b.Tokens {
			return &SpentError{b, spent, l.untilBelow(c, b.Tokens)}
		}
		if c.total() >= b.Tokens {
			mustWait = ErrCallsUnderWay
		}
	}
	return mustWait
}

// load leaves out the slices that count no more.
func (l *Ledger) load(tx *bolt.Tx, key string) (c count, _ error) {
	err := counts.GetIfPresent(tx, key, &c)
	c.Slices = slices.DeleteFunc(c.Slices, func(s slice) bool { return c.Per > 0 && l.timeLeft(c, s) <= 0 })
	return c, err
}

func (l *Ledger) timeLeft(c count, s slice) time.Duration {
	return c.Per + c.Per/slicesPerPeriod - l.Clock.Since(s.Began)
}

func (c count) total() (tokens int64) {
	for _, s := range c.Slices {
		tokens += s.Tokens
	}
	return tokens
}

func (l *Ledger) untilBelow(c count, limit int64) time.Duration {
	left := c.total()
	for _, s := range c.Slices {
		left -= s.Tokens
		if left < limit && c.Per > 0 {
			return l.timeLeft(c, s)
		}
	}
	return 0
}

// add counts tokens in the present slice, and returns when that began.
func (l *Ledger) add(tx *bolt.Tx, b Budget, tokens int64) (approval.Stamp, error) {
	c, err := l.load(tx, b.key())
	now, stampErr := l.Clock.Stamp(tx)
	if err := errors.Join(err, stampErr); err != nil {
		return now, err
	}
	c.Scope, c.Per = b.Scope, b.Per
	if len(c.Slices) == 0 || c.Per > 0 && l.Clock.Since(c.Slices[len(c.Slices)-1].Began) >= c.Per/slicesPerPeriod {
		c.Slices = append(c.Slices, slice{Began: now})
	}
	latest := &c.Slices[len(c.Slices)-1]
	latest.Tokens += tokens
	return latest.Began, counts.Put(tx, b.key(), c)
}

// Settle puts what the call took in place of the reservation. commit runs its argument in a transaction. If that fails, the reservation stays spent.
func (r *Reservation) Settle(tokens int64, commit func(along func(*audit.Tx) error) error) error {
	l := r.ledger
	defer l.settled.Raise()
	l.mu.Lock()
	defer l.mu.Unlock()
	for key := range r.holds {
		l.reserved[key] -= r.tokens
		if l.reserved[key] == 0 {
			delete(l.reserved, key)
		}
	}
	return commit(func(tx *audit.Tx) error {
		for _, h := range r.holds {
			if err := l.settle(tx.Tx, h, r.tokens, tokens); err != nil {
				return err
			}
		}
		return nil
	})
}

func (l *Ledger) settle(tx *bolt.Tx, h hold, reserved, took int64) error {
	c, err := l.load(tx, h.key())
	if err != nil {
		return err
	}
	at := slices.IndexFunc(c.Slices, func(s slice) bool { return s.Began.Running == h.began.Running })
	if at < 0 { // the call has outlasted its period, so it counts from now
		_, err := l.add(tx, h.Budget, took)
		return err
	}
	c.Slices[at].Tokens += took - reserved
	return counts.Put(tx, h.key(), c)
}

// sweep forgets the counts whose time has passed, or whose task is gone.
func (l *Ledger) sweep(tx *bolt.Tx) error {
	if time.Since(l.swept) < time.Hour {
		return nil
	}
	l.swept = time.Now()
	var over []string
	err := counts.In(tx).ForEach(func(key, encoded []byte) error {
		var c count
		err := json.Unmarshal(encoded, &c)
		counting := slices.ContainsFunc(c.Slices, func(s slice) bool { return l.timeLeft(c, s) > 0 })
		// A task that has just begun may not be stored yet.
		isNew := slices.ContainsFunc(c.Slices, func(s slice) bool { return l.Clock.Since(s.Began) < time.Hour })
		if err == nil && !counting && (c.Per > 0 || !isNew && store.Tasks.In(tx).Get([]byte(c.Scope)) == nil) {
			over = append(over, string(key))
		}
		return err
	})
	for _, key := range over {
		err = errors.Join(err, counts.In(tx).Delete([]byte(key)))
	}
	return err
}
