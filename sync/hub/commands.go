package hub

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/notify"
	"github.com/hutch/hutch/internal/retry"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/report"
	"github.com/hutch/hutch/sync/view"
)

var commandTable = table[view.Command]{"command"}

// allQueues hold the commands that have no answer, the older ones first.
var allQueues = []store.Bucket{queues, heldBack}

// laterKinds are commands that the first release lacks, beside the inquiries.
var laterKinds = []message.Kind{message.KindRunSchedule, message.KindStandingAdd, message.KindStandingRemove}

// maxWaiting bounds the commands that wait for one node.
const maxWaiting = 10_000

// Commands holds operators' commands until their nodes have answered, and then the answers.
type Commands struct {
	db         *database
	keys       *Keys
	nodes      *Nodes
	blobs      *Blobs
	deliveries *deliveries
}

// Post keeps a signed command for the node that it names. Posting one again changes nothing.
func (cs *Commands) Post(signed []byte) (view.Command, error) {
	if len(signed) > message.MaxEncryptable {
		return view.Command{}, invalid("%v: it may have %d bytes", message.Oversized, message.MaxEncryptable)
	}
	roster, address := cs.keys.Roster(), message.Receiver(signed)
	o, err := message.Open(signed, cs.keys.fleet, address, roster.KeyOf)
	if err == nil && o.Expires <= time.Now().Unix() {
		err = message.Expired
	}
	if err == nil {
		err = roster.Operator(o.Signer).May(o.Kind)
	}
	if err != nil {
		return view.Command{}, invalid("%v", err)
	}
	n, err := cs.nodes.Find(address)
	switch {
	case err != nil:
		return view.Command{}, err
	case n.Address != address || n.State == view.Revoked || n.State == view.Replaced:
		return view.Command{}, invalid("%s is not the address of a node in the fleet (see hutch fleet nodes)", address)
	case n.Waiting >= maxWaiting:
		return view.Command{}, invalid("%d commands wait for %s already", n.Waiting, n.Name)
	case !n.Encrypts && (o.Kind.IsInquiry() || slices.Contains(laterKinds, o.Kind)):
		return view.Command{}, invalid("%s runs the first release, which has no command %s (upgrade hutch on it)", n.Name, o.Kind)
	case !n.Encrypts && o.Signer == message.Admin && !roster.KeyOf(message.Admin).Equal(cs.keys.Founder()):
		return view.Command{}, invalid("%s runs the first release, which knows only the first admin's key (upgrade hutch on it)", n.Name)
	}
	c := view.Command{
		ID: o.ID, Node: n.Name, Expires: time.Unix(o.Expires, 0).UTC(), Key: roster.KeyOf(o.Signer),
		Answer: report.Answer{Kind: o.Kind, Signer: o.Signer, State: report.Waiting},
	}
	readDecision(&c, o)
	isPush := o.Kind == message.KindPush
	if isPush && len(o.Bytes) > 0 { // a node that needs it again will ask for it as for any other data
		if err := durable.WriteFile(cs.blobs.path(o.Data.SHA256), o.Bytes); err != nil {
			return view.Command{}, err
		}
	}
	if o.Data != nil && (isPush || len(o.Bytes) == 0) {
		cs.blobs.keepUntil(*o.Data, c.Expires)
	}
	if upgrade := new(message.Upgrade); o.Kind == message.KindUpgrade && decodes(o.Body, upgrade) && upgrade.Pack.Valid() {
		cs.blobs.keepUntil(upgrade.Pack, c.Expires)
	}
	err = cs.db.commit(func(tx *bolt.Tx) error {
		r, err := commandTable.get(tx, keyOf(c.ID, address))
		if err != nil || r.Number != 0 {
			c = r.Value
			return err
		}
		r.Value, r.Open = c, true
		if err := cs.enqueue(tx, r, signed); err != nil {
			return err
		}
		c = r.Value
		return cs.showExpected(tx, r, o)
	})
	return c, err
}

// showExpected shows what a command is going to do, before its node has answered.
func (cs *Commands) showExpected(tx *bolt.Tx, r *row[view.Command], o *message.Opened) error {
	var dispatch message.Dispatch
	var target message.Target
	switch {
	case o.Kind == message.KindDispatch && (o.Body == nil || decodes(o.Body, &dispatch)):
		return putPlaceholder(tx, r.Key, r.Value, dispatch.Task)
	case o.Kind == message.KindDecide:
		return cs.orderDecision(tx, r)
	case o.Kind == message.KindPush:
		return notePush(tx, r.Key, o)
	case o.Kind == message.KindRecall:
		return cs.takeRecall(tx, r, o)
	case o.Kind == message.KindCancel && decodes(o.Body, &target):
		// The node may have the dispatch all the same. Then this command ends it, and its report tells.
		first, err := commandTable.get(tx, keyOf(target.Task, addressIn(r.Key)))
		if err != nil || first.Value.Kind != message.KindDispatch {
			return err
		}
		return cs.withhold(tx, first, "cancelled by fleet:"+o.Signer)
	}
	return nil
}

// settle takes a command out of its node's queue.
func (cs *Commands) settle(tx *bolt.Tx, r *row[view.Command], state report.State, reason string) (err error) {
	address := addressIn(r.Key)
	for _, queue := range allQueues {
		if queued := numbered(address, r.Number); queue.In(tx).Get(queued) != nil {
			err = queue.In(tx).Delete(queued)
			tx.OnCommit(func() { cs.deliveries.count(address, -1) })
		}
	}
	r.Value.Unsent = r.Value.Unsent && state != report.Refused // what a backup holds as unsent may have gone out since
	r.Value.State, r.Value.Reason, r.Open = state, reason, !state.Final()
	if r.Value.Kind == message.KindDispatch {
		err = errors.Join(err, putPlaceholder(tx, r.Key, r.Value, nil))
	}
	return errors.Join(err, settlePush(tx, r), commandTable.put(tx, r))
}

