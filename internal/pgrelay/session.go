package pgrelay

import (
	"bufio"
	"bytes"
	"errors"
	"net"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/hutch/hutch/internal/pgwire"
)

// session reads one client's messages, and turns them into steps.
type session struct {
	*runner
	in     *pgproto3.Backend
	secret []byte // that cancels its statement

	portals map[string]*step
	steps   []step // read, and not yet run
}

// step is one thing that a client has asked for. It has one of its first four fields.
type step struct {
	acknowledge byte // a kind of message with no body
	failure     *pgwire.Error
	describe    *pgwire.Statement
	execute     *pgwire.Statement

	// The columns, or NoData, are sent only where the client has asked for them.
	wantsColumns, wantsNoData bool
	isPortal                  bool // describe is of one
	maxRows                   uint32
}

func newSession(conn net.Conn, buffered *bufio.Reader, in *pgproto3.Backend, secret []byte) *session {
	r := &runner{client: conn, unread: buffered, out: output{client: conn}, prepared: map[string]*pgwire.Statement{}}
	return &session{runner: r, in: in, secret: secret, portals: map[string]*step{}}
}

// start reports whether the node has logged in.
func (s *session) start(startup *pgproto3.StartupMessage, key *pgproto3.BackendKeyData) bool {
	defer s.out.flush()
	older := &pgproto3.NegotiateProtocolVersion{NewestMinorProtocol: pgproto3.ProtocolVersion30}
	for name := range startup.Parameters {
		if strings.HasPrefix(name, protocolOption) {
			older.UnrecognizedOptions = append(older.UnrecognizedOptions, name)
		}
	}
	if startup.ProtocolVersion != pgproto3.ProtocolVersion30 || older.UnrecognizedOptions != nil {
		s.out.send(older)
	}
	s.out.send(&pgproto3.AuthenticationOk{})
	if _, err := s.node.ask(pgwire.Request{}, ignoreAll); err != nil {
		s.end(err)
		return false
	}
	s.adopt(settings{parameters: s.node.parameters})
	s.tx = transaction{before: s.settings}
	s.out.send(key)
	s.ready()
	return true
}

func (s *session) end(why error) {
	fatal := *asError(why)
	fatal.Severity = "FATAL"
	s.out.held = fatal.Append(s.out.held, pgwire.ErrorResponse)
	s.out.flush()
}

// serve runs steps only when the client waits for them. So it sees all of a transaction that is sent at once, and can answer that truly.
func (s *session) serve() {
	const mostSteps = 30_000
	for s.out.err == nil {
		m, err := s.in.Receive()
		if errors.As(err, new(*pgproto3.ExceededMaxBodyLenErr)) {
			s.end(errTooLarge)
		}
		if _, leaves := m.(*pgproto3.Terminate); leaves || err != nil {
			return
		}
		waits, syncs := s.read(m)
		if waits || len(s.steps) >= mostSteps {
			s.run(s.steps, syncs)
			clear(s.steps)
			s.steps = s.steps[:0]
			s.out.flush()
		}
		if syncs && !s.tx.isExplicit {
			clear(s.portals)
		}
	}
}

// read reports whether the client now waits for an answer, and whether that ends with ReadyForQuery.
func (s *session) read(m pgproto3.FrontendMessage) (waits, syncs bool) {
	switch m := m.(type) {
	case *pgproto3.Query:
		statements := pgwire.Split(m.String)
		if len(statements) == 0 {
			statements = []string{""}
		}
		for _, sql := range statements {
			s.add(step{execute: &pgwire.Statement{SQL: sql}, wantsColumns: true})
		}
		return true, true
	case *pgproto3.Sync:
		return true, true
	case *pgproto3.Flush:
		return true, false
	case *pgproto3.Parse:
		s.add(s.parse(m))
	case *pgproto3.Bind:
		s.add(s.bind(m))
	case *pgproto3.Describe:
		s.add(s.describeStep(m))
	case *pgproto3.Execute:
		s.add(s.executeStep(m))
	case *pgproto3.Close:
		if m.ObjectType == 'S' {
			delete(s.prepared, m.Name)
		} else {
			delete(s.portals, m.Name)
		}
		s.add(step{acknowledge: pgwire.CloseComplete})
	case *pgproto3.FunctionCall:
		s.add(failing(pgwire.CodeUnsupported, "a function cannot be called by its number (call it in a SELECT)"))
		return true, true
	}
	return false, false // as the server does with the rest of a COPY that it has refused
}

