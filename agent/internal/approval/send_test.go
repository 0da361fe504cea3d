package approval

import (
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
)

func (f *fixture) replyBody(e *Entry) io.Reader {
	f.t.Helper()
	reply, err := f.Reply(f.t.Context(), e)
	must(f.t, err)
	f.t.Cleanup(func() { reply.Body.Close() })
	return reply.Body
}

func TestAFailureBeforeTheFirstByteIsTriedAgain(t *testing.T) {
	f := newFixture(t, today)
	var reachable atomic.Bool
	c := &fakeSender{prepare: func() error {
		if !reachable.Load() {
			return errors.New("no route")
		}
		return nil
	}}
	stop := f.run(c)
	e := f.propose("a", 0)
	f.await(e, func(e *Entry) bool { return e.State == api.Approved && strings.Contains(e.Reason, "no route") })
	reachable.Store(true)
	f.Retry()
	f.await(e, is(api.Sent))
	stop()

	f.restart(today)
	body, err := io.ReadAll(f.replyBody(f.want(e, api.Sent)))
	must(t, err)
	equal(t, "the recorded reply", string(body), "done")
	equal(t, "writes", c.sent.Load(), 1)
}

func TestAFailureAfterTheFirstByteIsUnknown(t *testing.T) {
	f := newFixture(t, today)
	c := &fakeSender{reply: func() (*http.Response, error) { return nil, io.ErrUnexpectedEOF }}
	stop := f.run(c)
	e := f.propose("a", 0)
	f.await(e, is(api.Unknown))
	stop()
	equal(t, "a second claim fails", Overtaken(f.Claim(e)), true)
	equal(t, "writes", c.sent.Load(), 1)
}

func TestOpenTurnsAnIntentIntoUnknown(t *testing.T) {
	f := newFixture(t, today)
	for verdict, settled := range map[api.Verdict]api.ProposalState{api.WasSent: api.Sent, api.WasNotSent: api.Withdrawn} {
		e := f.propose(string(verdict), 0)
		must(t, f.Claim(e))
		equal(t, "a second claim fails", Overtaken(f.Claim(e)), true)
		f.refuses(e.Decide(api.Deny, ""), "ada", "being sent")
		must(t, f.Withdraw(e.Task, "too late"))

		f.restart(today.Add(30 * day))
		f.run(&fakeSender{})()
		f.want(e, api.Unknown)
		f.refuses(e.Decide(api.Approve, ""), "ada", "hutch settle")
		f.decide(e, verdict, "ada")
		f.want(e, settled)
	}
}

func TestADamagedBodyIsNotSent(t *testing.T) {
	f := newFixture(t, today)
	changed, short, missing := f.propose("pay 10", 0), f.propose("pay 20", 0), f.propose("pay 30", 0)
	must(t, os.WriteFile(f.bodyPath(changed.ID), []byte("pay 90"), 0o600))
	must(t, errors.Join(os.Truncate(f.bodyPath(short.ID), 5), os.Remove(f.bodyPath(missing.ID))))
	c := &fakeSender{}
	f.run(c)
	for _, e := range []*Entry{changed, short, missing} {
		equal(t, "state", f.await(e, (*Entry).Ready).State, api.Withdrawn)
	}
	equal(t, "writes", c.sent.Load(), 0)
}

func TestAStreamedReplyIsReadAsItComesAndFailsWhereItWasCut(t *testing.T) {
	f := newFixture(t, today)
	received, upstream := io.Pipe()
	defer upstream.Close()
	f.run(&fakeSender{reply: func() (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusOK, ContentLength: -1, Body: received}, nil
	}})
	e := f.await(f.propose("a", 0), is(api.Sent))
	equal(t, "reason while it streams", e.Reason, "")
	body, first := f.replyBody(e), make([]byte, 5)
	_, _ = upstream.Write([]byte("first"))
	_, err := io.ReadFull(body, first)
	must(t, err)
	equal(t, "the first part", string(first), "first")

	upstream.CloseWithError(errors.New("reset"))
	_, err = io.ReadAll(body)
	equal(t, "the rest fails", err != nil, true)
	equal(t, "reason", f.want(e, api.Sent).Reason, "its reply was cut off: reset")
}

func TestNoWriteGoesUntilItsIntentIsAcknowledged(t *testing.T) {
	f := newFixture(t, time.Now())
	e := f.propose("once", 0)
	// From here on the head cannot be written, and the database can.
	readOnly, err := os.Open(os.DevNull)
	must(t, err)
	defer readOnly.Close()
	folder, _ := filepath.EvalSymlinks(filepath.Dir(f.dir))
	open, _ := filepath.Glob("/proc/self/fd/*")
	for _, link := range open {
		if path, _ := os.Readlink(link); path == filepath.Join(folder, audit.HeadFile) {
			fd, _ := strconv.Atoi(filepath.Base(link))
			must(t, unix.Dup3(int(readOnly.Fd()), fd, unix.O_CLOEXEC))
		}
	}
	if f.Claim(e) == nil {
		t.Error("the write may go")
	}
	equal(t, "sending", f.want(e, api.Approved).Sending, false)
}