// takeAnswer also keeps that of a command which went straight to the broker.
func (cs *Commands) takeAnswer(tx *bolt.Tx, m *member, part report.Part, content []byte) error {
	var answer report.Answer
	r, err := commandTable.get(tx, keyOf(part.ID, m.Address()))
	if err != nil || part.Seq < r.Seq || part.ID == "" || !decodes(content, &answer) {
		return err
	}
	if answer.Kind.IsInquiry() && answer.Result == nil {
		answer.Result = r.Value.Result // a node drops a result that the hub has, and may repeat the answer without it
	}
	r.Seq, r.Value.ID, r.Value.Node, r.Value.Answer = part.Seq, part.ID, m.Name, answer
	r.Value.Unsent = false
	return cs.settle(tx, r, answer.State, answer.Reason)
}

// noteAnswerWaits is told of a part that the quota has declined. If that is an answer, the next command need not wait for it.
func (cs *Commands) noteAnswerWaits(tx *bolt.Tx, address string, part report.Part) error {
	r, err := commandTable.get(tx, keyOf(part.ID, address))
	if err != nil || part.Kind != report.KindAnswer || r.Number == 0 || r.Value.State != report.Waiting {
		return err
	}
	return cs.settle(tx, r, report.Accepted, "its answer waits on the node, whose quota is used up (raise hutch hub serve --quota)")
}

// waitingFor returns the commands in a node's queue, oldest first.
func waitingFor(tx *bolt.Tx, address string) (rows []*row[view.Command], err error) {
	for _, queue := range allQueues {
		for number := range withPrefix(tx, queue, address+"\n") {
			r, err := commandTable.at(tx, number)
			if err != nil {
				return nil, err
			}
			rows = append(rows, r)
		}
	}
	return rows, nil
}

// settleWaiting puts those of a node's waiting commands in a state for which why gives a reason.
func (cs *Commands) settleWaiting(tx *bolt.Tx, address string, state report.State, why func(view.Command) string) error {
	rows, err := waitingFor(tx, address)
	for _, r := range rows {
		if reason := why(r.Value); reason != "" {
			err = errors.Join(err, cs.settle(tx, r, state, reason))
		}
	}
	return err
}

// refuseWaiting is settleWaiting with the state Refused, for every node.
func (cs *Commands) refuseWaiting(tx *bolt.Tx, why func(view.Command) string) (err error) {
	for _, address := range cs.deliveries.addresses(func(*delivery) bool { return true }) {
		err = errors.Join(err, cs.settleWaiting(tx, address, report.Refused, why))
	}
	return err
}

// resend sends again what has had no answer, until it expires.
func (cs *Commands) resend(ctx context.Context) {
	for retry.Sleep(ctx, time.Second) {
		now := time.Now()
		for _, address := range cs.deliveries.addresses(func(d *delivery) bool { return now.After(d.due) }) {
			if err := cs.dropExpired(address, now); err != nil {
				slog.Error("drop expired commands", "node", address, "error", err)
			}
			cs.greetIfAbsent(address)
			cs.deliveries.restart(address, false)
		}
	}
}

// dropExpired commits only if there is something to drop.
func (cs *Commands) dropExpired(address string, now time.Time) error {
	var rows []*row[view.Command]
	_ = cs.db.View(func(tx *bolt.Tx) (err error) {
		rows, err = waitingFor(tx, address)
		return err
	})
	if !slices.ContainsFunc(rows, func(r *row[view.Command]) bool { return now.After(r.Value.Expires) }) {
		return nil
	}
	return cs.db.commit(func(tx *bolt.Tx) error {
		return cs.settleWaiting(tx, address, report.Expired, func(c view.Command) string {
			if now.After(c.Expires) {
				return "it expired before the node had answered"
			}
			return ""
		})
	})
}

// List returns those that have no final answer, or all. It leaves out the results of inquiries, which are large.
func (cs *Commands) List(f Filter) (view.Page[view.Command], error) {
	return list(cs.db, commandTable, f, func(_ *bolt.Tx, r *row[view.Command]) (view.Command, bool) {
		shown := r.Value
		if shown.Kind.IsInquiry() {
			shown.Result = nil
		}
		return shown, true
	})
}

// Paused returns the latest commands that their nodes have put off.
func (cs *Commands) Paused() ([]view.Command, error) {
	const most = 20
	page, err := list(cs.db, commandTable, Filter{Limit: most}, func(_ *bolt.Tx, r *row[view.Command]) (view.Command, bool) {
		return r.Value, r.Value.Paused()
	})
	return page.Items, err
}

// Await returns a command once it has a final answer, or as it stands when ctx ends.
func (cs *Commands) Await(ctx context.Context, id string) (view.Command, error) {
	return cs.await(ctx, id, false)
}

func (cs *Commands) await(ctx context.Context, id string, orPaused bool) (view.Command, error) {
	for {
		changed := cs.db.changed.Next()
		r, err := commandTable.find(cs.db, id)
		if err != nil || r.Value.State.Final() || orPaused && r.Value.Paused() || notify.Wait(ctx, changed) != nil {
			return r.Value, err
		}
	}
}
