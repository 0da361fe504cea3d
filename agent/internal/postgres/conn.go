// Package postgres runs a task's statements on a PostgreSQL server. The server decides which of them only read.
package postgres

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/hutch/hutch/internal/pgwire"
)

const (
	bufferSize = 16 << 10
	// maxKept bounds a message that is looked into, and not passed on.
	maxKept = 64 << 10
)

// Conn is a connection that has logged in. It is for one goroutine, apart from Close. After any error but a *pgwire.Error, close it.
type Conn struct {
	// Parameters are the server's ParameterStatus messages.
	Parameters []byte

	socket net.Conn // under any TLS
	dial   func(context.Context) (net.Conn, error)
	cancel pgproto3.CancelRequest
	busy   atomic.Bool

	settableSequence string // one that the role can set, or ""

	to     io.Writer
	from   *pgwire.Reader
	queued []byte
	count  int // of the statements in queued
	err    error
}

// Close also stops a statement that is running, which the server would otherwise finish.
func (c *Conn) Close() {
	wasBusy := c.busy.Swap(false)
	c.socket.Close()
	if !wasBusy {
		return
	}
	ctx, done := context.WithTimeout(context.Background(), 5*time.Second)
	defer done()
	if conn, err := c.dial(ctx); err == nil {
		request, _ := c.cancel.Encode(nil)
		_, _ = conn.Write(request) // at worst the statement runs on, and is rolled back
		conn.Close()
	}
}

func (c *Conn) add(messages ...pgproto3.FrontendMessage) {
	for _, m := range messages {
		if c.err == nil {
			c.queued, c.err = m.Encode(c.queued)
		}
	}
}

// addOwn queues statements whose results are not the client's. None is prepared under a name, since a client could replace that one.
func (c *Conn) addOwn(statements ...string) {
	for _, sql := range statements {
		c.add(&pgproto3.Parse{Query: sql}, &pgproto3.Bind{}, &pgproto3.Execute{})
		c.count++
	}
}

// addClients queues a client's statement, and returns its place. The extended protocol takes no text that holds two.
func (c *Conn) addClients(s pgwire.Statement, maxRows uint32) (place int) {
	bind := &pgproto3.Bind{ResultFormatCodes: s.ResultFormats}
	for _, p := range s.Params {
		value, format := p.Binary, int16(pgproto3.BinaryFormat)
		if p.Text != nil {
			value, format = append([]byte{}, *p.Text...), pgproto3.TextFormat
		}
		bind.Parameters, bind.ParameterFormatCodes = append(bind.Parameters, value), append(bind.ParameterFormatCodes, format)
	}
	c.add(&pgproto3.Parse{Query: s.SQL, ParameterOIDs: s.Types}, bind, &pgproto3.Describe{ObjectType: 'P'}, &pgproto3.Execute{MaxRows: maxRows})
	c.count++
	return c.count - 1
}

func (c *Conn) flush() error {
	if c.err == nil {
		_, c.err = c.to.Write(c.queued)
	}
	c.queued, c.count = c.queued[:0], 0
	if cap(c.queued) > bufferSize {
		c.queued = nil
	}
	return c.err
}

// answer is what the server made of the statements that were queued.
type answer struct {
	failure       *pgwire.Error
	completion    []byte   // the message that ended the client's statement
	tag           string   // the text of that, such as UPDATE 3
	row           [][]byte // the last of the own statements' rows
	parameters    []byte   // ParameterStatus messages
	inTransaction bool
}

// results takes the messages of a client's statement.
type results func(kind byte) io.Writer

const noPlace = -1

// sync sends what is queued. It gives to the messages of the statement at a place, all but the last.
func (c *Conn) sync(place int, to results) (a answer, err error) {
	c.add(&pgproto3.Sync{})
	c.busy.Store(true)
	err = c.flush()
	for at := 0; err == nil; {
		var kind byte
		if kind, _, err = c.from.Next(); err != nil {
			break
		}
		switch kind {
		case pgwire.ReadyForQuery:
			status, err := c.from.Body(1)
			a.inTransaction = string(status) != "I"
			c.busy.Store(false)
			return a, err
		case pgwire.CopyInResponse:
			c.add(&pgproto3.CopyFail{Message: "hutch passes on no COPY FROM STDIN"}, &pgproto3.Sync{})
			err = c.flush()
		default:
			err = c.take(kind, &a, at == place, to)
		}
		if pgwire.Completes(kind) {
			at++
		}
	}
	if a.failure != nil { // such as why the server has ended the connection
		err = errors.New(a.failure.Error())
	}
	return a, err
}

// passedOn are the kinds of message that make up a statement's results.
const passedOn = string(pgwire.RowDescription) + string(pgwire.NoData) + string(pgwire.ParameterDescription) + string(pgwire.DataRow) +
	string(pgwire.CopyOutResponse) + string(pgwire.CopyData) + string(pgwire.CopyDone) + string(pgwire.NoticeResponse)

func (c *Conn) take(kind byte, a *answer, isClients bool, to results) error {
	if isClients && strings.IndexByte(passedOn, kind) >= 0 {
		return c.from.CopyTo(to(kind))
	}
	if kind == pgwire.ParseComplete || kind == pgwire.BindComplete || pgwire.Completes(kind) && !isClients {
		return nil
	}
	body, err := c.from.Body(maxKept)
	switch {
	case err != nil:
	case kind == pgwire.ErrorResponse && a.failure == nil:
		a.failure = pgwire.ParseError(body)
	case kind == pgwire.ParameterStatus && len(a.parameters) < maxKept:
		a.parameters = pgwire.Append(a.parameters, kind, body)
	case kind == pgwire.DataRow:
		var row pgproto3.DataRow
		err = row.Decode(body)
		a.row = row.Values
	case pgwire.Completes(kind):
		a.completion, a.tag = pgwire.Append(nil, kind, body), strings.TrimSuffix(string(body), "\x00")
	}
	return err
}

// run runs own statements, and returns the failure of any as its error.
func (c *Conn) run(statements ...string) error {
	c.addOwn(statements...)
	a, err := c.sync(noPlace, nil)
	if err == nil && a.failure != nil {
		return a.failure
	}
	return err
}

func (c *Conn) rollback() error { return asFatal(c.run("ROLLBACK")) }

// asFatal is for the failure of a statement without which the connection's state is unknown.
func asFatal(err error) error {
	if failure, ok := errors.AsType[*pgwire.Error](err); ok {
		return errors.New(failure.Error())
	}
	return err
}
