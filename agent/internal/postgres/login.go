package postgres

import (
	"context"
	"crypto/md5" //nolint:gosec // for servers that ask for it
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/hutch/hutch/internal/pgwire"
)

const loginTimeout = 30 * time.Second

// Server says how to reach a database.
type Server struct {
	Dial func(context.Context) (net.Conn, error)
	TLS  *tls.Config
	// AllowPlain lets it do without TLS, where the server offers none or cannot be verified.
	AllowPlain     bool
	User, Database string
	Password       string
	Options        map[string]string // a client's own startup parameters
	Application    string            // how the server lists the connection
}

// The causes of a failed login that have a remedy.
var (
	ErrNoTLS         = errors.New("the server offers no TLS")
	ErrNoPassword    = errors.New("the server asks for a password")
	ErrWrongPassword = errors.New("the server does not accept the password")
)

// Login connects, and refuses a role that a read-only transaction does not hold back.
func Login(ctx context.Context, s Server) (*Conn, error) {
	ctx, done := context.WithTimeout(ctx, loginTimeout)
	defer done()
	c, err := s.login(ctx, true)
	if s.AllowPlain && errors.As(err, &tlsError{}) {
		return s.login(ctx, false)
	}
	return c, err
}

type tlsError struct{ error }

func (e tlsError) Unwrap() error { return e.error }

func (s Server) login(ctx context.Context, withTLS bool) (_ *Conn, err error) {
	socket, err := s.Dial(ctx)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { socket.Close() })()
	conn := socket
	if withTLS {
		conn, err = startTLS(ctx, socket, s.TLS)
	}
	c := &Conn{socket: socket, dial: s.Dial, to: conn, from: pgwire.NewReader(conn, bufferSize)}
	if err == nil {
		err = c.start(s, withTLS)
	}
	if err == nil {
		err = c.checkRole(s.User)
	}
	if err != nil {
		socket.Close()
		return nil, err
	}
	return c, nil
}

// startTLS reads the server's one byte unbuffered, so that nothing which was sent in clear passes for part of the session.
func startTLS(ctx context.Context, socket net.Conn, config *tls.Config) (net.Conn, error) {
	request, _ := (&pgproto3.SSLRequest{}).Encode(nil)
	if _, err := socket.Write(request); err != nil {
		return nil, err
	}
	var reply [1]byte
	if _, err := io.ReadFull(socket, reply[:]); err != nil {
		return nil, err
	}
	if reply[0] != 'S' {
		return nil, tlsError{ErrNoTLS}
	}
	conn := tls.Client(socket, config)
	if err := conn.HandshakeContext(ctx); err != nil {
		return nil, tlsError{err}
	}
	return conn, nil
}

var optionName = regexp.MustCompile(`^[A-Za-z][\w.]*$`)

// CheckOptions refuses the startup parameters that would change who logs in, or to what.
func CheckOptions(options map[string]string) error {
	for name, value := range options {
		isNodes := slices.Contains([]string{"user", "database", "replication"}, strings.ToLower(name))
		if isNodes || !optionName.MatchString(name) || strings.Contains(value, "\x00") {
			return fmt.Errorf("the startup parameter %.40q is not passed on (leave it out)", name)
		}
	}
	return nil
}

func (c *Conn) start(s Server, hasTLS bool) error {
	if err := CheckOptions(s.Options); err != nil {
		return err
	}
	parameters := map[string]string{}
	for name, value := range s.Options {
		parameters[strings.ToLower(name)] = value
	}
	parameters["user"], parameters["database"], parameters["client_encoding"], parameters["application_name"] = s.User, s.Database, "UTF8", s.Application
	c.add(&pgproto3.StartupMessage{ProtocolVersion: pgproto3.ProtocolVersion30, Parameters: parameters})
	auth := authenticator{Server: s, hasTLS: hasTLS}
	for err := c.flush(); ; {
		var kind byte
		var body []byte
		if err == nil {
			kind, _, err = c.from.Next()
		}
		if err == nil {
			body, err = c.from.Body(maxKept)
		}
		switch {
		case err != nil:
			return err
		case kind == pgwire.ErrorResponse:
			return loginFailure(pgwire.ParseError(body))
		case kind == pgwire.Authentication:
			err = c.answer(auth.answer(body))
		case !auth.isDone && kind != pgwire.NoticeResponse:
			return errors.New("the server skipped the login")
		case kind == pgwire.BackendKeyData:
			var key pgproto3.BackendKeyData
			err = key.Decode(body)
			c.cancel = pgproto3.CancelRequest(key)
		case kind == pgwire.ParameterStatus && len(c.Parameters) < maxKept:
			c.Parameters = pgwire.Append(c.Parameters, kind, body)
		case kind == pgwire.ReadyForQuery:
			return nil
		}
	}
}

func (c *Conn) answer(m pgproto3.FrontendMessage, err error) error {
	if m == nil || err != nil {
		return err
	}
	c.add(m)
	return c.flush()
}

func loginFailure(e *pgwire.Error) error {
	const invalidPassword = "28P01"
	if e.Code == invalidPassword {
		return ErrWrongPassword
	}
	return e
}

// authenticator answers a server's requests for the password.
type authenticator struct {
	Server
	hasTLS, isDone bool
	scram          *scram
}

func (a *authenticator) answer(request []byte) (pgproto3.FrontendMessage, error) {
	if len(request) < 4 {
		return nil, errors.New("the server's request to log in is cut off")
	}
	switch method, data := binary.BigEndian.Uint32(request), request[4:]; {
	case method == pgproto3.AuthTypeOk && (a.scram == nil || a.scram.isVerified):
		a.isDone = true
		return nil, nil
	case a.Password == "":
		return nil, ErrNoPassword
	case method == pgproto3.AuthTypeSASL && slices.Contains(strings.Split(string(data), "\x00"), scramMechanism):
		a.scram = newSCRAM(a.Password)
		return &pgproto3.SASLInitialResponse{AuthMechanism: scramMechanism, Data: a.scram.first()}, nil
	case method == pgproto3.AuthTypeSASLContinue && a.scram != nil:
		proof, err := a.scram.prove(string(data))
		return &pgproto3.SASLResponse{Data: proof}, err
	case method == pgproto3.AuthTypeSASLFinal && a.scram != nil:
		return nil, a.scram.verify(string(data))
	case method == pgproto3.AuthTypeCleartextPassword && a.hasTLS && a.scram == nil: // as under LDAP, or with a cloud's token
		return &pgproto3.PasswordMessage{Password: a.Password}, nil
	case method == pgproto3.AuthTypeMD5Password && a.hasTLS && a.scram == nil:
		stored := fmt.Sprintf("%x", md5.Sum([]byte(a.Password+a.User)))                                                 //nolint:gosec // as above
		return &pgproto3.PasswordMessage{Password: fmt.Sprintf("md5%x", md5.Sum(append([]byte(stored), data...)))}, nil //nolint:gosec // as above
	}
	return nil, errors.New("the server asks for a login that hutch does not make (use scram-sha-256 in pg_hba.conf)")
}
