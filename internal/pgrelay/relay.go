// Package pgrelay is the PostgreSQL server that a task's clients see. It keeps each client's session, and asks the node for each statement.
// It runs in the guest, so nothing that it does is trusted: a task that replaces it gains nothing.
package pgrelay

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"encoding/binary"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/hutch/hutch/internal/pgwire"
)

// Relay serves the clients of one VM. Set the exported fields before using it.
type Relay struct {
	// Open starts a stream to the node.
	Open func(pgwire.Login) (io.ReadWriteCloser, error)
	// Restored is the error of a stream that a restore of the VM has cut off.
	Restored error
	TLS      *tls.Config // nil offers none

	lastID      atomic.Uint64
	lastSession atomic.Uint32
	sessions    sync.Map // by the number that a client knows as its server's process: *session
	writes      sync.Map // by the hash of each write that is under way: a channel that is closed at its end
}

// StartSize is how much of a connection Recognises needs.
const StartSize = 8

// Recognises reports whether a connection starts as a PostgreSQL client's does.
func Recognises(start []byte) bool {
	const version3, special, largest = 3, 1234, 10_000
	if len(start) < StartSize {
		return false
	}
	length, major := binary.BigEndian.Uint32(start), binary.BigEndian.Uint16(start[4:])
	return length >= StartSize && length <= largest && (major == version3 || major == special)
}

// Serve answers a client that has connected to a host and port, until it leaves.
func (r *Relay) Serve(conn net.Conn, host string, port int) {
	defer conn.Close()
	s, startup := r.greet(conn)
	if s == nil {
		return
	}
	s.node = &link{relay: r, login: loginOf(startup, host, port), woken: make(chan struct{}, 1)}
	s.out.onFailure = s.node.abandon
	defer s.node.close()
	key := pgproto3.BackendKeyData{ProcessID: r.lastSession.Add(1), SecretKey: s.secret}
	r.sessions.Store(key.ProcessID, s)
	defer r.sessions.Delete(key.ProcessID)
	if s.start(startup, &key) {
		s.serve()
	}
}

// greet answers what a client may ask before it logs in. It returns nil for one that does not log in.
func (r *Relay) greet(conn net.Conn) (*session, *pgproto3.StartupMessage) {
	const mostQuestions = 3
	for range mostQuestions {
		buffered := bufio.NewReader(conn)
		in := pgproto3.NewBackend(buffered, io.Discard)
		in.SetMaxBodyLen(pgwire.MaxRequest)
		first, err := in.ReceiveStartupMessage()
		if err != nil {
			break
		}
		switch m := first.(type) {
		case *pgproto3.StartupMessage:
			return newSession(conn, buffered, in, []byte(rand.Text()[:4])), m
		case *pgproto3.CancelRequest:
			if found, ok := r.sessions.Load(m.ProcessID); ok && bytes.Equal(found.(*session).secret, m.SecretKey) {
				found.(*session).node.cancel()
			}
			return nil, nil
		}
		if _, asksForTLS := first.(*pgproto3.SSLRequest); asksForTLS && r.TLS != nil {
			_, _ = conn.Write([]byte("S")) // the next read reports a failure
			conn = tls.Server(conn, r.TLS)
		} else {
			_, _ = conn.Write([]byte("N"))
		}
	}
	return nil, nil
}

const protocolOption = "_pq_."

func loginOf(startup *pgproto3.StartupMessage, host string, port int) pgwire.Login {
	l := pgwire.Login{Host: host, Port: port, User: startup.Parameters["user"], Database: startup.Parameters["database"], Options: map[string]string{}}
	if l.Database == "" {
		l.Database = l.User
	}
	for name, value := range startup.Parameters {
		isNodes := name == "user" || name == "database" || name == "application_name" || name == "client_encoding"
		if !isNodes && !strings.HasPrefix(name, protocolOption) {
			l.Options[name] = value
		}
	}
	return l
}
