package gate

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/hutch/hutch/agent/internal/spending"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/protocol"
)

// tokenMeter counts one call to a provider's model. A nil one does nothing.
type tokenMeter struct {
	call     *protocol.ModelCall
	budgeted bool
	// charge settles the reservation. Only its first call counts.
	charge func(spending.Charge)
	left   atomic.Bool // the request may have reached the provider
}

// meter reserves what a call may take. It returns nil for a request that takes no tokens.
func (g *Gate) meter(ctx context.Context, t *Task, v grant.Verdict, record audit.Record) (*tokenMeter, error) {
	if v.Call == nil || v.Call.Free {
		return nil, nil
	}
	var budgets []spending.Budget
	for _, b := range v.Budgets {
		budgets = append(budgets, spending.Budget{Budget: b, Scope: t.budgetScope(b)})
	}
	reservation, err := g.Spending.Reserve(ctx, budgets, spending.AtMost(v.Call).Total())
	if err != nil {
		return nil, err
	}
	var once sync.Once
	return &tokenMeter{call: v.Call, budgeted: len(budgets) > 0, charge: func(c spending.Charge) {
		once.Do(func() { g.settle(reservation, v, c, record) })
	}}, nil
}

// budgetScope is as for a rate, if the budget has a period. Without one it is for a task and its children, even in the policy.
func (t *Task) budgetScope(b grant.Budget) string {
	switch {
	case b.Per > 0:
		return t.rateScope(grant.Rate{Side: b.Side})
	case b.Policy:
		return t.idOf(len(t.AncestorIDs))
	}
	return t.idOf(b.Generation)
}

func (g *Gate) settle(reservation *spending.Reservation, v grant.Verdict, c spending.Charge, request audit.Record) {
	record := audit.Record{
		Kind: audit.Tokens, Task: request.Task, Proposal: request.Proposal, Method: request.Method, URL: request.URL, Input: c.Input, Output: c.Output,
		Detail: fmt.Sprintf("%d in, %d out, for %.200s", c.Input, c.Output, strings.Join(v.Call.Models, ", ")),
	}
	if c.Estimated {
		record.Detail += "; estimated, since the reply did not say"
	}
	err := reservation.Settle(c.Total(), func(along func(*audit.Tx) error) error {
		switch {
		case c.Total() > 0:
			return g.CountTokens(record, along)
		case len(v.Budgets) > 0:
			return g.DB.Commit(along)
		}
		return nil
	})
	if err != nil {
		slog.Error("count a call's tokens", "task", record.Task, "error", err)
		g.DB.Queue(record)
	}
}

// exchange counts what send takes. A request that never left, or was answered with an error, takes nothing.
func (m *tokenMeter) exchange(out *http.Request, send func(*http.Request) (*http.Response, error)) (*http.Response, error) {
	if m == nil {
		return send(out)
	}
	out.Header.Set("Accept-Encoding", "identity")
	reply, err := send(out.WithContext(httptrace.WithClientTrace(out.Context(), &httptrace.ClientTrace{WroteHeaders: func() { m.left.Store(true) }})))
	switch {
	case err != nil && m.left.Load():
		m.charge(spending.AtMost(m.call))
	case err != nil || reply.StatusCode >= http.StatusMultipleChoices:
		m.release()
	default:
		reply.Body = spending.Meter(reply.Body, m.call, m.budgeted, m.charge)
	}
	return reply, err
}

// release is for a call that took nothing.
func (m *tokenMeter) release() {
	if m != nil {
		m.charge(spending.Charge{})
	}
}

// askForUsage has a stream report its usage where a budget needs that. It returns what takes the report out of the reply again.
func (c *call) askForUsage() (undo func(*http.Response)) {
	if len(c.verdict.Budgets) == 0 || c.verdict.Call.AskForUsage == nil {
		return func(*http.Response) {}
	}
	edit := *c.verdict.Call.AskForUsage
	c.body = spending.Edited(c.body, edit)
	if c.length > 0 {
		c.length += int64(len(edit.Text)) - (edit.End - edit.Start)
	}
	return func(reply *http.Response) {
		reply.Body, reply.ContentLength = readCloser{spending.WithoutUsage(reply.Body), reply.Body}, -1
	}
}

func (c *call) refuseUnmetered(err error) *http.Response {
	if errors.Is(err, spending.ErrCallsUnderWay) {
		return c.refuse(http.StatusTooManyRequests, err)
	}
	spent, ok := errors.AsType[*spending.SpentError](err)
	if !ok {
		return c.fail(err)
	}
	status := http.StatusForbidden
	if spent.Wait > 0 {
		status = http.StatusTooManyRequests
	}
	reply := c.refuse(status, spent)
	reply.Header.Set("X-Should-Retry", "false") // the providers' SDKs heed this
	if spent.Wait > 0 {
		reply.Header.Set("Retry-After", fmt.Sprint(int(spent.Wait.Seconds())+1))
	}
	return reply
}
