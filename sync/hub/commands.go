package hub

import (
	"bytes"
	"context"
	"errors"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/report"
	"github.com/hutch/hutch/sync/view"
)

var commands = table[view.Command]{"command"}

// maxWaiting bounds the commands that wait for one node.
const maxWaiting = 10_000

// Post keeps a signed command for the node that it names. Posting one again changes nothing.
func (h *Hub) Post(signed []byte) (view.Command, error) {
	if len(signed) > message.MaxSize {
		return view.Command{}, invalid("%v: it may have %d bytes", message.Oversized, message.MaxSize)
	}
	roster, address := h.Roster(), message.Receiver(signed)
	o, err := message.Open(signed, h.fleet, address, roster.KeyOf)
	if err == nil && o.Expires <= time.Now().Unix() {
		err = message.Expired
	}
	if err == nil {
		err = roster.Operator(o.Signer).May(o.Kind)
	}
	if err != nil {
		return view.Command{}, invalid("%v", err)
	}
	n, err := h.Node(address)
	switch {
	case err != nil:
		return view.Command{}, err
	case n.Address != address || n.State == view.Revoked || n.State == view.Replaced:
		return view.Command{}, invalid("%s is not the address of a node in the fleet (see hutch fleet nodes)", address)
	case n.Waiting >= maxWaiting:
		return view.Command{}, invalid("%d commands wait for %s already", n.Waiting, n.Name)
	}
	c := view.Command{
		ID: o.ID, Node: n.Name, Expires: time.Unix(o.Expires, 0).UTC(), Key: roster.KeyOf(o.Signer),
		Answer: report.Answer{Kind: o.Kind, Signer: o.Signer, State: report.Waiting},
	}
	isPush := o.Kind == message.KindPush
	if isPush && len(o.Bytes) > 0 { // a node that needs it again will ask for it as for any other data
		if err := durable.WriteFile(h.blobPath(o.Data.SHA256), o.Bytes); err != nil {
			return view.Command{}, err
		}
	}
	if o.Data != nil && (isPush || len(o.Bytes) == 0) {
		h.holdBlob(*o.Data, c.Expires)
	}
	err = h.commit(func(tx *bolt.Tx) error {
		r, err := commands.get(tx, keyOf(c.ID, address))
		if err != nil || r.Number != 0 {
			c = r.Value
			return err
		}
		r.Value, r.Open = c, true
		if err := commands.put(tx, r); err != nil {
			return err
		}
		tx.OnCommit(func() { h.countMail(address, 1) })
		return errors.Join(queues.In(tx).Put(numbered(address, r.Number), signed), h.foresee(tx, r, o))
	})
	return c, err
}

// foresee shows what a command is going to do.
func (h *Hub) foresee(tx *bolt.Tx, r *row[view.Command], o *message.Opened) error {
	var dispatch message.Dispatch
	var target message.Target
	switch {
	case o.Kind == message.KindDispatch && (o.Body == nil || decodes(o.Body, &dispatch)):
		return standIn(tx, r.Key, r.Value, dispatch.Task)
	case o.Kind == message.KindPush:
		return notePush(tx, r.Key, o)
	case o.Kind == message.KindCancel && decodes(o.Body, &target):
		// The node may have the dispatch all the same. Then this command ends it, and its report tells.
		first, err := commands.get(tx, keyOf(target.Task, addressIn(r.Key)))
		if err != nil || first.Value.Kind != message.KindDispatch || first.Value.State != report.Waiting {
			return err
		}
		return h.settle(tx, first, report.Cancelled, "cancelled by fleet:"+o.Signer)
	}
	return nil
}

// settle takes a command out of its node's queue.
func (h *Hub) settle(tx *bolt.Tx, r *row[view.Command], state report.State, reason string) (err error) {
	address := addressIn(r.Key)
	if queued := numbered(address, r.Number); queues.In(tx).Get(queued) != nil {
		err = queues.In(tx).Delete(queued)
		tx.OnCommit(func() { h.countMail(address, -1) })
	}
	r.Value.State, r.Value.Reason, r.Open = state, reason, !state.Final()
	if r.Value.Kind == message.KindDispatch {
		err = errors.Join(err, standIn(tx, r.Key, r.Value, nil))
	}
	return errors.Join(err, settlePush(tx, r), commands.put(tx, r))
}

// takeAnswer also keeps that of a command which went straight to the broker.
func (h *Hub) takeAnswer(tx *bolt.Tx, m *member, part report.Part, content []byte) error {
	var answer report.Answer
	r, err := commands.get(tx, keyOf(part.ID, m.Address()))
	if err != nil || part.Seq < r.Seq || part.ID == "" || !decodes(content, &answer) {
		return err
	}
	r.Seq, r.Value.ID, r.Value.Node, r.Value.Answer = part.Seq, part.ID, m.Name, answer
	return h.settle(tx, r, answer.State, answer.Reason)
}

// dropCommands settles those that wait for a node, where judge gives them a state.
func (h *Hub) dropCommands(tx *bolt.Tx, address string, judge func(*row[view.Command]) (report.State, string)) error {
	var keys []string
	cursor, prefix := queues.In(tx).Cursor(), []byte(address+"\n")
	for key, _ := cursor.Seek(prefix); bytes.HasPrefix(key, prefix); key, _ = cursor.Next() {
		keys = append(keys, string(commands.order().In(tx).Get(key[len(prefix):])))
	}
	for _, key := range keys {
		r, err := commands.get(tx, key)
		if state, reason := judge(r); err == nil && state != "" {
			err = h.settle(tx, r, state, reason)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Commands lists those that have no final answer, or all.
func (h *Hub) Commands(f Filter) (view.Page[view.Command], error) {
	return list(h.db, commands, f, func(r *row[view.Command]) (view.Command, bool) { return r.Value, true })
}

// Await returns a command once it has a final answer, or as it stands when ctx ends.
func (h *Hub) Await(ctx context.Context, id string) (c view.Command, err error) {
	for {
		changed := h.Changed()
		if err := h.db.View(func(tx *bolt.Tx) error {
			r, err := commands.find(tx, id)
			if err == nil {
				c = r.Value
			}
			return err
		}); err != nil || c.State.Final() {
			return c, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return c, nil
		}
	}
}
