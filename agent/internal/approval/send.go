package approval

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/agent/internal/plan"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/retry"
	"github.com/hutch/hutch/internal/store"
)

// Sender reaches upstreams for the Store.
type Sender interface {
	// Prepare does all that can fail before a write's first byte, on a fresh
	// connection. After any error but a *Reconsider, it is tried again later.
	Prepare(ctx context.Context, e *Entry, body *io.SectionReader) (Delivery, error)
	// CheckPlan is called before the first of a plan's writes, and again after each interruption. Its errors are as Prepare's.
	CheckPlan(ctx context.Context, e *Entry, requests []plan.Request) error
}

// Delivery is a write that is ready to go.
type Delivery interface {
	// Send is called at most once, and must not try twice.
	Send() (*http.Response, error)
	Close()
}

// Reconsider is the error with which a Sender says that an approval no longer holds.
type Reconsider struct {
	State  api.ProposalState // Denied, Stale, Pending for more approvers, or Approved for an earlier expiry or other bounds
	Reason string

	Missed          string             // with Pending, the bound of auto that no longer holds
	Pass            *grant.Pass        // with Approved, the bounds that approve it now
	Approvers       int                // with Pending
	Preview, Effect string             // with Stale
	Plan            []api.PlannedWrite // with Stale, for a plan
	PlanEffects     PlanEffects        // likewise
	Expire          time.Duration      // if set, its new lifetime, counted from its creation
}

func (r *Reconsider) Error() string { return r.Reason }

const (
	firstRetry = time.Second
	lastRetry  = time.Minute
	// sendGrace is how long a stopping node waits for writes that are under way.
	sendGrace = 10 * time.Second
)

// sendLoop sends approved proposals and expires old ones. Each write that it is sending has a goroutine.
type sendLoop struct {
	store   *Store
	sender  Sender
	slots   *slots
	workers sync.WaitGroup
	busy    sync.Map // the ids that have a goroutine
}

// Run sends what is approved and expires what is old, until ctx ends.
func (s *Store) Run(ctx context.Context, sender Sender) {
	loop := &sendLoop{store: s, sender: sender, slots: newSlots()}
	defer loop.workers.Wait()
	for ctx.Err() == nil {
		changed := s.Changed()
		var alarm <-chan time.Time
		if wake := loop.scan(ctx); wake > 0 {
			alarm = time.After(wake)
		}
		select {
		case <-changed:
		case <-alarm:
		case <-ctx.Done():
		}
	}
	// Without a stored running time, proposals and rates would age only as far as the last change.
	if open, _ := s.unsent(); len(open) > 0 || hasRows(s.db, rates) || hasRows(s.db, autoSends) {
		_ = s.db.Commit(func(tx *audit.Tx) error { return s.clock.save(tx.Tx) })
	}
}

func hasRows(db *audit.DB, bucket store.Bucket) (some bool) {
	_ = db.View(func(tx *bolt.Tx) error {
		key, _ := bucket.In(tx).Cursor().First()
		some = key != nil
		return nil
	})
	return some
}

// Retry makes approved writes that could not be sent try again now.
func (s *Store) Retry() { s.retry.Raise() }

// scan expires or starts each unsent proposal that is due. It returns when to scan again, or 0 if only a change calls for that.
func (l *sendLoop) scan(ctx context.Context) (wake time.Duration) {
	open, err := l.store.unsent()
	for _, e := range open {
		if e.Sending {
			continue
		}
		left := l.store.clock.left(e)
		if left <= 0 {
			err = errors.Join(err, l.store.expire(e))
			continue
		}
		wake = min(cmp.Or(wake, lastRetry), left) // never later than lastRetry, since the date may jump meanwhile
		if e.State != api.Approved || e.Opaque {
			continue
		}
		if _, taken := l.busy.LoadOrStore(e.ID, true); !taken {
			l.workers.Go(func() {
				l.sendWithRetry(ctx, e.ID, e.URL)
				l.busy.Delete(e.ID)
				l.store.changed.Raise() // it may have been approved anew since this goroutine last looked
			})
		}
	}
	if err != nil {
		return firstRetry
	}
	return wake
}

