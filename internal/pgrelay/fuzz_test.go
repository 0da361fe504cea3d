package pgrelay

import (
	"bytes"
	"io"
	"net"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/hutch/hutch/internal/pgwire"
)

// fakeNode takes a statement with UPDATE in it for a write, and checks each request as the node does.
type fakeNode struct {
	t *testing.T
	bytes.Buffer
}

func (n *fakeNode) end(status pgwire.Status) {
	n.Buffer.Write(pgwire.Append(nil, pgwire.ReadyForQuery, []byte{byte(status)}))
}

func (n *fakeNode) Write(p []byte) (int, error) {
	r, err := pgwire.ParseRequest(p[5:])
	switch {
	case err != nil && r.Op == pgwire.Write && len(r.Settings) <= 100:
		n.t.Errorf("%s: %v", p[5:], err)
		fallthrough
	case err != nil:
		return 0, err
	case r.Op == pgwire.Read && bytes.Contains(p, []byte("UPDATE")):
		n.end(pgwire.Writes)
	case r.Op == pgwire.Try && len(p)%2 == 0:
		n.end(pgwire.NoTrials)
	default:
		for range r.Statements {
			n.Buffer.Write(pgwire.Append(nil, pgwire.CommandComplete, []byte("DONE\x00")))
		}
		n.end(pgwire.Done)
	}
	return len(p), nil
}

func (n *fakeNode) Close() error { return nil }

// script is a client that has sent all that it will.
type script struct {
	net.Conn
	sent     io.Reader
	received bytes.Buffer
}

func (s *script) Read(p []byte) (int, error)      { return s.sent.Read(p) }
func (s *script) Write(p []byte) (int, error)     { return s.received.Write(p) }
func (s *script) Close() error                    { return nil }
func (s *script) SetReadDeadline(time.Time) error { return nil }

func encode(messages ...pgproto3.FrontendMessage) (encoded []byte) {
	for _, m := range messages {
		encoded, _ = m.Encode(encoded)
	}
	return encoded
}

func FuzzAClient(f *testing.F) {
	f.Add(encode(&pgproto3.Query{String: "BEGIN; SET LOCAL a TO 1; UPDATE t; SAVEPOINT s; RESET ALL; ROLLBACK TO s; RELEASE s"},
		&pgproto3.Query{String: "END AND CHAIN"}))
	f.Add(encode(&pgproto3.Parse{Name: "a", Query: "UPDATE $1"}, &pgproto3.Describe{ObjectType: 'S', Name: "a"},
		&pgproto3.Bind{PreparedStatement: "a", Parameters: [][]byte{{1}}, ParameterFormatCodes: []int16{1}}, &pgproto3.Describe{ObjectType: 'P'},
		&pgproto3.Execute{}, &pgproto3.Flush{}, &pgproto3.Close{ObjectType: 'S', Name: "a"}, &pgproto3.Sync{},
		&pgproto3.Query{String: `DEALLOCATE "a"; DISCARD ALL`}))
	login := encode(&pgproto3.StartupMessage{ProtocolVersion: pgproto3.ProtocolVersion30, Parameters: map[string]string{"user": "a"}})
	f.Fuzz(func(t *testing.T, sent []byte) {
		relay := &Relay{Restored: io.ErrClosedPipe, Open: func(pgwire.Login) (io.ReadWriteCloser, error) {
			n := &fakeNode{t: t}
			n.Buffer.Write(pgwire.Append(nil, pgwire.ParameterStatus, []byte("client_encoding\x00UTF8\x00")))
			n.end(pgwire.Done)
			return n, nil
		}}
		client := &script{sent: io.MultiReader(bytes.NewReader(login), bytes.NewReader(sent))}
		relay.Serve(client, "db.test", 5432)
		for answers := pgproto3.NewFrontend(&client.received, nil); client.received.Len()+answers.ReadBufferLen() > 0; {
			if _, err := answers.Receive(); err != nil {
				t.Fatalf("the client cannot read its answers: %v", err)
			}
		}
	})
}
