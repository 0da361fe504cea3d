package approval

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/units"
)

// Term is how long a new standing decision holds.
type Term struct {
	Length time.Duration
	// Undated is set if the node cannot tell how long ago the person decided. An approval
	// then counts from the making of its proposal, which was certainly no later.
	Undated bool
}

// Decide counts a decision on a proposal, as Store.DecideWith does, and makes it stand for the term.
// Made again on a proposal that it has voted on, a standing decision only gets the new term.
func (st *Standing) Decide(d api.Decision, by Approver, term Term, alongside func(*audit.Tx) error) (*Entry, error) {
	d.For = 0
	defer st.added.Raise()
	return st.store.updateCurrent(d.Proposal, func(e *Entry, tx *audit.Tx) error {
		refuse := func(why error) error { return fmt.Errorf("proposal %s %w for a time: %w", e.ID, ErrConflict, why) }
		if err := e.CheckStanding(d.Verdict); err != nil {
			return refuse(err)
		}
		r := st.newRow(e.Identical(), d.Verdict, d.Reason, by, term.Length)
		r.Proposal, r.Effect = e.ID, e.Effect
		renews, err := st.renews(tx, e, d, r)
		if err == nil && !renews {
			err = vote(tx, e, d, by.Name)
		}
		if err != nil {
			return err
		}
		if term.Undated && d.Verdict == api.Approve {
			age, known := st.store.clock.age(e)
			r.For -= units.Duration(age)
			if !known || r.For <= 0 {
				return refuse(errors.New("the node's date is behind the signer's, so the time counts from the making of the proposal, " +
					"and none is known to be left (set the node's clock, or decide on a newer proposal)"))
			}
		}
		if r.For <= 0 && d.Verdict == api.Deny { // a denial that comes late still ends its own proposal
			return alongside(tx)
		}
		also, err := st.begin(tx, r)
		if err != nil {
			return refuse(err)
		}
		e.Standing = slices.DeleteFunc(e.Standing, func(v api.StandingVote) bool { return v.ID == r.ID })
		e.Standing = append(e.Standing, api.StandingVote{ID: r.ID, By: r.By, For: r.For, Also: also})
		return alongside(tx)
	})
}

// renews reports whether the person's vote is on the proposal already, and may be made to stand.
func (st *Standing) renews(tx *audit.Tx, e *Entry, d api.Decision, r *standingRow) (bool, error) {
	if d != e.Decide(d.Verdict, d.Reason) {
		return false, nil
	}
	if e.State.Asks() {
		return d.Verdict == api.Approve && slices.Contains(e.Votes, r.By), nil
	}
	rows, err := st.inForce(tx.Tx, r.IdenticalWrites, r.Verdict)
	stands := slices.ContainsFunc(rows, func(old *standingRow) bool {
		return old.ID == r.ID && (old.Effect == r.Effect || r.Verdict == api.Deny)
	})
	return stands && slices.ContainsFunc(e.Standing, func(v api.StandingVote) bool { return v.ID == r.ID }), err
}

// Add makes a standing decision on writes that were proposed on another node. Since that node
// made the preview, such an approval covers no write that has a previewed effect here.
func (st *Standing) Add(n api.NewStanding, by Approver, term Term, alongside func(*audit.Tx) error) error {
	if term.Undated && n.Verdict == api.Approve {
		return errors.New("the node's date is behind the signer's, so it cannot tell when the approval ends " +
			"(set its clock, or approve one of its own proposals with --for)")
	}
	defer st.added.Raise()
	return st.commit(func(tx *audit.Tx) error {
		r := st.newRow(n.IdenticalWrites, n.Verdict, n.Reason, by, term.Length)
		r.Shown = n.Shown
		if _, err := st.begin(tx, r); err != nil {
			return err
		}
		return alongside(tx)
	})
}

func (st *Standing) newRow(writes api.IdenticalWrites, verdict api.Verdict, reason string, by Approver, length time.Duration) *standingRow {
	clock := &st.store.clock
	return &standingRow{Approver: by, Running: clock.running(), At: clock.moment(true), Standing: api.Standing{
		ID: writes.StandingID(verdict, by.Name), Verdict: verdict, By: by.Name, Reason: reason, IdenticalWrites: writes,
		Created: clock.now().UTC(), For: min(units.Duration(length), api.MaxStandingTime),
	}}
}

// begin stores a standing decision in place of the person's earlier one, and casts it on the identical proposals that wait.
// It returns how many those are, apart from the one that it was made on.
func (st *Standing) begin(tx *audit.Tx, r *standingRow) (also int, err error) {
	r.For = units.Duration(time.Duration(r.For).Round(time.Second))
	if r.For <= 0 {
		return 0, errors.New("its time was over when it reached the node (decide again)")
	}
	if err := cmp.Or(st.dropExpired(tx), st.makeRoom(tx, r)); err != nil {
		return 0, err
	}
	tasks := cmp.Or(r.Task, r.TaskName)
	if r.Root != "" {
		tasks = fmt.Sprintf("%q under %s", r.TaskName, r.Root)
	}
	record := r.record("began", r.By, fmt.Sprintf("%s, for %v, of identical writes by %s's task %s", r.title(), r.For, r.Owner, tasks))
	record.Verdict, record.Proposal = string(r.Verdict), r.Proposal
	tx.Record(record)
	err = eachUnsent(tx.Tx, func(e *Entry) error {
		if e.ID == r.Proposal || e.Identical() != r.IdenticalWrites || st.store.clock.left(e) <= 0 {
			return nil
		}
		_, err := st.dropLapsedVotes(tx, e)
		if r.cast(tx, e) {
			also++
		}
		return errors.Join(err, st.store.save(tx.Tx, e))
	})
	return also, errors.Join(err, standingRows.Put(tx.Tx, r.key(), r), st.store.clock.save(tx.Tx))
}

// makeRoom settles a new decision with the others on the same writes, and refuses one too many.
func (st *Standing) makeRoom(tx *audit.Tx, r *standingRow) error {
	rows, err := st.rows(tx.Tx, "")
	others := 0
	for _, old := range rows {
		switch same := old.IdenticalWrites == r.IdenticalWrites; {
		case same && old.ID == r.ID:
			r.Used = old.Used
		case same && old.Verdict == api.Approve && r.Verdict == api.Deny: // or it would count again when the denial is over
			err = errors.Join(err, end(tx, old, "removed", r.By, old.title()+": ended by "+r.title()))
		case same && old.Verdict == api.Deny && r.Verdict == api.Approve && old.counts():
			return fmt.Errorf("%s of %s covers these writes (remove that first)", old.title(), old.By)
		default:
			others++
		}
	}
	if others >= MaxStanding {
		return fmt.Errorf("the node holds %d standing decisions, which is the most (remove some with hutch standing rm)", others)
	}
	return err
}
