package link

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/mqtt"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/report"
)

var (
	inbox = store.Declare("inbox") // a command's id: its answer
	// inboxByExpiry has expiry and id as keys. Its sequence is the horizon: ids
	// that expired by then are forgotten, so whatever expired by then is refused, by any clock.
	inboxByExpiry = store.Declare("inbox-by-expiry")
)

// rememberFor is how many seconds past its expiry a command's id is kept.
const rememberFor = 30 * 24 * 60 * 60

// longKinds are the commands that take long, and so are stored first and carried out one at a time.
var longKinds = []message.Kind{message.KindApply, message.KindPush, message.KindRekey, message.KindBroker, message.KindUpgrade}

type ack struct {
	report.Ack
	data []byte
}

// receive returns why a message counts for nothing.
func (l *Link) receive(ctx context.Context, m mqtt.Message) error {
	switch {
	case len(m.Payload) > message.MaxSize:
		return message.Oversized
	case m.Retained:
		return message.Retained
	}
	signed, err := l.Keys.decrypt(m.Payload)
	if err != nil {
		return err
	}
	if kind := message.KindOf(signed); kind == message.KindKeys || kind == message.KindHubKey {
		return l.takeKeys(signed)
	} else if kind == message.KindDesired || kind == message.KindEnrol {
		return l.Desired.take(signed)
	}
	roster := l.Keys.Roster()
	o, err := message.Open(signed, l.fleet, l.address, func(signer string) message.Key {
		if signer == message.Hub {
			return roster.Hub
		}
		return roster.KeyOf(signer)
	})
	switch {
	case err != nil:
		return err
	case o.Signer == message.Hub:
		return l.takeAck(o)
	case o.To == message.Anyone:
		return message.Misaddressed
	case l.probing:
		return nil // the hub sends it again
	}
	return l.takeCommand(ctx, o)
}

func (l *Link) takeAck(o *message.Opened) error {
	a := ack{data: o.Bytes}
	if o.Kind != message.KindAck || json.Unmarshal(o.Body, &a.Ack) != nil {
		return message.WronglySigned // the hub's key is good for nothing else
	}
	if a.Echo {
		select {
		case l.echoes <- a.Re:
		default: // the hub asks again
		}
		return nil
	}
	if o.To == message.Anyone && (a.Re != "" || !l.hubIsRestored(a)) {
		return nil // that greeting is for the nodes that a restored hub has not yet heard
	}
	if a.Re == "" {
		select {
		case l.asked <- a.Time:
		default:
		}
	}
	select {
	case l.acks <- a:
	default: // the report is sent again
	}
	return nil
}

func (l *Link) takeKeys(signed []byte) error {
	version := l.Keys.Roster().Version
	rotated, err := l.Keys.learn(signed)
	if rotated {
		l.redial.Raise() // what is under way, or retained, may be for the old key
	}
	if rotated || version != l.Keys.Roster().Version {
		l.queued.Raise()
	}
	return err
}

// commit is for a change that the hub will cause again if it fails.
func (l *Link) commit(change func(*audit.Tx) error) {
	if err := l.log.Commit(change); err != nil {
		slog.Error("store a message from the fleet", "error", err)
	}
}

func (l *Link) takeCommand(ctx context.Context, o *message.Opened) error {
	var seen, forgotten, posted bool
	done := l.snapshotDone()
	_ = l.log.View(func(tx *bolt.Tx) error {
		seen, forgotten = inbox.In(tx).Get([]byte(o.ID)) != nil, o.Expires <= int64(inboxByExpiry.In(tx).Sequence())
		key := keyOf(report.KindAnswer, o.ID)
		change := outbox.In(tx).Get([]byte(key))
		posted = change != nil && binary.BigEndian.Uint64(change) != done[key]
		return nil
	})
	switch {
	case seen:
		if !posted || l.isFull(report.KindAnswer) {
			l.answerAgain(o.ID)
		}
		return message.Replayed
	case forgotten:
		return message.Expired
	}
	c := l.command(o)
	l.mu.Lock()
	c.Arrived = time.Now().Add(time.Duration(l.now()-time.Now().Unix()) * time.Second)
	l.mu.Unlock()
	err, needsData := l.authorize(o), false
	if err == nil && o.Kind == message.KindDispatch && l.mustWait(o.Message) {
		l.accept(c, true)
		return nil
	}
	if err == nil {
		needsData, err = l.host.Screen(c)
	}
	switch {
	case err != nil:
		l.storeResult(c, nil, err)
		if errors.Is(err, message.Expired) {
			return err
		}
	case o.Kind.IsInquiry():
		l.inquiries.start(ctx, l, c)
	case needsData && o.Data != nil && len(o.Bytes) == 0, slices.Contains(longKinds, o.Kind):
		l.accept(c, needsData)
	default:
		l.obey(ctx, c)
	}
	return nil
}

