package gate

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/hutch/hutch/agent/internal/postgres"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/pgwire"
	"github.com/hutch/hutch/vm/channel"
)

const (
	// maxDatabases bounds a task's connections, so that it cannot use up a server's.
	maxDatabases = 32
	// A trial holds locks that nobody has approved, so it ends after trialTime, or when its client pauses for trialPause.
	trialTime  = 30 * time.Second
	trialPause = 2 * time.Second
	readTime   = time.Hour
)

// database serves one client of a database. It holds nothing that the guest cannot send again.
type database struct {
	session *Session
	stream  *channel.Stream
	login   pgwire.Login
	request grant.Request // a query
	url     string
	out     countingWriter

	conn      *postgres.Conn // nil until it is needed again
	secret    string         // that conn logged in with
	unwatch   func() bool    // keeps the stream's end from closing conn
	trialEnds time.Time      // zero without a trial
	trialStop *time.Timer    // closes conn
}

type countingWriter struct {
	*bufio.Writer
	count int
}

func (w *countingWriter) Write(p []byte) (int, error) {
	w.count += len(p)
	return w.Writer.Write(p)
}

func (s *Session) serveDatabase(stream *channel.Stream, open int) error {
	d := &database{session: s, stream: stream, out: countingWriter{Writer: bufio.NewWriterSize(stream, 16<<10)}}
	if err := stream.Receive(&d.login); err != nil {
		return err
	}
	d.url = grant.DatabaseURL(d.login.User, d.login.Host, d.login.Port, d.login.Database)
	select {
	case s.databases <- struct{}{}:
		defer func() { <-s.databases }()
	default:
		c := s.newCall(stream, grant.MethodQuery, d.url)
		return d.finish(c.asFailure(c.refuse(http.StatusTooManyRequests, fmt.Errorf("the task has %d connections to databases (close some)", maxDatabases))))
	}
	defer d.disconnect()
	outcome := d.begin(open)
	err := d.finish(outcome)
	for requests := pgwire.NewReader(stream, 4<<10); err == nil && outcome.Status == pgwire.Done; {
		err = d.serveNext(requests)
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// begin logs in at once, so that a client learns of a refusal when it connects.
func (d *database) begin(open int) postgres.Outcome {
	c := d.session.newCall(d.stream, grant.MethodQuery, d.url)
	request, err := grant.Canonical(grant.MethodQuery, d.url, nil)
	if err = errors.Join(err, postgres.CheckOptions(d.login.Options)); err != nil {
		return c.asFailure(c.refuse(http.StatusBadRequest, err))
	}
	d.request, d.url = *request, request.URL()
	c, refusal := d.judge(grant.MethodQuery, open)
	if refusal == nil {
		refusal = d.connect(c)
	}
	if refusal != nil {
		return c.asFailure(refusal)
	}
	_, _ = d.out.Write(d.conn.Parameters) // finish reports a failure
	return postgres.Outcome{Status: pgwire.Done}
}

// judge is for each statement, since grants and the policy can change while a client is connected.
func (d *database) judge(method string, open int) (*call, *http.Response) {
	c, request := d.session.newCall(d.stream, method, d.url), d.request
	request.Method, c.request = method, &request
	if refusal := c.admit(open); refusal != nil {
		return c, refusal
	}
	return c, c.judge()
}

func (d *database) connect(c *call) *http.Response {
	if d.conn != nil && d.secret == c.verdict.Secret {
		return nil
	}
	d.disconnect()
	a, err := c.gate.authorize(c.ctx, c.cfg, c.task, c.request, c.verdict.Secret)
	if err == nil {
		d.conn, err = c.gate.loginTo(c.ctx, a, c.task.ID, d.login.Options)
	}
	if err != nil {
		return c.fail(err)
	}
	d.secret, d.unwatch = c.verdict.Secret, context.AfterFunc(d.stream.Context(), d.conn.Close)
	return nil
}

// disconnect also ends a trial, which the server rolls back.
func (d *database) disconnect() {
	if d.conn != nil {
		d.unwatch()
		d.conn.Close()
	}
	if d.trialStop != nil {
		d.trialStop.Stop()
	}
	d.conn, d.trialEnds = nil, time.Time{}
}

func (d *database) finish(outcome postgres.Outcome) error {
	var end []byte
	if outcome.Failure != nil {
		end = outcome.Failure.Append(nil, pgwire.ErrorResponse)
	}
	_, _ = d.out.Write(pgwire.Append(end, pgwire.ReadyForQuery, []byte{byte(outcome.Status)}))
	return d.out.Flush()
}

func (d *database) serveNext(requests *pgwire.Reader) error {
	done := d.session.markIdle()
	_, size, err := requests.Next()
	if closed := done(); err != nil || closed {
		return errors.Join(err, io.EOF)
	}
	if size > pgwire.MaxRequest {
		return errors.New("the request is too large")
	}
	release := func() {}
	if size > smallBody {
		if release, err = d.session.takeLargeBody(d.stream.Context()); err != nil {
			return err
		}
		defer release()
	}
	encoded, err := requests.Body(size)
	if err != nil {
		return err
	}
	var outcome postgres.Outcome
	if r, malformed := pgwire.ParseRequest(encoded); malformed != nil {
		c := d.session.newCall(d.stream, grant.MethodQuery, d.url)
		outcome = c.asFailure(c.refuse(http.StatusBadRequest, malformed))
	} else if outcome, err = d.serve(r, release); err != nil {
		return err
	}
	return d.finish(outcome)
}

// serve returns an error if the answer is broken off. It calls release once it holds the request no more.
func (d *database) serve(r pgwire.Request, release func()) (postgres.Outcome, error) {
	inTrial := !d.trialEnds.IsZero()
	if inTrial && !d.trialStop.Stop() {
		d.disconnect()
		inTrial = false
	}
	goesOn := r.InTrial && (r.Op == pgwire.Try || r.Op == pgwire.Describe)
	if inTrial && !goesOn {
		d.endTrial()
	}
	switch {
	case r.Op == pgwire.EndTrial:
		return postgres.Outcome{Status: pgwire.Done}, nil
	case goesOn && !inTrial:
		return postgres.Outcome{Status: pgwire.TrialOver}, nil
	case goesOn || r.Op == pgwire.Try:
		return d.try(r)
	case r.Op == pgwire.Write:
		return d.write(r, release)
	}
	return d.read(r)
}

func (d *database) read(r pgwire.Request) (postgres.Outcome, error) {
	c, refusal := d.judge(grant.MethodQuery, 0)
	if refusal == nil && r.Op == pgwire.Read {
		refusal = c.checkRate()
	}
	wasConnected, sent := d.conn != nil, d.out.count
	if refusal == nil {
		refusal = d.connect(c)
	}
	if refusal != nil {
		return c.asFailure(refusal), nil
	}
	defer time.AfterFunc(readTime, func() { d.stream.Close() }).Stop()
	return d.audited(c, audit.Request, r, func() (postgres.Outcome, error) {
		outcome, err := d.conn.Read(r, &d.out)
		if err == nil || !wasConnected || d.out.count > sent || c.ctx.Err() != nil {
			return outcome, err
		}
		d.disconnect() // the server may have closed it while it was idle, and a read can be repeated
		if refusal := d.connect(c); refusal != nil {
			return c.asFailure(refusal), nil
		}
		return d.conn.Read(r, &d.out)
	})
}

// audited records a statement before it is sent, and then its outcome.
func (d *database) audited(c *call, kind audit.Kind, r pgwire.Request, send func() (postgres.Outcome, error)) (postgres.Outcome, error) {
	record := c.record(kind)
	record.Detail = r.Statements[0].String()
	if r.Op == pgwire.Describe {
		record.Detail = "described, and not run: " + record.Detail
	}
	recorded, err := c.gate.DB.Begin(c.ctx, record, c.cfg.Audit.Strict)
	if err != nil {
		return c.asFailure(c.refuse(http.StatusServiceUnavailable, err)), nil
	}
	sent := d.out.count
	outcome, err := send()
	record.Status = statusOf(outcome, err)
	recorded.Finish(record)
	if err != nil {
		d.disconnect()
	}
	if err != nil && d.out.count == sent {
		return postgres.Failed(pgwire.Errorf(pgwire.CodeConnection, "the connection to the server was lost: %v", err)), nil
	}
	return outcome, err
}

// statusOf gives a statement's outcome in the terms that the log has for a request.
func statusOf(outcome postgres.Outcome, err error) int {
	switch {
	case err != nil:
		return http.StatusBadGateway
	case outcome.Status == pgwire.Writes:
		return http.StatusMethodNotAllowed
	case outcome.Status == pgwire.Failed:
		return http.StatusBadRequest
	}
	return http.StatusOK
}

// try runs a statement of a client's open transaction, so that the client has its results before it commits.
func (d *database) try(r pgwire.Request) (postgres.Outcome, error) {
	c, refusal := d.judge(grant.MethodTransaction, 0)
	if refusal == nil && c.verdict.DryRun == nil {
		d.endTrial()
		return postgres.Outcome{Status: pgwire.NoTrials}, nil
	}
	if refusal == nil && r.Op == pgwire.Try {
		refusal = c.checkRate()
	}
	if refusal == nil && !r.InTrial {
		refusal = d.connect(c)
	}
	if refusal != nil {
		d.endTrial()
		return c.asFailure(refusal), nil
	}
	if !r.InTrial {
		d.trialEnds = time.Now().Add(trialTime)
	}
	d.trialStop = time.AfterFunc(time.Until(d.trialEnds), d.conn.Close)
	outcome, err := d.audited(c, audit.Preview, r, func() (postgres.Outcome, error) { return d.runInTrial(r) })
	switch {
	case !d.trialStop.Stop() || d.conn == nil:
		d.disconnect()
	case outcome.Status != pgwire.Done:
		d.endTrial()
	default:
		d.trialStop.Reset(min(trialPause, time.Until(d.trialEnds)))
	}
	return outcome, err
}

func (d *database) runInTrial(r pgwire.Request) (outcome postgres.Outcome, err error) {
	if !r.InTrial {
		err = d.conn.BeginTrial(r.Settings)
		r.Settings = nil
	}
	switch refused, isRefusal := errors.AsType[*pgwire.Error](err); {
	case isRefusal:
		return postgres.Failed(refused), nil
	case err != nil:
	case r.Op == pgwire.Describe:
		outcome, err = d.conn.Describe(r.Statements[0], &d.out)
	default:
		outcome, err = d.conn.Execute(r.Statements[0], r.Settings, &d.out)
	}
	if err != nil && !time.Now().Before(d.trialEnds) {
		err = fmt.Errorf("a transaction is tried for at most %v", trialTime)
	}
	return outcome, err
}

// endTrial waits for the rollback, so that what follows does not wait for the trial's locks.
func (d *database) endTrial() {
	if !d.trialEnds.IsZero() && d.conn.EndTrial() != nil {
		d.disconnect()
	}
	d.trialEnds = time.Time{}
}

// write proposes a transaction as any other write, whose body it is. Its reply is the server's messages.
func (d *database) write(r pgwire.Request, release func()) (postgres.Outcome, error) {
	c, request := d.session.newCall(d.stream, grant.MethodTransaction, d.url), d.request
	request.Method, request.Header = grant.MethodTransaction, http.Header{"Content-Type": {"application/json"}}
	c.request, c.id, r.Options = &request, r.ID, d.login.Options
	body, _ := json.Marshal(r.Transaction) // it was decoded from JSON
	c.body, c.length = io.MultiReader(bytes.NewReader(body), onRead(release)), int64(len(body))
	if r.Again && c.ownProposal(c.proposalFor(c.id)) != nil { // the body will not be read, and the wait may be long
		c.body = http.NoBody
		release()
	}
	reply := c.admit(0)
	if reply == nil {
		reply = c.answerAgain(channel.Request{Again: r.Again})
	}
	if reply == nil {
		reply = c.judge()
	}
	if reply == nil {
		reply = c.write()
	}
	defer reply.Body.Close()
	if reply.Header.Get(ownHeader) != "" {
		return c.asFailure(reply), nil
	}
	_, err := io.Copy(&d.out, reply.Body)
	if reply.StatusCode != http.StatusOK {
		return postgres.Outcome{Status: pgwire.Failed}, err
	}
	return postgres.Outcome{Status: pgwire.Done}, err
}

// asFailure words one of hutch's own replies for a database's client. A server's error is passed on as it is.
func (c *call) asFailure(reply *http.Response) postgres.Outcome {
	defer reply.Body.Close()
	if fromServer, ok := errors.AsType[*pgwire.Error](c.refusal); ok {
		return postgres.Failed(fromServer)
	}
	var e explanation
	_ = json.NewDecoder(reply.Body).Decode(&e) // explain has made it
	why := &pgwire.Error{Code: pgwire.CodeConnection, Message: e.Message}
	switch {
	case e.Error == string(api.Unknown), e.Error == codeReplyLost:
		why.Code = pgwire.CodeOutcomeUnknown
	case reply.StatusCode == http.StatusForbidden:
		why.Code = pgwire.CodeRefused
	case reply.StatusCode == http.StatusBadRequest:
		why.Code = pgwire.CodeProtocol
	case reply.StatusCode < http.StatusInternalServerError:
		why.Code = pgwire.CodeLimit
	}
	if role, ok := errors.AsType[*postgres.RoleError](c.refusal); ok {
		why.Hint = role.Remedy
	} else if e.Grant != "" {
		why.Hint = "to allow it, add to " + e.AddTo + ":\n" + e.Grant
	}
	return postgres.Failed(why)
}
