package pgrelay

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"sync"

	"github.com/hutch/hutch/internal/pgwire"
)

// link is a session's way to the node. It opens a new stream whenever it lacks one, as after a restore.
type link struct {
	relay      *Relay
	login      pgwire.Login
	answers    *pgwire.Reader
	parameters map[string]string // the server's, as of the login
	woken      chan struct{}     // by a cancel

	mu        sync.Mutex // for cancel, which another connection calls
	stream    io.ReadWriteCloser
	busy      bool
	cancelled bool
	abandoned bool // its client has left
}

// receiver takes an answer's messages.
type receiver struct {
	take func(kind byte, body []byte)
	// restart forgets what take was given. It returns false if that is too late.
	restart func() bool
}

var ignoreAll = receiver{func(byte, []byte) {}, func() bool { return true }}

// ask returns a *pgwire.Error for pgwire.Failed, and for any other failure. It asks again where a restore has cut the answer off.
func (l *link) ask(r pgwire.Request, to receiver) (pgwire.Status, error) {
	l.setBusy(true)
	defer l.setBusy(false)
	for {
		status, err := l.askOnce(r, to)
		if err == nil || errors.As(err, new(*pgwire.Error)) {
			return status, err
		}
		l.close()
		cancelled := l.setBusy(true)
		if cancelled || !errors.Is(err, l.relay.Restored) || !to.restart() {
			return pgwire.Failed, interrupted(r.Op, cancelled, err)
		}
		r.Again = r.Op == pgwire.Write
	}
}

var errCancelled = pgwire.Errorf("57014", "the statement was cancelled")

// awaitTurn waits while another client's identical write is under way. The node would take this one for a retry, and do only one of them.
func (l *link) awaitTurn(t pgwire.Transaction) (end func(), _ error) {
	encoded, _ := json.Marshal([]any{l.login, t}) // they have only strings and numbers
	key, ended := sha256.Sum256(encoded), make(chan struct{})
	defer l.setBusy(false)
	for !l.setBusy(true) {
		other, isTaken := l.relay.writes.LoadOrStore(key, ended)
		if !isTaken {
			return func() {
				l.relay.writes.Delete(key)
				close(ended)
			}, nil
		}
		select {
		case <-other.(chan struct{}):
		case <-l.woken:
		}
	}
	return nil, errCancelled
}

func interrupted(op pgwire.Op, cancelled bool, err error) *pgwire.Error {
	switch {
	case op == pgwire.Write && cancelled:
		return pgwire.Errorf(pgwire.CodeOutcomeUnknown, "the wait was cancelled, but the write may have been proposed, and can then still be approved")
	case op == pgwire.Write:
		return pgwire.Errorf(pgwire.CodeOutcomeUnknown, "the answer was cut off, and the write may have been done: %v", err)
	case cancelled:
		return errCancelled
	}
	return pgwire.Errorf(pgwire.CodeConnection, "the answer was cut off: %v", err)
}

func (l *link) askOnce(r pgwire.Request, to receiver) (pgwire.Status, error) {
	encoded, _ := json.Marshal(r) // it has only strings and numbers
	if len(encoded) > pgwire.MaxRequest {
		return pgwire.Failed, errTooLarge
	}
	if l.answers == nil {
		err := l.open()
		if r.Again && errors.As(err, new(*pgwire.Error)) { // a failed login says nothing of what became of the write
			err = interrupted(r.Op, false, err)
		}
		if err != nil {
			return pgwire.Failed, err
		}
	}
	if r.Op == "" { // only the login was wanted
		return pgwire.Done, nil
	}
	if _, err := l.stream.Write(pgwire.Append(nil, pgwire.RequestKind, encoded)); err != nil {
		return pgwire.Failed, err
	}
	return l.receive(to.take)
}

var errTooLarge = pgwire.Errorf(pgwire.CodeLimit,
	"a statement or a transaction can have %d MiB, with its parameters (send it in smaller parts)", pgwire.MaxRequest>>20)

func (l *link) open() error {
	l.close()
	stream, err := l.relay.Open(l.login)
	if err != nil {
		return err
	}
	l.mu.Lock()
	l.stream = stream
	if l.abandoned {
		stream.Close()
	}
	l.mu.Unlock()
	l.answers, l.parameters = pgwire.NewReader(stream, 16<<10), map[string]string{}
	if _, err = l.receive(func(kind byte, body []byte) { noteParameter(l.parameters, kind, body) }); err != nil {
		l.close()
	}
	return err
}

func noteParameter(into map[string]string, kind byte, body []byte) {
	if name, value, ok := strings.Cut(string(body), "\x00"); ok && kind == pgwire.ParameterStatus {
		into[name] = strings.TrimSuffix(value, "\x00")
	}
}

func (l *link) receive(take func(kind byte, body []byte)) (pgwire.Status, error) {
	var failure error
	for {
		kind, size, err := l.answers.Next()
		if err != nil {
			return pgwire.Failed, err
		}
		body, err := l.answers.Body(size)
		switch {
		case err != nil:
			return pgwire.Failed, err
		case kind == pgwire.ReadyForQuery && size == 1:
			return pgwire.Status(body[0]), failure
		case kind == pgwire.ErrorResponse:
			failure = pgwire.ParseError(body)
		default:
			take(kind, body)
		}
	}
}

// setBusy reports whether a cancel has come since it was last called.
func (l *link) setBusy(busy bool) (cancelled bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	cancelled, l.busy, l.cancelled = l.cancelled, busy, false
	if cancelled {
		l.answers = nil
	}
	return cancelled
}

// cancel ends the request that is under way. The node then stops the statement.
func (l *link) cancel() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.busy {
		l.interrupt()
	}
}

// abandon is cancel for this request and any that is about to begin.
func (l *link) abandon() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.abandoned = true
	l.interrupt()
}

// interrupt is called with mu held.
func (l *link) interrupt() {
	l.cancelled = true
	if l.stream != nil {
		l.stream.Close()
	}
	select {
	case l.woken <- struct{}{}:
	default:
	}
}

func (l *link) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stream != nil {
		l.stream.Close()
	}
	l.stream, l.answers = nil, nil
}
