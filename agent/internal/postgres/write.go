package postgres

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/hutch/hutch/internal/pgwire"
)

// BeginTrial opens a transaction for statements that nobody has approved. They wait only briefly for others' locks.
func (c *Conn) BeginTrial(settings []string) error {
	if c.settableSequence != "" {
		refusal := pgwire.Errorf(pgwire.CodeRefused, "the role can set the sequence %s, which no rollback undoes, so nothing is tried", c.settableSequence)
		refusal.Hint = "take dry_run out of the policy, or " + fittingRole
		return refusal
	}
	return c.begin(settings, "SET LOCAL lock_timeout = '2s'")
}

// EndTrial rolls back, and clears what a session keeps through that.
func (c *Conn) EndTrial() error {
	return asFatal(c.run("ROLLBACK", "DISCARD SEQUENCES", "SELECT pg_catalog.pg_advisory_unlock_all()"))
}

func (c *Conn) begin(settings []string, more ...string) error {
	c.addOwn("BEGIN")
	c.addOwn(settings...)
	c.addOwn(more...)
	return c.run(readAsUTF8)
}

// readAsUTF8 has the server read statements as the approver does.
const readAsUTF8 = "SET client_encoding = 'UTF8'"

// Describe is for a statement within the open transaction.
func (c *Conn) Describe(s pgwire.Statement, w io.Writer) (Outcome, error) {
	a, err := c.sync(c.addDescribe(s), allTo(w))
	if err != nil {
		return Outcome{}, err
	}
	return a.finish(w)
}

// Execute runs a statement within the open transaction, unless it would end that. After a failure, the transaction can only be rolled back.
// With settings, it runs under those, and is then undone.
func (c *Conn) Execute(s pgwire.Statement, settings []string, w io.Writer) (Outcome, error) {
	if len(settings) == 0 {
		return c.execute(s, w, w)
	}
	if err := c.run(append([]string{"SAVEPOINT hutch_aside"}, settings...)...); err != nil {
		return Outcome{}, asFatal(err)
	}
	outcome, err := c.execute(s, w, w)
	if err != nil {
		return outcome, err
	}
	return outcome, asFatal(c.run("ROLLBACK TO SAVEPOINT hutch_aside", "RELEASE SAVEPOINT hutch_aside"))
}

func (c *Conn) execute(s pgwire.Statement, rows, others io.Writer) (Outcome, error) {
	if ends, err := c.endsTransaction(s.SQL); ends || err != nil {
		return Failed(pgwire.Errorf(pgwire.CodeUnsupported, "a statement within a write cannot end its transaction")), err
	}
	a, err := c.sync(c.addClients(s, 0), func(kind byte) io.Writer {
		if pgwire.IsRow(kind) {
			return rows
		}
		return others
	})
	if err != nil {
		return Outcome{}, err
	}
	return a.finish(others)
}

// plainStart matches at the very start, with no room for a comment, so what it matches is no COMMIT.
var plainStart = regexp.MustCompile(`^\s*(?i:INSERT|UPDATE|DELETE|MERGE|SELECT|WITH)\s`)

// endsTransaction asks the server. In a transaction that has failed, it parses no statement but those that end one.
func (c *Conn) endsTransaction(sql string) (bool, error) {
	if plainStart.MatchString(sql) {
		return false, nil
	}
	err := c.run("SAVEPOINT hutch", "SELECT 'hutch fails on purpose here, to check the next statement'::pg_catalog.bool")
	if !errors.As(err, new(*pgwire.Error)) {
		return true, err
	}
	c.add(&pgproto3.Parse{Query: sql})
	a, err := c.sync(noPlace, nil)
	if err != nil {
		return true, err
	}
	return a.failure == nil, asFatal(c.run("ROLLBACK TO SAVEPOINT hutch", "RELEASE SAVEPOINT hutch"))
}

