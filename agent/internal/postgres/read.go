package postgres

import (
	"io"
	"slices"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/hutch/hutch/internal/pgwire"
)

// Outcome is how a statement ended.
type Outcome struct {
	Status  pgwire.Status
	Failure *pgwire.Error // with pgwire.Failed
	Tag     string
}

// Read runs a request's statement alone, in a read-only transaction that is then rolled back. It writes the statement's results to w.
//
// The statement can end that transaction or make it writable, but it is the only one of the client's in there,
// so nothing follows that could use this. The server refuses either from within a statement, or the rollback undoes it.
func (c *Conn) Read(r pgwire.Request, w io.Writer) (Outcome, error) {
	s := r.Statements[0]
	if slices.Equal(pgwire.Words(s.SQL, 1), []string{"prepare"}) { // either kind would outlast the rollback
		return Failed(pgwire.Errorf(pgwire.CodeUnsupported, "PREPARE needs a session of its own (use your driver's prepared statements)")), nil
	}
	c.addOwn("BEGIN READ ONLY")
	if len(r.Settings) > 0 {
		c.addOwn(r.Settings...)
		c.addOwn("SET TRANSACTION READ ONLY") // whatever those have set
	}
	var place int
	switch r.Op {
	case pgwire.Describe:
		place = c.addDescribe(s)
	case pgwire.Set: // the server reports parameters as they are at the sync, so the rollback must wait
		place = c.addClients(s, 0)
	default:
		place = c.addClients(s, r.MaxRows)
		// A few changes are allowed in a read-only transaction. They take an id, and must not seem done when they are rolled back.
		c.addOwn("SELECT pg_catalog.txid_current_if_assigned()", "ROLLBACK")
	}
	a, err := c.sync(place, allTo(w))
	if err == nil && a.inTransaction {
		err = c.rollback()
	}
	switch {
	case err != nil:
		return Outcome{}, err
	case r.Op == pgwire.Read && a.writes():
		return Outcome{Status: pgwire.Writes}, nil
	case r.Op == pgwire.Set:
		a.completion = append(a.parameters, a.completion...)
	}
	return a.finish(w)
}

func (c *Conn) addDescribe(s pgwire.Statement) (place int) {
	c.add(&pgproto3.Parse{Query: s.SQL, ParameterOIDs: s.Types}, &pgproto3.Describe{ObjectType: 'S'})
	return c.count
}

func allTo(w io.Writer) results { return func(byte) io.Writer { return w } }

func (a answer) writes() bool {
	if a.failure != nil {
		return a.failure.Code == pgwire.CodeReadOnly || a.failure.Code == pgwire.CodeInTransaction
	}
	return len(a.row) != 1 || a.row[0] != nil || a.tag == "NOTIFY" || a.tag == "LOCK TABLE"
}

func (a answer) finish(w io.Writer) (Outcome, error) {
	if a.failure != nil {
		return Failed(a.failure), nil //nolint:nilerr // the connection is sound
	}
	_, err := w.Write(a.completion)
	return Outcome{Status: pgwire.Done, Tag: a.tag}, err
}

// Failed is the outcome of a statement that was refused, by the server or by hutch.
func Failed(why *pgwire.Error) Outcome { return Outcome{Status: pgwire.Failed, Failure: why} }
