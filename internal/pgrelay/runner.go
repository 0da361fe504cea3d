package pgrelay

import (
	"bufio"
	"errors"
	"net"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/hutch/hutch/internal/pgwire"
)

// runner carries out a session's steps.
type runner struct {
	client net.Conn
	unread *bufio.Reader // of client
	out    output
	node   *link

	prepared map[string]*pgwire.Statement
	settings settings
	tx       transaction
	skipping bool // a step has failed, so all are passed over until the client syncs
}

// run carries out steps. With syncs, they end a transaction that the client has not begun itself.
func (r *runner) run(steps []step, syncs bool) {
	for len(steps) > 0 && !r.skipping {
		done, err := r.runFirst(steps, syncs)
		r.fail(err)
		steps = steps[done:]
	}
	if !syncs {
		return
	}
	if !r.tx.isExplicit && !r.tx.hasFailed {
		r.fail(r.commit(nil))
	}
	if !r.tx.isExplicit {
		r.reset()
	}
	r.skipping = false
	r.ready()
}

func (r *runner) ready() {
	status := "I"
	if r.tx.hasFailed {
		status = "E"
	} else if r.tx.isExplicit {
		status = "T"
	}
	r.out.add(pgwire.ReadyForQuery, []byte(status))
}

func (r *runner) fail(err error) {
	if err == nil {
		return
	}
	failure := *asError(err)
	failure.Severity = "" // whatever became of the node's connection, the client's goes on
	r.out.held = failure.Append(r.out.held, pgwire.ErrorResponse)
	r.skipping, r.tx.hasFailed = true, true
}

func asError(err error) *pgwire.Error {
	if known, ok := errors.AsType[*pgwire.Error](err); ok {
		return known
	}
	return pgwire.Errorf(pgwire.CodeConnection, "%v", err)
}

// runFirst returns how many steps it has dealt with. That is more than one if the first writes, and its transaction ends within them.
func (r *runner) runFirst(steps []step, syncs bool) (done int, _ error) {
	first := steps[0]
	switch {
	case first.failure != nil:
		return 1, first.failure
	case first.describe != nil:
		return 1, r.describe(first)
	case first.execute == nil:
		r.out.add(first.acknowledge, nil)
		return 1, nil
	}
	local := localOf(first.execute.SQL)
	if r.tx.hasFailed && !local.endsFailure {
		return 1, &pgwire.Error{Code: "25P02", Message: "current transaction is aborted, commands ignored until end of transaction block"}
	}
	if local.run != nil {
		return 1, r.runLocal(first, local)
	}
	if len(r.tx.held) == 0 {
		if writes, err := r.read(first); !writes {
			return 1, err
		}
		r.tx.settings = r.settings.statements
	}
	if r.isReadOnly() {
		return 1, &pgwire.Error{Code: pgwire.CodeReadOnly, Message: "cannot write in a read-only transaction"}
	}
	if count := r.restOfTransaction(steps, syncs); count > 0 {
		return count, r.commit(steps[:count])
	}
	return 1, r.hold(first)
}

// read runs a statement as a read, unless the server finds that it writes.
func (r *runner) read(s step) (writes bool, _ error) {
	if notifies, err := outlastsARead(s.execute.SQL); notifies || err != nil {
		return notifies, err
	}
	to := r.toClient(s)
	request := r.request(pgwire.Read, *s.execute)
	request.MaxRows = s.maxRows
	status, err := r.node.ask(request, to)
	if status == pgwire.Writes && !to.restart() {
		return false, pgwire.Errorf(pgwire.CodeReadOnly, "the statement began to write after many rows, and nothing was done (make it return fewer)")
	}
	return status == pgwire.Writes, err
}

func (r *runner) request(op pgwire.Op, statements ...pgwire.Statement) pgwire.Request {
	return pgwire.Request{Op: op, Transaction: pgwire.Transaction{Settings: r.settings.statements, Statements: statements}}
}

// toClient passes on the results of a step.
func (r *runner) toClient(s step) receiver {
	return receiver{restart: r.out.mark(), take: func(kind byte, body []byte) {
		if s.wants(kind) {
			r.out.add(kind, body)
		}
	}}
}

func (s step) wants(kind byte) bool {
	return (kind != pgwire.RowDescription || s.wantsColumns) && (kind != pgwire.NoData || s.wantsNoData)
}

// description is what the server says of a statement before it is run.
type description struct {
	parameters pgproto3.ParameterDescription
	columns    *pgproto3.RowDescription // nil if it returns no rows
}

func (r *runner) askDescription(s pgwire.Statement) (d description, err error) {
	var undecodable error
	to := receiver{restart: ignoreAll.restart, take: func(kind byte, body []byte) {
		switch kind {
		case pgwire.ParameterDescription:
			undecodable = d.parameters.Decode(body)
		case pgwire.RowDescription:
			d.columns = &pgproto3.RowDescription{}
			undecodable = errors.Join(undecodable, d.columns.Decode(body))
		}
	}}
	err = r.aside(pgwire.Describe, pgwire.Statement{SQL: s.SQL, Types: s.Types}, nil, to)
	return d, errors.Join(err, undecodable)
}

func (r *runner) describe(s step) error {
	d, err := r.askDescription(*s.describe)
	if err != nil {
		return err
	}
	if !s.isPortal {
		s.describe.Types = d.parameters.ParameterOIDs // the client encodes its values for these
		r.out.send(&d.parameters)
	}
	if d.columns == nil {
		r.out.add(pgwire.NoData, nil)
		return nil
	}
	if formats := s.describe.ResultFormats; len(formats) > 0 {
		for i := range d.columns.Fields {
			d.columns.Fields[i].Format = formats[i%len(formats)]
		}
	}
	r.out.send(d.columns)
	return nil
}
