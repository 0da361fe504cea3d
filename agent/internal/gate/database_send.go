package gate

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/agent/internal/postgres"
	"github.com/hutch/hutch/agent/internal/preview"
	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/pgwire"
	"github.com/hutch/hutch/internal/units"
)

// loginTo connects to a request's database. No error holds the password.
func (g *Gate) loginTo(ctx context.Context, a *access, task string, options map[string]string) (*postgres.Conn, error) {
	r, network := a.request, g.upstreams.currentNetwork()
	host, _ := a.cfg.Host(r.Host, r.Port)
	server := postgres.Server{
		Dial: func(ctx context.Context) (net.Conn, error) { return network.dial(ctx, a.cfg, r.Host, r.Port) },
		TLS:  trustFor(host), AllowPlain: host.PlainHTTP, User: r.User, Database: r.Database, Options: options, Application: "hutch " + task,
	}
	server.TLS.ServerName = r.Host
	if a.credential != nil {
		server.Password = string(a.credential.Value)
		if pem := []byte(a.credential.Certificate); len(pem) > 0 {
			pair, _ := tls.X509KeyPair(pem, pem) // it was checked when it was stored
			server.TLS.Certificates = []tls.Certificate{pair}
		}
	}
	conn, err := postgres.Login(ctx, server)
	switch {
	case err == nil:
		return conn, nil
	case errors.Is(err, postgres.ErrWrongPassword) && a.credential != nil:
		g.Secrets.Expire(a.credential.Name)
		return nil, forbidden{fmt.Errorf("%w of %s, which is secret %s (store the right one with hutch secret set)", err, r.User, a.credential.Name)}
	case errors.Is(err, postgres.ErrNoPassword):
		return nil, forbidden{fmt.Errorf("%w (store it with hutch secret set NAME --host %s, and add secret: NAME to the line)", err, r.Host)}
	case errors.Is(err, postgres.ErrNoTLS):
		return nil, forbidden{fmt.Errorf("%w (turn it on there, or do without: hutch host add %s --plain-http)", err, r.Host)}
	case errors.As(err, new(*postgres.RoleError)):
		return nil, forbidden{err}
	}
	if fromServer, ok := errors.AsType[*pgwire.Error](err); ok { // its further fields are dropped, and not searched
		return nil, &pgwire.Error{Code: fromServer.Code, Message: a.blanker.String(fromServer.Message)}
	}
	return nil, a.addRemedy(err)
}

func readTransaction(body *io.SectionReader) (t pgwire.Transaction, _ error) {
	if err := json.NewDecoder(io.NewSectionReader(body, 0, body.Size())).Decode(&t); err != nil {
		return t, err
	}
	return t, t.Check(true)
}

// auditStatements returns what records each statement of a write before it is run.
func (g *Gate) auditStatements(ctx context.Context, a *access, kind audit.Kind, e *approval.Entry) func(pgwire.Statement) error {
	return func(s pgwire.Statement) error {
		record := audit.Record{Kind: kind, Task: e.Task, Proposal: e.ID, Digest: e.Digest, Method: e.Method, URL: e.URL, Secret: e.Secret, Detail: s.String()}
		recorded, err := g.DB.Begin(ctx, record, a.cfg.Audit.Strict)
		if err == nil {
			recorded.Finish(record)
		}
		return err
	}
}

// previewTransaction tries it, if a is given. One that fails is an error, since nobody need be asked about it.
func (g *Gate) previewTransaction(ctx context.Context, a *access, e *approval.Entry, body *io.SectionReader) (preview.Preview, error) {
	t, err := readTransaction(body)
	if err != nil || a == nil {
		return preview.SQL(t, nil), err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, trialTime, fmt.Errorf("a transaction is tried for at most %v", trialTime))
	defer cancel()
	conn, err := g.loginTo(ctx, a, e.Task, t.Options)
	if err != nil {
		return preview.Preview{}, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, conn.Close)()
	report, err := conn.Run(postgres.Run{Transaction: t, IsTrial: true, Results: io.Discard, Audit: g.auditStatements(ctx, a, audit.Preview, e)})
	if err == nil {
		err = conn.EndTrial()
	}
	switch {
	case err != nil:
		return preview.Preview{}, errors.Join(context.Cause(ctx), err)
	case report.Failure != nil && !report.MustRunAlone(t):
		return preview.Preview{}, report.Failure
	}
	return preview.SQL(t, &report), nil
}

// transactionDelivery is a transaction on a connection of its own.
type transactionDelivery struct {
	conn    *postgres.Conn
	run     postgres.Run
	results *spooledResults
	report  *postgres.Report // nil until its statements have run
	cancel  context.CancelFunc
}

