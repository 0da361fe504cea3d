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

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
)

// Sender reaches upstreams for the book.
type Sender interface {
	// Prepare does all that can fail before a write's first byte, on a fresh
	// connection. After any error but a *Reconsider, it is tried again later.
	Prepare(ctx context.Context, e *Entry, body *io.SectionReader) (Delivery, error)
}

// Delivery is a write that is ready to go.
type Delivery interface {
	// Send is called at most once, and must not try twice.
	Send() (*http.Response, error)
	Close()
}

// Reconsider says that an approval no longer holds.
type Reconsider struct {
	State  api.ProposalState // Denied, Stale, Pending for more approvers, or Approved for a shorter life
	Reason string

	Approvers       int           // with Pending
	Preview, Effect string        // with Stale
	Expire          time.Duration // if set, its life from now on, counted from its creation
}

func (r *Reconsider) Error() string { return r.Reason }

const (
	firstRetry = time.Second
	lastRetry  = time.Minute
	// sendGrace is how long a stopping node waits for writes that are under way.
	sendGrace = 10 * time.Second
)

// Run sends what is approved and expires what is old, until ctx ends.
func (b *Store) Run(ctx context.Context, courier Sender) {
	var senders sync.WaitGroup
	defer senders.Wait()
	var busy sync.Map // the ids that have a sender
	slots := newSlots()
	for ctx.Err() == nil {
		changed := b.Changed()
		open, err := b.unsent()
		wake := time.Duration(0)
		for _, e := range open {
			if e.Sending {
				continue
			}
			left := b.clock.left(e)
			if left <= 0 {
				err = errors.Join(err, b.expire(e))
				continue
			}
			wake = min(cmp.Or(wake, lastRetry), left) // the date may jump meanwhile
			if e.State != api.Approved || e.Opaque {
				continue
			}
			if _, taken := busy.LoadOrStore(e.ID, true); !taken {
				senders.Go(func() {
					b.persist(ctx, courier, e.ID, e.URL, slots)
					busy.Delete(e.ID)
					b.changed.Raise() // it may have been approved anew since this sender last looked
				})
			}
		}
		if err != nil {
			wake = firstRetry
		}
		var alarm <-chan time.Time
		if wake > 0 {
			alarm = time.After(wake)
		}
		select {
		case <-changed:
		case <-alarm:
		case <-ctx.Done():
		}
	}
	if open, _ := b.unsent(); len(open) > 0 || b.hasRates() {
		_ = b.log.Commit(func(tx *audit.Tx) error { return b.clock.save(tx.Tx) }) // else they age from the last change
	}
}

// Retry makes approved writes that could not be sent try again now.
func (b *Store) Retry() { b.retry.Raise() }

// persist tries a write until it has gone or is no longer approved.
func (b *Store) persist(ctx context.Context, courier Sender, id, url string, slots *slots) {
	for delay := firstRetry; ; delay = min(2*delay, lastRetry) {
		retry := b.retry.Next()
		release, taken := slots.take(ctx, url)
		if !taken {
			return
		}
		err := b.attempt(ctx, courier, id, release)
		if err == nil || errors.Is(err, errOvertaken) || ctx.Err() != nil {
			return
		}
		_, _ = b.update(id, func(e *Entry, tx *audit.Tx) error {
			reason := "not sent yet, and will be tried again: " + err.Error()
			if e.State != api.Approved || e.Reason == reason {
				return errOvertaken
			}
			e.Reason = reason
			tx.Record(e.record(audit.Proposal))
			return nil
		})
		select {
		case <-time.After(delay):
		case <-retry:
		case <-ctx.Done():
			return
		}
	}
}

// attempt calls release once the upstream has answered, so that slow replies hold up no other write.
func (b *Store) attempt(ctx context.Context, courier Sender, id string, release func()) error {
	defer release()
	e, err := b.Get(id)
	if err != nil || e.State != api.Approved || e.Sending {
		return errOvertaken
	}
	if err := b.log.Admit(ctx); err != nil { // on a full disk its reply could not be kept
		return err
	}
	body, err := b.Body(e)
	if err == nil {
		defer body.Close()
		err = e.check(body)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, errChanged) {
		return b.close(id, api.Withdrawn, "its stored request is lost: "+err.Error())
	}
	if err != nil {
		return err
	}
	sending, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	stopPreparing := context.AfterFunc(ctx, cancel)
	delivery, err := courier.Prepare(sending, e, io.NewSectionReader(body, 0, e.BodySize))
	if changed := (*Reconsider)(nil); errors.As(err, &changed) {
		return b.Reconsider(id, changed)
	}
	if err != nil {
		return err
	}
	defer delivery.Close()
	if !stopPreparing() {
		return context.Cause(ctx)
	}
	defer context.AfterFunc(ctx, func() { time.AfterFunc(sendGrace, cancel) })()

	// From here on, a crash leaves Unknown and nothing is tried again.
	if err := b.Claim(e); err != nil {
		return err
	}
	if b.clock.left(e) <= 0 { // a slow disk can take long over the intent
		b.insist(ctx, func() error { return b.relent(e) })
		return nil
	}
	reply, err := delivery.Send()
	release()
	if err != nil {
		b.insist(ctx, func() error { return b.lose(id, "no reply came: "+err.Error()) })
		return nil
	}
	defer reply.Body.Close()
	b.record(ctx, id, reply)
	return nil
}

// insist repeats the commit of something that has happened, until the disk takes it.
func (b *Store) insist(ctx context.Context, commit func() error) {
	for commit() != nil {
		select {
		case <-time.After(firstRetry):
		case <-ctx.Done():
			return
		}
	}
}
