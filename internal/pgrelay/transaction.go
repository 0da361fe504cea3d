package pgrelay

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/hutch/hutch/internal/pgwire"
)

// transaction is a client's. Its reads run alone until one statement writes. From there on all are held, and proposed together at its end.
type transaction struct {
	isExplicit, hasFailed bool
	access                string // "only" or "write" after READ, if the client has said either

	before     settings // for a rollback
	savepoints []savepoint

	held        []pgwire.Statement
	settings    []string // as they were before the first of those
	hasNoTrials bool     // the policy allows none, so what is held has no results
	isTrialOpen bool     // the node has run all that is held, unless it has ended the trial since
}

type savepoint struct {
	name     string
	held     int
	settings settings
}

func (t *transaction) findSavepoint(name string) (int, error) {
	for at, s := range slices.Backward(t.savepoints) {
		if s.name == name {
			return at, nil
		}
	}
	return 0, &pgwire.Error{Code: "3B001", Message: fmt.Sprintf("savepoint %q does not exist", name)}
}

func (r *runner) rollbackTo(name string) error {
	at, err := r.tx.findSavepoint(name)
	if err != nil {
		return err
	}
	s := r.tx.savepoints[at]
	r.endTrial()
	r.tx.savepoints, r.tx.held, r.tx.hasFailed = r.tx.savepoints[:at+1], r.tx.held[:s.held], false
	r.adopt(s.settings)
	return nil
}

func (r *runner) isReadOnly() bool {
	return r.tx.access == "only" || r.tx.access == "" && r.tx.before.parameters["default_transaction_read_only"] == "on"
}

// reset forgets the transaction, and goes back to the settings of before it.
func (r *runner) reset() {
	r.endTrial()
	r.adopt(r.tx.before)
	r.tx = transaction{before: r.settings}
}

// restOfTransaction returns how many of the steps take the transaction to its commit, or 0 if they do not, or hold more than statements for the server.
func (r *runner) restOfTransaction(steps []step, syncs bool) int {
	for i, s := range steps {
		if s.failure != nil || s.describe != nil {
			return 0
		}
		if s.execute == nil {
			continue
		}
		if l := localOf(s.execute.SQL); l.commits {
			return i + 1
		} else if l.run != nil {
			return 0
		}
	}
	if syncs && !r.tx.isExplicit {
		return len(steps)
	}
	return 0
}

// hold answers a statement of a transaction that has yet to end.
func (r *runner) hold(s step) error {
	statement, err := r.asText(*s.execute)
	if err != nil {
		return err
	}
	if !r.tx.hasNoTrials {
		if err := r.try(s, &statement); err != nil {
			return err
		}
	}
	if r.tx.hasNoTrials {
		if err := r.holdUntried(s, statement); err != nil {
			return err
		}
	}
	r.tx.held = append(r.tx.held, statement)
	return nil
}

// holdUntried refuses a statement that returns rows, since those could only be made up or out of date.
func (r *runner) holdUntried(s step, statement pgwire.Statement) error {
	d, err := r.askDescription(statement)
	// Any other error of its class may be about a table that the transaction itself makes.
	if err != nil && (len(r.tx.held) == 0 || !strings.HasPrefix(asError(err).Code, "42") || asError(err).Code == pgwire.CodeSyntax) {
		return err
	}
	if first := pgwire.Words(statement.SQL, 1)[0]; d.columns != nil || first == "select" || first == "copy" {
		refusal := pgwire.Errorf(pgwire.CodeUnsupported, "the transaction's writes wait for its COMMIT, so this statement has no rows yet")
		refusal.Hint = "Read before the first write, or after the COMMIT. Or have the policy allow trials, with dry_run: {rollback: true}."
		return refusal
	}
	if len(r.tx.held) == 0 {
		notice := pgwire.Errorf("00000", "writes are held until COMMIT, which proposes them together; their counts of rows are not known")
		notice.Severity = "NOTICE"
		r.out.held = notice.Append(r.out.held, pgwire.NoticeResponse)
	}
	r.complete(s, "HELD")
	return nil
}

// commit ends the transaction. If anything writes, it proposes what is held and the last steps as one, and answers those steps.
func (r *runner) commit(last []step) error {
	statements, err := r.tx.held, error(nil)
	for _, s := range last {
		if s.execute != nil && err == nil && !localOf(s.execute.SQL).commits {
			var statement pgwire.Statement
			statement, err = r.asText(*s.execute)
			statements = append(statements, statement)
		}
	}
	if err == nil && len(statements) > 0 {
		r.endTrial()
		err = r.propose(statements, last)
	}
	if err == nil {
		r.tx.before = r.settings.afterTransaction()
	}
	r.reset()
	return err
}

func (r *runner) propose(statements []pgwire.Statement, last []step) error {
	const apartFromHTTP = 1 << 62
	request := pgwire.Request{Op: pgwire.Write, ID: apartFromHTTP + r.node.relay.lastID.Add(1)}
	request.Settings, request.Statements = r.tx.settings, statements
	takeBack := r.out.mark()
	answers := &lastAnswers{runner: r, answered: len(r.tx.held), steps: last}
	defer r.cancelIfClientLeaves()()
	endTurn, err := r.node.awaitTurn(request.Transaction)
	if err != nil {
		return err
	}
	defer endTurn()
	_, err = r.node.ask(request, receiver{func(kind byte, body []byte) { answers.take(kind, body) }, func() bool {
		answers = &lastAnswers{runner: r, answered: len(r.tx.held), steps: last}
		return takeBack()
	}})
	if err != nil {
		return err
	}
	answers.acknowledge()
	if len(answers.steps) > 0 {
		r.complete(answers.steps[0], "COMMIT")
	}
	return nil
}

// lastAnswers gives a transaction's results to the steps that have had none.
type lastAnswers struct {
	*runner
	answered int // how many statements come before those steps
	steps    []step
}

func (a *lastAnswers) take(kind byte, body []byte) {
	if a.answered > 0 {
		if pgwire.Completes(kind) {
			a.answered--
		}
		return
	}
	a.acknowledge()
	if len(a.steps) == 0 {
		return
	}
	if a.steps[0].wants(kind) {
		a.out.add(kind, body)
	}
	if pgwire.Completes(kind) {
		a.steps = a.steps[1:]
	}
}

// acknowledge answers the steps before the next statement.
func (a *lastAnswers) acknowledge() {
	for ; len(a.steps) > 0 && a.steps[0].execute == nil; a.steps = a.steps[1:] {
		a.out.add(a.steps[0].acknowledge, nil)
	}
}

// cancelIfClientLeaves keeps a task from being parked for an answer that nobody waits for.
func (r *runner) cancelIfClientLeaves() (stop func()) {
	const terminate = 'X'
	done := make(chan struct{})
	go func() {
		defer close(done)
		if next, err := r.unread.Peek(1); err == nil && next[0] == terminate || err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			r.node.abandon()
		}
	}()
	return func() {
		_ = r.client.SetReadDeadline(time.Now())
		<-done
		_ = r.client.SetReadDeadline(time.Time{})
	}
}
