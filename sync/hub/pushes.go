package hub

import (
	"errors"
	"slices"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/report"
	"github.com/hutch/hutch/sync/view"
)

// maxKeptPushes is for how many of a node's images and models the hub keeps the data.
const maxKeptPushes = 64

// push is an image or model whose data the hub keeps, so that a node can replace a damaged copy.
type push struct {
	What   string `json:"what"`
	Name   string `json:"name"`
	SHA256 string `json:"sha256"`
}

// notePush remembers a push until its node has answered.
func notePush(tx *bolt.Tx, key string, o *message.Opened) error {
	var order message.Push
	if o.Data == nil || !decodes(o.Body, &order) {
		return nil
	}
	return openPushes.Put(tx, key, push{order.What, order.Name, o.Data.SHA256})
}

// settlePush keeps a push that is done, in place of the node's last one of that name.
func settlePush(tx *bolt.Tx, r *row[view.Command]) error {
	if !r.Value.State.Final() || openPushes.In(tx).Get([]byte(r.Key)) == nil {
		return nil
	}
	var p push
	if err := openPushes.Get(tx, r.Key, &p); err != nil {
		return err
	}
	err := openPushes.In(tx).Delete([]byte(r.Key))
	if r.Value.State != report.Done {
		return err
	}
	var done []push
	node := nameIn(addressIn(r.Key))
	_ = donePushes.Get(tx, node, &done) // it may have none
	done = slices.DeleteFunc(done, func(old push) bool { return old.What == p.What && old.Name == p.Name })
	done = append(done, p)
	return errors.Join(err, donePushes.Put(tx, node, done[max(0, len(done)-maxKeptPushes):]))
}

// pushedBlobs returns the digests of the data that the fleet's nodes may need again.
func (cs *Commands) pushedBlobs() (map[string]bool, error) {
	needed, nodes := map[string]bool{}, cs.nodes.List(Selector{})
	return needed, cs.db.View(func(tx *bolt.Tx) error {
		for _, n := range nodes {
			var done []push
			_ = donePushes.Get(tx, n.Name, &done) // it may have none
			for _, p := range done {
				needed[p.SHA256] = true
			}
		}
		return nil
	})
}