func failing(code, format string, args ...any) step {
	return step{failure: pgwire.Errorf(code, format, args...)}
}

const (
	codeNotUTF8     = "22021"
	codeNoStatement = "26000"
	codeNoPortal    = "34000"
)

func (s *session) add(next step) {
	for _, statement := range []*pgwire.Statement{next.describe, next.execute} {
		if statement != nil && !utf8.ValidString(statement.SQL) {
			next = failing(codeNotUTF8, "the statement is not UTF-8")
		}
	}
	if next.execute != nil {
		s.deallocate(next.execute.SQL)
	}
	s.steps = append(s.steps, next)
}

func (s *session) parse(m *pgproto3.Parse) step {
	if len(pgwire.Split(m.Query)) > 1 {
		return failing(pgwire.CodeSyntax, "a prepared statement cannot have more than one command")
	}
	s.prepared[m.Name] = &pgwire.Statement{SQL: m.Query, Types: slices.Clone(m.ParameterOIDs)}
	return step{acknowledge: pgwire.ParseComplete}
}

func (s *session) bind(m *pgproto3.Bind) step {
	prepared := s.prepared[m.PreparedStatement]
	if prepared == nil {
		return failing(codeNoStatement, "prepared statement %q does not exist", m.PreparedStatement)
	}
	formats := m.ParameterFormatCodes
	if len(formats) > 1 && len(formats) != len(m.Parameters) {
		return failing(pgwire.CodeProtocol, "there are %d formats for %d parameters", len(formats), len(m.Parameters))
	}
	bound := &pgwire.Statement{SQL: prepared.SQL, Types: prepared.Types, ResultFormats: slices.Clone(m.ResultFormatCodes)}
	for i, value := range m.Parameters {
		var p pgwire.Param
		switch {
		case value == nil:
		case len(formats) > 0 && formats[i%len(formats)] == pgproto3.BinaryFormat:
			p.Binary = bytes.Clone(value)
		case !utf8.Valid(value):
			return failing(codeNotUTF8, "parameter %d is not UTF-8", i+1)
		default:
			p.Text = new(string(value))
		}
		bound.Params = append(bound.Params, p)
	}
	s.portals[m.DestinationPortal] = &step{execute: bound}
	return step{acknowledge: pgwire.BindComplete}
}

func (s *session) describeStep(m *pgproto3.Describe) step {
	switch portal := s.portals[m.Name]; {
	case m.ObjectType == 'S' && s.prepared[m.Name] != nil:
		return step{describe: s.prepared[m.Name]}
	case m.ObjectType == 'S':
		return failing(codeNoStatement, "prepared statement %q does not exist", m.Name)
	case portal != nil:
		return step{describe: portal.execute, isPortal: true}
	}
	return failing(codeNoPortal, "portal %q does not exist", m.Name)
}

func (s *session) executeStep(m *pgproto3.Execute) step {
	portal := s.portals[m.Portal]
	if portal == nil {
		return failing(codeNoPortal, "portal %q does not exist, or has been run (fetch all of its rows at once)", m.Portal)
	}
	delete(s.portals, m.Portal)
	next := step{execute: portal.execute, maxRows: m.MaxRows}
	if last := len(s.steps) - 1; last >= 0 && s.steps[last].describe == portal.execute { // running it describes it too
		s.steps, next.wantsColumns, next.wantsNoData = s.steps[:last], true, true
	}
	return next
}

// deallocate acts when a statement is read, as Parse does, so that the two keep their order.
func (s *session) deallocate(sql string) {
	switch words := pgwire.Words(sql, 3); {
	case slices.Equal(words, []string{"discard", "all"}), len(words) > 1 && words[0] == "deallocate" && words[len(words)-1] == "all":
		clear(s.prepared)
	case len(words) > 1 && words[0] == "deallocate":
		delete(s.prepared, unquote(words[len(words)-1]))
	}
}

func unquote(name string) string {
	if len(name) < 2 || name[0] != '"' {
		return name
	}
	return strings.ReplaceAll(name[1:len(name)-1], `""`, `"`)
}
