package approval

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/notify"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/internal/units"
)

var standingRows = store.Holds[standingRow](store.Declare("standing")) // by the key of its writes, and its id

// MaxStanding is how many standing decisions a node holds.
const MaxStanding = 256

// Approver is a person, with what it takes to find out later whether they may still approve.
type Approver struct {
	Name string `json:"name"` // the principal
	UID  uint32 `json:"uid"`
	// Signer and Key are set for an operator of the fleet.
	Signer string `json:"signer,omitempty"`
	Key    []byte `json:"key,omitempty"`
	// Admin may remove other people's denials.
	Admin bool `json:"-"`
}

// Heeds reports whether an operator's standing decision counts now. It is called within transactions.
type Heeds func(Approver, api.Verdict) bool

// Standing keeps the decisions that cover identical writes for a time. A standing approval is
// one person's vote on each of them. A standing denial keeps them from becoming proposals.
type Standing struct {
	// Users reports, within transactions, whether one of the node's own users may approve now. Set it before the first use.
	Users func(Approver) bool

	store     *Store
	operators atomic.Pointer[Heeds]
	added     notify.Signal
}

// SetOperators is for the node's link to its fleet. With nil, no operator's decision counts.
func (st *Standing) SetOperators(heeds Heeds) { st.operators.Store(&heeds) }

// standingRow is a standing decision as it is stored.
type standingRow struct {
	api.Standing
	Approver Approver `json:"approver"`
	// Effect is the previewed effect that a write must have to be approved.
	Effect string `json:"effect,omitempty"`
	// Shown is set if the person saw the write on another node. A write must then look the same here.
	Shown string `json:"shown,omitempty"`
	// Running and At are when it began, in terms that need no date.
	Running time.Duration `json:"running"`
	At      Moment        `json:"at"`
}

func (r *standingRow) key() string { return r.Key() + "/" + r.ID }

func (r *standingRow) record(state, principal, detail string) audit.Record {
	return audit.Record{
		Kind: audit.Standing, Standing: r.ID, State: state, Principal: principal, Method: r.Method, URL: r.URL, Digest: r.Digest, Detail: detail,
	}
}

// fits reports whether an identical write also has the effect and the look that were approved.
func (r *standingRow) fits(e *Entry) bool {
	return r.Effect == e.Effect && (r.Shown == "" || r.Shown == e.ShownHash())
}

// title is how reasons and records name it.
func (r *standingRow) title() string {
	if r.Verdict == api.Deny {
		return "standing denial " + r.ID
	}
	return "standing approval " + r.ID
}

// rows returns the standing decisions whose keys have a prefix, with the time that each has left and whether it counts.
func (st *Standing) rows(tx *bolt.Tx, prefix string) (rows []*standingRow, err error) {
	cursor := standingRows.In(tx).Cursor()
	for key, encoded := cursor.Seek([]byte(prefix)); key != nil && bytes.HasPrefix(key, []byte(prefix)); key, encoded = cursor.Next() {
		r := &standingRow{}
		if err := json.Unmarshal(encoded, r); err != nil {
			return nil, fmt.Errorf("read a standing decision: %w", err)
		}
		st.assess(r)
		rows = append(rows, r)
	}
	return rows, nil
}

// assess sets Left and Suspended. If the length of a reboot is unknown, an approval may be over and a denial may not be.
func (st *Standing) assess(r *standingRow) {
	clock := &st.store.clock
	age, known := clock.since(r.Created, r.Running, r.At)
	r.Left = max(0, r.For-units.Duration(max(age, clock.running()-r.Running, 0)))
	switch {
	case !st.heedsMaker(r):
		r.Suspended = r.By + " no longer has the role approve, or the key that signed it"
	case !known && r.Verdict == api.Approve:
		r.Suspended = "its age is not known, since the board has restarted and no time service vouches for the date"
	default:
		r.Suspended = ""
	}
}

func (st *Standing) heedsMaker(r *standingRow) bool {
	if r.Approver.Signer == "" {
		return st.Users != nil && st.Users(r.Approver)
	}
	heeds := st.operators.Load()
	return heeds != nil && *heeds != nil && (*heeds)(r.Approver, r.Verdict)
}

func (r *standingRow) counts() bool { return r.Left > 0 && r.Suspended == "" }

// inForce returns the decisions with a verdict that count for some writes now.
func (st *Standing) inForce(tx *bolt.Tx, writes api.IdenticalWrites, verdict api.Verdict) ([]*standingRow, error) {
	rows, err := st.rows(tx, writes.Key()+"/")
	return slices.DeleteFunc(rows, func(r *standingRow) bool { return r.Verdict != verdict || !r.counts() }), err
}

