package pgrelay

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/hutch/hutch/internal/pgwire"
)

// try gives the client a statement's results from the trial, and notes them in the statement.
func (r *runner) try(s step, statement *pgwire.Statement) error {
	client, rows, tag := r.toClient(s), sha256.New(), ""
	status, err := r.inTrial(pgwire.Try, *statement, nil, receiver{
		take: func(kind byte, body []byte) {
			if pgwire.IsRow(kind) {
				rows.Write(pgwire.Append(nil, kind, body))
			} else if kind == pgwire.CommandComplete {
				tag = strings.TrimSuffix(string(body), "\x00")
			}
			client.take(kind, body)
		},
		restart: func() bool {
			rows.Reset()
			return client.restart()
		},
	})
	if status == pgwire.Done {
		statement.Seen, statement.Told = fmt.Sprintf("%x", rows.Sum(nil)), tag
	}
	return err
}

// inTrial asks for something after all that is held. It runs that again if the node has ended the trial.
func (r *runner) inTrial(op pgwire.Op, s pgwire.Statement, settings []string, to receiver) (pgwire.Status, error) {
	const mostRuns = 3
	for range mostRuns {
		status, err := r.reopenTrial()
		if status == pgwire.Done {
			status, err = r.askTrial(op, s, settings, to)
		}
		if status != pgwire.TrialOver {
			return status, err
		}
	}
	return pgwire.Failed, pgwire.Errorf(pgwire.CodeLimit, "the transaction takes too long to be tried (make it shorter)")
}

func (r *runner) reopenTrial() (pgwire.Status, error) {
	if r.tx.isTrialOpen {
		return pgwire.Done, nil
	}
	for _, held := range r.tx.held {
		if status, err := r.askTrial(pgwire.Try, held, nil, ignoreAll); status != pgwire.Done {
			return status, err
		}
	}
	return pgwire.Done, nil
}

func (r *runner) askTrial(op pgwire.Op, s pgwire.Statement, settings []string, to receiver) (pgwire.Status, error) {
	request := pgwire.Request{Op: op, InTrial: r.tx.isTrialOpen, Transaction: pgwire.Transaction{Settings: settings, Statements: []pgwire.Statement{s}}}
	if !request.InTrial {
		request.Settings = r.tx.settings
	}
	status, err := r.node.ask(request, to)
	r.tx.isTrialOpen, r.tx.hasNoTrials = status == pgwire.Done, status == pgwire.NoTrials
	return status, err
}

// endTrial frees the trial's locks at once.
func (r *runner) endTrial() {
	if r.tx.isTrialOpen {
		_, _ = r.node.ask(pgwire.Request{Op: pgwire.EndTrial}, ignoreAll) // a broken stream ends it too
	}
	r.tx.isTrialOpen = false
}

// aside reads or describes something that is no part of the transaction, but may depend on what that has done. settings are for it alone.
func (r *runner) aside(op pgwire.Op, s pgwire.Statement, settings []string, to receiver) error {
	if len(r.tx.held) > 0 && !r.tx.hasNoTrials && !r.tx.hasFailed {
		trialOp := op
		if op == pgwire.Read {
			trialOp = pgwire.Try
		}
		if status, err := r.inTrial(trialOp, s, settings, to); status != pgwire.NoTrials {
			return err
		}
	}
	r.tx.isTrialOpen = false
	request := r.request(op, s)
	request.Settings = slices.Concat(request.Settings, settings)
	_, err := r.node.ask(request, to)
	return err
}