// Report is what a transaction's statements did.
type Report struct {
	Tags    []string      // of those that succeeded, such as UPDATE 3
	Failure *pgwire.Error // of the next one
	// RowsDiffer says that the failure is hutch's: a statement gave other rows than the client has seen.
	RowsDiffer bool
}

// Effect is the same for two runs that touch as many rows, or fail alike.
func (r Report) Effect() string {
	effect := strings.Join(r.Tags, "\n")
	if r.Failure != nil {
		effect += "\nfails with " + r.Failure.Code
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(effect)))
}

// MustRunAlone reports whether the transaction is one statement that the server runs only outside a transaction, such as VACUUM.
func (r Report) MustRunAlone(t pgwire.Transaction) bool {
	return len(t.Statements) == 1 && r.Failure != nil && r.Failure.Code == pgwire.CodeInTransaction
}

// Run is a transaction that is being run.
type Run struct {
	pgwire.Transaction
	IsTrial bool
	// ShowsCounts lets a count of rows differ from what the client was told, since a person will be asked about that.
	ShowsCounts bool
	Results     io.Writer
	// Audit is called before each statement, which is not sent if that fails.
	Audit func(pgwire.Statement) error
}

// Run runs a transaction's statements, and leaves it open.
func (c *Conn) Run(run Run) (report Report, err error) {
	if run.IsTrial {
		err = c.BeginTrial(run.Settings)
	} else {
		err = c.begin(run.Settings)
	}
	for i := 0; i < len(run.Statements) && err == nil; i++ {
		err = c.runOne(run, i, &report)
	}
	if err == nil {
		err = c.run("SET CONSTRAINTS ALL IMMEDIATE") // or else a trial would not show what fails at the commit
	}
	if errors.As(err, &report.Failure) {
		return report, nil
	}
	return report, err
}

func (c *Conn) runOne(run Run, i int, report *Report) error {
	s, rows, seen := run.Statements[i], run.Results, sha256.New()
	if err := run.Audit(s); err != nil {
		return err
	}
	if s.Seen != "" {
		rows = seen
	}
	outcome, err := c.execute(s, rows, run.Results)
	switch {
	case err != nil:
		return err
	case outcome.Failure != nil:
		return outcome.Failure
	case s.Seen != "" && s.Seen != fmt.Sprintf("%x", seen.Sum(nil)):
		report.RowsDiffer = true
		differ := pgwire.Errorf(pgwire.CodeRetry, "statement %d now returns other rows than the task was given, so nothing was committed", i+1)
		differ.Hint = "A generated id or time differs in each run. Use it within one statement (WITH ... RETURNING) or through currval(), " +
			"or run the statement outside a transaction."
		return differ
	case s.Told != "" && s.Told != outcome.Tag && !run.ShowsCounts:
		return pgwire.Errorf(pgwire.CodeRetry, "statement %d now gives %s, and the task was told %.80s, so nothing was committed", i+1, outcome.Tag, s.Told)
	}
	report.Tags = append(report.Tags, outcome.Tag)
	return nil
}

// Commit ends what Run has left open. A *pgwire.Error means that it was rolled back. After any other error, that is not known.
func (c *Conn) Commit() error { return c.run("COMMIT") }

// RunAlone runs a transaction's one statement outside any, after a Run that has failed with MustRunAlone. Its errors are as Commit's.
func (c *Conn) RunAlone(t pgwire.Transaction, w io.Writer) error {
	if err := c.rollback(); err != nil {
		return pgwire.Errorf(pgwire.CodeConnection, "nothing was done: %v", err)
	}
	c.addOwn(t.Settings...)
	if err := c.run(readAsUTF8); err != nil {
		return pgwire.Errorf(pgwire.CodeConnection, "nothing was done: %v", err)
	}
	a, err := c.sync(c.addClients(t.Statements[0], 0), allTo(w))
	if err != nil {
		return err
	}
	if a.failure != nil {
		return a.failure
	}
	_, err = w.Write(a.completion)
	return err
}
