package link

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/report"
)

// accepted holds, by id, the commands that wait for their data or take long.
var accepted = store.Declare("accepted")

const maxAccepted = 256

// pendingCommand is a command that is accepted, and not yet carried out.
type pendingCommand struct {
	Number  uint64          `json:"number"`
	Message message.Message `json:"message"` // its Data is nil if it needs none
	Signer  string          `json:"signer"`
	Key     message.Key     `json:"key"`
	Later   postponement    `json:"later,omitzero"`
	Excerpt Excerpt         `json:"excerpt,omitzero"`
	// Deployment is the one that it is a part of, if no operator has sent it.
	Deployment string `json:"deployment,omitempty"`
}

func (c pendingCommand) opened() *message.Opened {
	return &message.Opened{Message: c.Message, Signer: c.Signer}
}

func (l *Link) pendingCommands() (pending []pendingCommand) {
	_ = l.log.View(func(tx *bolt.Tx) error {
		return accepted.In(tx).ForEach(func(_, encoded []byte) error {
			var c pendingCommand
			if json.Unmarshal(encoded, &c) == nil {
				pending = append(pending, c)
			}
			return nil
		})
	})
	slices.SortFunc(pending, func(a, b pendingCommand) int { return cmp.Compare(a.Number, b.Number) })
	return pending
}

func (l *Link) isPending(id string) (pending bool) {
	_ = l.log.View(func(tx *bolt.Tx) error {
		pending = accepted.In(tx).Get([]byte(id)) != nil
		return nil
	})
	return pending
}

func (l *Link) accept(c Command, needsData bool) {
	if len(l.pendingCommands()) >= maxAccepted {
		return // the hub sends it again, and lets decisions, cancels and recalls pass it
	}
	stored := pendingCommand{Message: c.Message, Signer: c.Signer, Key: l.Keys.Roster().KeyOf(c.Signer), Deployment: c.Deployment}
	if !needsData {
		stored.Message.Data = nil
	}
	l.starting.Lock() // keeps the sweep away from data whose command is not yet stored
	defer l.starting.Unlock()
	if needsData && len(c.Bytes) > 0 {
		if err := l.blobs.write(*c.Data, 0, c.Bytes); err != nil {
			l.storeResult(c, nil, fmt.Errorf("the node cannot store its data: %w (check its disk, and send it again)", err))
			return
		}
	}
	l.commit(func(tx *audit.Tx) (err error) {
		stored.Number, err = accepted.In(tx.Tx).NextSequence()
		return errors.Join(err, accepted.Put(tx.Tx, c.ID, stored), l.answer(tx, c, report.Answer{State: report.Accepted}))
	})
	l.queued.Raise()
}

var errForHost = errors.New("the command is for the host")

// withdraw cancels a task whose dispatch waits for its data, or has not arrived. For any other command it returns errForHost.
func (l *Link) withdraw(cancel Command) error {
	var target message.Target
	if cancel.Kind != message.KindCancel || json.Unmarshal(cancel.Body, &target) != nil {
		return errForHost
	}
	withdrawn := report.Answer{State: report.Cancelled, Reason: "cancelled by " + cancel.Principal()}
	l.starting.Lock()
	defer l.starting.Unlock()
	for _, c := range l.pendingCommands() {
		if c.Message.ID == target.Task && c.Message.Kind == message.KindDispatch {
			defer l.queued.Raise()
			return l.log.Commit(func(tx *audit.Tx) error {
				return l.answer(tx, l.command(c.opened()), withdrawn)
			})
		}
	}
	if !message.IsTaskID(target.Task) || l.answered(target.Task).State != report.Waiting {
		return errForHost
	}
	// The broker may still bring the dispatch, which will then count as a replay.
	dispatch := message.Message{Kind: message.KindDispatch, ID: target.Task, Expires: cancel.Expires + rememberFor}
	unseen := l.command(&message.Opened{Message: dispatch, Signer: cancel.Signer})
	if _, err := l.host.Screen(unseen); errors.Is(err, ErrTaskExists) {
		return errForHost
	}
	return l.log.Commit(func(tx *audit.Tx) error { return l.answer(tx, unseen, withdrawn) })
}