func (l *Link) command(o *message.Opened) Command {
	c := Command{Opened: o, Content: bytes.NewReader(o.Bytes)}
	c.Done = func(tx *audit.Tx) error { return l.answer(tx, c, report.Answer{State: report.Done}) }
	c.DoneWith = func(tx *audit.Tx, result any) error {
		encoded, err := json.Marshal(result)
		return errors.Join(err, l.answer(tx, c, report.Answer{State: report.Done, Result: encoded}))
	}
	return c
}

// authorize judges a command by the present keys and time.
func (l *Link) authorize(o *message.Opened) error {
	operator, revocation := l.Keys.Roster().Operator(o.Signer), l.Keys.revocation()
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case revocation != nil:
		return errRevoked
	case o.Expires <= l.now():
		return message.Expired
	case operator.Browser && !slices.Contains(l.member.Allows, AllowBrowser):
		return errors.New("this node obeys no key in a browser (use the command line, or join with --allow browser)")
	}
	return operator.May(o.Kind)
}

// MayDispatch reports whether a principal has a key that may. That is not known until a list of keys has arrived.
func (l *Link) MayDispatch(principal string) (may, known bool) {
	roster := l.Keys.Roster()
	may = slices.ContainsFunc(roster.Operators, func(o message.Operator) bool {
		return principalOf(o.Name) == principal && o.May(message.KindDispatch) == nil
	})
	return may, may || roster.Version > 0
}

func (l *Link) obey(ctx context.Context, c Command) {
	if c.Kind == message.KindRecall {
		l.storeResult(c, nil, takeBack(l, c))
		return
	}
	var result any
	err := l.withdraw(c)
	if errors.Is(err, errForHost) {
		result, err = l.host.Obey(ctx, c)
	}
	if ctx.Err() == nil {
		l.storeResult(c, result, err)
	}
}

// storeResult stores a command's answer, unless Done has.
func (l *Link) storeResult(c Command, result any, err error) {
	if l.answered(c.ID).State.Final() {
		return
	}
	answer := report.Answer{State: report.Done}
	switch {
	case errors.Is(err, message.Expired):
		now := time.Now().UTC().Format(time.RFC3339)
		answer = report.Answer{State: report.Expired, Reason: "it expired before the node could carry it out; the node's clock says " + now}
	case err != nil:
		answer = report.Answer{State: report.Refused, Reason: text.Clip(err.Error(), 2048)}
	case result != nil:
		answer.Result, _ = json.Marshal(result)
	}
	l.commit(func(tx *audit.Tx) error { return l.answer(tx, c, answer) })
}

// answered returns a command's answer, which is Waiting if it has none.
func (l *Link) answered(id string) report.Answer {
	answer := report.Answer{State: report.Waiting}
	_ = l.log.View(func(tx *bolt.Tx) error { return inbox.Get(tx, id, &answer) })
	return answer
}

// answer stores, audits and posts where a command stands.
func (l *Link) answer(tx *audit.Tx, c Command, answer report.Answer) error {
	answer.Kind, answer.Signer = message.Kind(text.Clip(string(c.Kind), 40)), c.Signer
	record := audit.Record{
		Kind: audit.Fleet, Principal: "fleet:" + c.Signer, Method: string(answer.Kind), State: string(answer.State), Message: c.ID, Detail: answer.Reason,
	}
	if c.Kind == message.KindDispatch {
		record.Task = c.ID
	}
	tx.Record(record)
	tx.OnCommit(l.markUrgent)
	var err error
	if answer.State.Final() {
		err = accepted.In(tx.Tx).Delete([]byte(c.ID))
	}
	return errors.Join(err, l.forgetOld(tx.Tx), inbox.Put(tx.Tx, c.ID, answer), post(tx.Tx, c.ID, report.KindAnswer),
		inboxByExpiry.In(tx.Tx).Put(append(store.Key(uint64(c.Expires)), c.ID...), []byte{}))
}

// forgetOld drops more ids than are added, so the inbox levels off. It goes by the hub's time and
// the board's together, since a horizon that one wrong clock put in the future would refuse everything.
func (l *Link) forgetOld(tx *bolt.Tx) (err error) {
	l.mu.Lock()
	limit := min(l.hubTime(), time.Now().Unix()) - rememberFor
	l.mu.Unlock()
	order := inboxByExpiry.In(tx)
	for range 2 {
		key, _ := order.Cursor().First()
		if key == nil || int64(binary.BigEndian.Uint64(key)) > limit {
			break
		}
		key = bytes.Clone(key)
		err = errors.Join(err, order.SetSequence(binary.BigEndian.Uint64(key)), inbox.In(tx).Delete(key[8:]), order.Delete(key))
	}
	return err
}

// answerAgain is for a hub that has lost an answer. It writes nothing, since anyone at the broker can cause it.
func (l *Link) answerAgain(id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.again) < maxParts && !slices.Contains(l.again, id) {
		l.again = append(l.again, id)
	}
}