// sendWithRetry tries a write until it has gone or is no longer approved.
func (l *sendLoop) sendWithRetry(ctx context.Context, id, url string) {
	backoff := retry.Backoff{Least: firstRetry, Most: lastRetry}
	for {
		retryNow := l.store.retry.Next()
		release, taken := l.slots.take(ctx, url)
		if !taken {
			return
		}
		err := l.attempt(ctx, id, release)
		if err == nil || errors.Is(err, errOvertaken) || ctx.Err() != nil {
			return
		}
		_, _ = l.store.update(id, func(e *Entry, tx *audit.Tx) error {
			reason := "not sent yet, and will be tried again: " + err.Error()
			if e.State != api.Approved || e.Reason == reason {
				return errOvertaken
			}
			e.Reason = reason
			tx.Record(e.record(audit.Proposal))
			return nil
		})
		select {
		case <-time.After(backoff.Next()):
		case <-retryNow:
		case <-ctx.Done():
			return
		}
	}
}

// attempt calls release once the upstream has answered, so that slow replies hold up no other write.
func (l *sendLoop) attempt(ctx context.Context, id string, release func()) error {
	defer release()
	s := l.store
	e, err := s.Get(id)
	if err != nil || e.State != api.Approved || e.Sending {
		return errOvertaken
	}
	if err := s.db.Admit(ctx); err != nil { // on a full disk its reply could not be kept
		return err
	}
	body, err := s.Body(e)
	if err == nil {
		defer body.Close()
		err = e.check(body)
	}
	switch {
	case err != nil:
	case e.Plan != nil:
		err = l.sendPlan(ctx, e, io.NewSectionReader(body, 0, e.BodySize))
	default:
		err = l.send(ctx, e, io.NewSectionReader(body, 0, e.BodySize), release)
	}
	if changed, ok := errors.AsType[*Reconsider](err); ok {
		return s.Reconsider(id, changed)
	}
	if errors.Is(err, errChanged) || body == nil && errors.Is(err, fs.ErrNotExist) {
		return s.endUnsent(id, api.Withdrawn, "its stored request is lost: "+err.Error())
	}
	return err
}

// send sends one request. If it returns an error, nothing has gone out.
func (l *sendLoop) send(ctx context.Context, e *Entry, body *io.SectionReader, release func()) error {
	s, id := l.store, e.ID
	sending, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	stopPreparing := context.AfterFunc(ctx, cancel)
	delivery, err := l.sender.Prepare(sending, e, body)
	if err != nil {
		return err
	}
	defer delivery.Close()
	if !stopPreparing() {
		return context.Cause(ctx)
	}
	defer context.AfterFunc(ctx, func() { time.AfterFunc(sendGrace, cancel) })()

	// From here on, a crash leaves Unknown and nothing is tried again.
	if err := s.Claim(e); err != nil {
		return err
	}
	if s.clock.left(e) <= 0 { // it may have expired while a slow disk stored the intent
		retryCommit(ctx, func() error { return s.endClaim(id, api.Expired, audit.Proposal, s.whyExpired(e)) })
		return nil
	}
	reply, err := delivery.Send()
	release()
	if err != nil {
		retryCommit(ctx, func() error { return s.markUnknown(id, "no reply came: "+err.Error()) })
		return nil
	}
	defer reply.Body.Close()
	if e.goesOn(reply.StatusCode) {
		retryCommit(ctx, func() error { return s.recordProgress(id, reply.StatusCode) })
		return nil
	}
	s.recordReply(ctx, id, reply)
	return nil
}

// retryCommit repeats the commit of something that has already happened, until the disk takes it, the proposal has been erased, or ctx ends.
func retryCommit(ctx context.Context, commit func() error) {
	for {
		if err := commit(); err == nil || errors.Is(err, store.ErrNotFound) || !retry.Sleep(ctx, firstRetry) {
			return
		}
	}
}