// work carries out accepted commands, oldest first, as their data arrives.
func (l *Link) work(ctx context.Context) {
	later := postponed{}
	for ctx.Err() == nil {
		queued, contact := l.queued.Next(), l.changed.Next()
		var again <-chan time.Time
		for _, c := range l.pendingCommands() {
			l.tryPending(ctx, c, later)
		}
		l.starting.Lock()
		left := l.pendingCommands()
		l.blobs.sweep(left)
		l.starting.Unlock()
		explainWaits(l, left)
		if len(left) > 0 {
			again = time.After(time.Minute) // one may expire, and a new day brings a new allowance
			l.markUrgent()
		}
		if !later.keep(left) {
			contact = nil
		}
		select {
		case <-queued:
		case <-contact:
		case <-again:
		case <-ctx.Done():
		}
	}
}

func (l *Link) tryPending(ctx context.Context, stored pendingCommand, later postponed) {
	c := l.command(stored.opened())
	c.Retries, c.Deployment = stored.Later.Count, stored.Deployment
	l.starting.Lock()
	unlock := sync.OnceFunc(l.starting.Unlock)
	defer unlock()
	err := l.authorize(c.Opened)
	if stored.Deployment != "" { // it cancels its own commands, so they outlast a long transfer and a rotation of the admin's key
		if errors.Is(err, message.Expired) {
			err = nil
		}
	} else if err == nil && !stored.Key.Equal(l.Keys.Roster().KeyOf(c.Signer)) {
		err = fmt.Errorf("the key of %s has been replaced", c.Signer)
	}
	switch {
	case ctx.Err() != nil, l.answered(c.ID).State.Final():
		return
	case err == nil && (later.holds(l, stored) || l.mustWait(c.Message) || c.Data != nil && l.blobs.size(*c.Data) < c.Data.Size):
		return
	}
	l.begun = c.ID
	if c.Kind != message.KindDispatch { // the others can take minutes
		unlock()
	}
	if stored.Excerpt.Of != "" {
		c.Fetched = stored.Excerpt
		c.Fetched.path = l.blobs.path(*c.Data)
	} else if err == nil && c.Data != nil {
		content, openErr := l.blobs.open(*c.Data)
		err, c.Content = openErr, content
		if err == nil {
			defer content.Close()
		} else if errors.Is(err, errDamaged) {
			// Not before the command is refused, or the same damage would be fetched for it again.
			defer os.Remove(l.blobs.path(*c.Data))
		}
	}
	var result any
	if err == nil {
		err = l.screenLate(c)
	}
	if err == nil && c.Kind == message.KindRekey {
		err = l.Keys.rekey(ctx, c.ID, l.Redial)
	} else if err == nil {
		result, err = l.host.Obey(ctx, c)
	}
	if lacks, ok := errors.AsType[*Lacks](err); ok {
		unlock()
		fetchMore(l, stored, lacks)
	} else if ctx.Err() == nil && errors.Is(err, ErrLater) {
		unlock()
		later.add(l, stored, err)
	} else if ctx.Err() == nil {
		l.storeResult(c, result, err)
	}
}

// wanted returns the command whose data is to be fetched next. A push comes last, and within its daily allowance.
func (l *Link) wanted() (found *pendingCommand) {
	for _, c := range l.pendingCommands() {
		switch data := c.Message.Data; {
		case data == nil || l.blobs.size(*data) >= data.Size:
		case !isRationed(c.Message.Kind):
			return &c
		case found == nil && l.pushedToday(0) < l.host.Settings().PushDaily:
			found = &c
		}
	}
	return found
}

// pushedToday counts more bytes, and returns the day's total.
func (l *Link) pushedToday(more int64) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if day := l.now() / secondsInDay; day != l.state.PushDay {
		l.state.PushDay, l.state.Pushed = day, 0
	}
	l.state.Pushed += more
	return l.state.Pushed
}

// takeData stores what the hub sent for a command.
func (l *Link) takeData(c *pendingCommand, offset int64, a ack) {
	const storeEvery = 4 << 20 // what a crash can add to a day's allowance
	if !l.isPending(c.Message.ID) {
		return // if it was refused as damaged, this piece would spoil the next command with that data
	}
	err := errors.New("the hub does not have its data (send it again)")
	if !a.Missing && len(a.data) > 0 {
		err = l.blobs.write(*c.Message.Data, offset, a.data)
	}
	if more := int64(len(a.data)); isRationed(c.Message.Kind) && l.pushedToday(more)%storeEvery < more {
		_ = l.log.Append() // the log reports its own failures
	}
	if err != nil {
		l.storeResult(l.command(c.opened()), nil, err)
	}
	paused := isRationed(c.Message.Kind) && l.pushedToday(0) >= l.host.Settings().PushDaily
	if err != nil || paused || offset+int64(len(a.data)) >= c.Message.Data.Size {
		l.queued.Raise()
	}
}