// prepareTransaction runs a transaction that was tried before, and leaves only its commit to be sent. So the counts
// of rows that are compared with the preview's are those that are committed. Any other is not run until it is sent.
func (g *Gate) prepareTransaction(ctx context.Context, task *Task, a *access, e *approval.Entry, body *io.SectionReader) (_ approval.Delivery, err error) {
	t, err := readTransaction(body)
	if err != nil {
		return nil, &approval.Reconsider{State: api.Denied, Reason: "it cannot be read: " + err.Error()}
	}
	conn, err := g.loginTo(ctx, a, task.ID, t.Options)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	context.AfterFunc(ctx, conn.Close)
	d := &transactionDelivery{conn: conn, cancel: cancel}
	if d.results, err = g.spoolResults(task, a.cfg.Limits.Reply); err != nil {
		cancel()
		return nil, err
	}
	d.run = postgres.Run{Transaction: t, Results: d.results, Audit: g.auditStatements(ctx, a, audit.Statement, e)}
	if e.Effect == "" || e.ApprovedByAuto() {
		return d, nil
	}
	if err := d.checkEffect(e.Effect); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// passingFailures are the classes of SQLSTATE that say nothing of a transaction's effect: deadlocks, locks, want of resources and shutdowns.
var passingFailures = []string{"40", "53", "55", "57"}

func (d *transactionDelivery) checkEffect(approved string) error {
	d.run.ShowsCounts = true
	if err := d.runStatements(); err != nil {
		return err
	}
	switch report := d.report; {
	case report.RowsDiffer:
		return &approval.Reconsider{State: api.Denied, Reason: report.Failure.Message}
	case report.Effect() == approved:
		return nil
	case report.Failure != nil && slices.Contains(passingFailures, fmt.Sprintf("%.2s", report.Failure.Code)):
		return report.Failure
	}
	now := preview.SQL(d.run.Transaction, d.report)
	return &approval.Reconsider{State: api.Stale, Reason: "its effect has changed since it was shown", Preview: now.Text, Effect: now.Effect}
}

func (d *transactionDelivery) runStatements() error {
	report, err := d.conn.Run(d.run)
	if unkept := d.results.Flush(); unkept != nil && report.Failure == nil {
		report.Failure = pgwire.Errorf(pgwire.CodeLimit, "its results cannot be kept, so it was rolled back: %v", unkept)
	}
	d.report = &report
	return err
}

// Send answers 200 once the transaction is committed, and 409 if it surely is not.
func (d *transactionDelivery) Send() (*http.Response, error) {
	if d.report == nil {
		if err := d.runStatements(); err != nil {
			return rolledBack(pgwire.Errorf(pgwire.CodeConnection, "the connection was lost before the commit: %v", err)), nil
		}
	}
	var err error
	switch {
	case d.report.MustRunAlone(d.run.Transaction):
		err = d.conn.RunAlone(d.run.Transaction, d.results)
	case d.report.Failure != nil:
		err = d.report.Failure
	default:
		err = d.conn.Commit()
	}
	if refused, ok := errors.AsType[*pgwire.Error](err); ok {
		return rolledBack(refused), nil
	}
	if err != nil {
		return nil, err
	}
	_ = d.results.Flush() // it is committed, whatever becomes of the notices of a statement that ran alone
	results := io.NewSectionReader(d.results.file, 0, d.results.size)
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: io.NopCloser(results), ContentLength: results.Size()}, nil
}

func rolledBack(why *pgwire.Error) *http.Response {
	message := why.Append(nil, pgwire.ErrorResponse)
	body := approval.ExplainedBody{ReadCloser: io.NopCloser(bytes.NewReader(message)), Reason: "it failed, and was not committed: " + why.Error()}
	return &http.Response{StatusCode: http.StatusConflict, Header: http.Header{}, Body: body, ContentLength: int64(len(message))}
}

func (d *transactionDelivery) Close() {
	d.conn.Close()
	d.cancel()
	d.results.file.Discard()
}

// spooledResults keeps a transaction's results until it is committed. Only Flush reports a failure, so the server's answer is still read to its end.
type spooledResults struct {
	file  *durable.File
	out   *bufio.Writer
	size  int64
	limit units.Size
}

func (g *Gate) spoolResults(task *Task, limit units.Size) (*spooledResults, error) {
	file, err := g.Proposals.Spool()
	return &spooledResults{file: file, out: bufio.NewWriter(space.MeteredWriter(file, task.Space.Meter(space.Half, space.Step))), limit: limit}, err
}

func (s *spooledResults) Write(p []byte) (int, error) {
	s.size += int64(len(p))
	if s.size <= int64(s.limit) {
		_, _ = s.out.Write(p)
	}
	return len(p), nil
}

func (s *spooledResults) Flush() error {
	if s.size > int64(s.limit) {
		return fmt.Errorf("they are larger than %v (limits.reply in hutch.yaml)", s.limit)
	}
	return s.out.Flush()
}