// List returns those that have time left, oldest first.
func (st *Standing) List() ([]api.Standing, error) {
	listed := []api.Standing{}
	err := st.store.db.View(func(tx *bolt.Tx) error {
		rows, err := st.rows(tx, "")
		for _, r := range rows {
			if r.Left > 0 {
				r.Left = units.Duration((time.Duration(r.Left) + time.Second - 1).Truncate(time.Second))
				listed = append(listed, r.Standing)
			}
		}
		return err
	})
	slices.SortStableFunc(listed, func(a, b api.Standing) int { return a.Created.Compare(b.Created) })
	return listed, err
}

// ErrNotYours refuses to remove someone else's denial.
var ErrNotYours = errors.New("it is another person's denial")

// Remove ends a standing decision, given its id or the start of that. Unsent writes that it has approved ask again.
// alongside runs in the same transaction.
func (st *Standing) Remove(prefix string, by Approver, alongside func(*audit.Tx) error) error {
	return st.commit(func(tx *audit.Tx) error {
		rows, err := st.rows(tx.Tx, "")
		rows = slices.DeleteFunc(rows, func(r *standingRow) bool { return prefix == "" || r.Left == 0 || !strings.HasPrefix(r.ID, prefix) })
		switch {
		case err != nil:
			return err
		case len(rows) == 0:
			return fmt.Errorf("standing decision %s: %w (it may have ended)", text.Clip(prefix, 40), store.ErrNotFound)
		case slices.ContainsFunc(rows, func(r *standingRow) bool { return r.ID != rows[0].ID }):
			return fmt.Errorf("%w: more than one id starts with %q (give more of it)", ErrConflict, prefix)
		}
		for _, r := range rows {
			if r.Verdict == api.Deny && r.By != by.Name && !by.Admin {
				return fmt.Errorf("%w: only %s and an admin can remove %s", ErrNotYours, r.By, r.title())
			}
			err = errors.Join(err, end(tx, r, "removed", by.Name, r.title()))
		}
		return errors.Join(err, st.recountAll(tx), alongside(tx))
	})
}

// EndAll removes every standing decision, for a node that is wiped, or may have forgotten that one was removed.
func (st *Standing) EndAll(why string) error {
	return st.commit(func(tx *audit.Tx) error {
		rows, _ := st.rows(tx.Tx, "") // if one is damaged, they go without records of their own
		for _, r := range rows {
			tx.Record(r.record("removed", "", r.title()+": "+why))
		}
		return errors.Join(standingRows.Empty(tx.Tx), st.recountAll(tx))
	})
}

func end(tx *audit.Tx, r *standingRow, state, principal, detail string) error {
	tx.Record(r.record(state, principal, detail))
	return standingRows.In(tx.Tx).Delete([]byte(r.key()))
}

// commit is for a change that may reach proposals.
func (st *Standing) commit(change func(*audit.Tx) error) error {
	defer st.store.changed.Raise()
	return st.store.db.Commit(change)
}

// Run removes the decisions that are over, and takes back the votes that no longer count, until ctx ends.
// Each use makes the same checks, so this only keeps what people see true.
func (st *Standing) Run(ctx context.Context) {
	for {
		added := st.added.Next()
		wake, err := st.sweep()
		if err != nil {
			slog.Error("remove standing decisions that are over", "error", err)
			wake = lastRetry
		}
		var alarm <-chan time.Time
		if wake > 0 {
			alarm = time.After(wake)
		}
		select {
		case <-added:
		case <-alarm:
		case <-ctx.Done():
			if wake > 0 { // or a denial would forget the time since the last change
				_ = st.store.db.Commit(func(tx *audit.Tx) error { return st.store.clock.save(tx.Tx) })
			}
			return
		}
	}
}

// sweep commits only if something is due. It returns when to sweep again, or 0 if there is no standing decision.
func (st *Standing) sweep() (wake time.Duration, err error) {
	var due bool
	if err := st.store.db.View(func(tx *bolt.Tx) error {
		rows, err := st.rows(tx, "")
		var suspended bool
		for _, r := range rows {
			due, suspended = due || r.Left == 0, suspended || r.Suspended != ""
			if left := min(time.Duration(r.Left), lastRetry); left > 0 && (wake == 0 || left < wake) {
				wake = left
			}
		}
		if err != nil || due || !suspended {
			return err
		}
		return eachUnsent(tx, func(e *Entry) error {
			lapsed, err := st.lapsedVotes(tx, e)
			due = due || len(lapsed) > 0
			return err
		})
	}); err != nil || !due {
		return wake, err
	}
	return wake, st.commit(func(tx *audit.Tx) error {
		return errors.Join(st.dropExpired(tx), st.recountAll(tx))
	})
}

func (st *Standing) dropExpired(tx *audit.Tx) error {
	rows, err := st.rows(tx.Tx, "")
	for _, r := range rows {
		if r.Left == 0 {
			err = errors.Join(err, end(tx, r, "expired", "", r.title()))
		}
	}
	return err
}
