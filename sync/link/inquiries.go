package link

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/retry"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/report"
)

const (
	// inquiriesKey lists the inquiries that are running, or whose results are still in the inbox.
	inquiriesKey = "link-inquiries"
	maxInquiries = 16
)

// inquiries runs the commands that look into the node. Each has a goroutine, so none waits for another command or holds
// one up. It is audited as accepted before it begins, and is never begun again, whatever stops it.
type inquiries struct {
	running sync.WaitGroup

	mu    sync.Mutex
	stops map[string]context.CancelCauseFunc // by id
}

type listedInquiry struct {
	ID      string `json:"id"`
	Expires int64  `json:"expires"`
}

// recalled is why an inquiry was stopped.
type recalled struct{ by string }

func (r recalled) Error() string { return "cancelled by " + r.by + " after it had begun" }

var (
	errTooManyInquiries = fmt.Errorf("%d inquiries are running on the node, or have results that the hub has yet to take (try again later)", maxInquiries)
	errCutShort         = errors.New("the node stopped while it ran, and does not run it again (send it again if that is safe)")
)

// start stores nothing, and runs nothing, if the command cannot be audited. The hub then sends it again.
func (q *inquiries) start(ctx context.Context, l *Link, c Command) {
	asker, reported := l.Keys.Roster().KeyOf(c.Signer), l.snapshotDone()
	err := l.log.Commit(func(tx *audit.Tx) error {
		listed, err := dropReportedResults(tx.Tx, reported)
		if err != nil {
			return err
		}
		if len(listed) >= maxInquiries {
			return errTooManyInquiries
		}
		listed = append(listed, listedInquiry{c.ID, c.Expires})
		return errors.Join(store.Meta.Put(tx.Tx, inquiriesKey, listed), l.answer(tx, c, report.Answer{State: report.Accepted}))
	})
	if errors.Is(err, errTooManyInquiries) {
		l.storeResult(c, nil, err)
		return
	} else if err != nil {
		slog.Error("store a message from the fleet", "error", err)
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if ctx.Err() != nil {
		return // the next run of the link answers it
	}
	working, stop := context.WithCancelCause(ctx)
	if q.stops == nil {
		q.stops = map[string]context.CancelCauseFunc{}
	}
	q.stops[c.ID] = stop
	q.running.Go(func() {
		defer stop(nil)
		result, err := l.host.Obey(working, c)
		q.mu.Lock()
		delete(q.stops, c.ID)
		q.mu.Unlock()
		if working.Err() != nil {
			err = context.Cause(working)
		}
		if ctx.Err() != nil {
			err = errCutShort
		}
		storeAnswer(ctx, l, c, sealedAnswer(l, c, asker, result, err))
	})
}

// wait is for after the link's context has ended. Holding mu lets a start that is under way finish first.
func (q *inquiries) wait() {
	q.mu.Lock()
	q.stops = nil
	q.mu.Unlock()
	q.running.Wait()
}

// stop ends an inquiry that is running. Its answer follows.
func (q *inquiries) stop(id, by string) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	stop := q.stops[id]
	if stop == nil {
		return fmt.Errorf("too late: command %s has ended", id)
	}
	stop(recalled{by})
	return nil
}

// sealedAnswer keeps the result of an inquiry that was cut short, which may be the output so far.
func sealedAnswer(l *Link, c Command, asker message.Key, result any, failure error) report.Answer {
	answer := report.Answer{State: report.Done}
	if result != nil {
		sealed, err := l.Keys.present().SealResult(c.Message, result, asker)
		if err == nil {
			answer.Result, err = json.Marshal(sealed)
		}
		failure = errors.Join(failure, err)
	}
	if failure != nil {
		answer.State, answer.Reason = report.Refused, text.Clip(failure.Error(), 2048)
	}
	if errors.As(failure, new(recalled)) {
		answer.State = report.Cancelled
	}
	return answer
}

// storeAnswer keeps trying, since the hub sends no command again that has been accepted.
func storeAnswer(ctx context.Context, l *Link, c Command, answer report.Answer) {
	for backoff := (retry.Backoff{Least: time.Second, Most: time.Minute}); ; {
		err := l.log.Commit(func(tx *audit.Tx) error { return l.answer(tx, c, answer) })
		if err == nil {
			return
		}
		slog.Error("store the result of an inquiry", "kind", c.Kind, "error", err)
		if !retry.Sleep(ctx, backoff.Next()) {
			return
		}
	}
}

// dropReportedResults takes out of the inbox the results that the hub has, and returns the inquiries that are left.
func dropReportedResults(tx *bolt.Tx, reported map[string]uint64) (left []listedInquiry, err error) {
	var listed []listedInquiry
	_ = store.Meta.GetIfPresent(tx, inquiriesKey, &listed) // a list that cannot be read is replaced
	for _, inquiry := range listed {
		var answer report.Answer
		if inbox.Get(tx, inquiry.ID, &answer) != nil {
			continue // it was for an earlier enrolment
		}
		key := keyOf(report.KindAnswer, inquiry.ID)
		change := outbox.In(tx).Get([]byte(key))
		if unreported := change != nil && binary.BigEndian.Uint64(change) != reported[key]; unreported || !answer.State.Final() {
			left = append(left, inquiry)
			continue
		}
		answer.Result = nil
		err = errors.Join(err, inbox.Put(tx, inquiry.ID, answer))
	}
	return left, err
}

// refuseCutShort answers the inquiries that a crash has ended. It comes before any is started.
func (q *inquiries) refuseCutShort(ctx context.Context, l *Link) {
	var listed []listedInquiry
	_ = l.log.View(func(tx *bolt.Tx) error { return store.Meta.GetIfPresent(tx, inquiriesKey, &listed) })
	for _, inquiry := range listed {
		if answer := l.answered(inquiry.ID); answer.State == report.Accepted {
			c := l.command(&message.Opened{Message: message.Message{Kind: answer.Kind, ID: inquiry.ID, Expires: inquiry.Expires}, Signer: answer.Signer})
			q.running.Go(func() { storeAnswer(ctx, l, c, report.Answer{State: report.Refused, Reason: errCutShort.Error()}) })
		}
	}
}
