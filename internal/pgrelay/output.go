package pgrelay

import (
	"io"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/hutch/hutch/internal/pgwire"
)

// flushSize is how much is held back from a client, and so can still be taken back.
const flushSize = 32 << 10

// output is what a client is told.
type output struct {
	client    io.Writer
	onFailure func() // called once the client cannot be written to
	held      []byte
	flushed   int
	err       error
}

func (o *output) add(kind byte, body []byte) {
	o.held = pgwire.Append(o.held, kind, body)
	if len(o.held) > flushSize {
		o.flush()
	}
}

func (o *output) send(m pgproto3.BackendMessage) {
	if encoded, err := m.Encode(o.held); err == nil { // only a message of a gigabyte fails
		o.held = encoded
	}
}

func (o *output) complete(tag string) { o.add(pgwire.CommandComplete, []byte(tag+"\x00")) }

func (o *output) flush() {
	if o.err == nil && len(o.held) > 0 {
		_, o.err = o.client.Write(o.held)
		if o.err != nil {
			o.onFailure()
		}
	}
	o.flushed, o.held = o.flushed+len(o.held), o.held[:0]
	if cap(o.held) > 4*flushSize {
		o.held = nil
	}
}

// mark returns what takes back all that is added from now on, unless some of that has gone out.
func (o *output) mark() (takeBack func() bool) {
	at := o.flushed + len(o.held)
	return func() bool {
		if at < o.flushed {
			return false
		}
		o.held = o.held[:at-o.flushed]
		return true
	}
}
