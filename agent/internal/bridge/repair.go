package bridge

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/agent/internal/node"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/integrity"
	"github.com/hutch/hutch/internal/retry"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/sync/link"
	"github.com/hutch/hutch/sync/message"
)

// receipts holds, by "image NAME" or "model NAME", the push that gave the node each.
var receipts = store.Holds[receipt](store.Declare("push-receipts"))

// receipt is what an operator signed, so that the node can fetch it again without trusting the hub.
type receipt struct {
	What   string          `json:"what"`
	Name   string          `json:"name"`
	Stored identity        `json:"stored"`
	Signer string          `json:"signer"`
	Body   json.RawMessage `json:"body"`
	Data   message.Blob    `json:"data"`
}

// identity tells what the node made of a push from anything else of that name.
type identity struct {
	Digest string `json:"digest"` // of its file
	Source string `json:"source,omitempty"`
}

func imageIdentity(n node.Parts, name string) identity {
	img := n.Images.Record(name)
	return identity{img.Digest, img.Source}
}

func (r receipt) key() string { return r.What + " " + r.Name }

// keepReceipt remembers a push whose content the node has.
func (h *host) keepReceipt(c link.Command, stored identity) error {
	order, err := decode[message.Push](c.Body)
	if err != nil {
		return err
	}
	kept := receipt{What: order.What, Name: order.Name, Stored: stored, Signer: c.Signer, Body: c.Body, Data: *c.Data}
	var outdated []string
	for _, r := range h.receipts() {
		if holds, _ := h.standing(r); !holds {
			outdated = append(outdated, r.key())
		}
	}
	return h.DB.Commit(func(tx *audit.Tx) (err error) {
		for _, key := range outdated {
			err = errors.Join(err, receipts.In(tx.Tx).Delete([]byte(key)))
		}
		return errors.Join(err, receipts.Put(tx.Tx, kept.key(), kept))
	})
}

func (h *host) receipts() (all []receipt) {
	_ = h.DB.View(func(tx *bolt.Tx) error {
		return receipts.In(tx).ForEach(func(_, encoded []byte) error {
			var r receipt
			if json.Unmarshal(encoded, &r) == nil {
				all = append(all, r)
			}
			return nil
		})
	})
	return all
}

// standing reports whether a name still leads to what was pushed, and whether that is damaged.
func (h *host) standing(r receipt) (holds, damaged bool) {
	var now identity
	var problem error
	var hasFile bool
	if r.What == api.PushImage {
		now, problem, hasFile = imageIdentity(h.Parts, r.Name), h.Images.Problem(r.Name), h.Images.HasFile(r.Stored.Digest)
	} else {
		if m := h.Models.Added(r.Name); m != nil {
			now.Digest = m.Digest
		}
		problem, hasFile = h.Models.Problem(r.Name), h.Models.HasFile(r.Stored.Digest)
	}
	damaged = errors.Is(problem, integrity.ErrDamaged)
	// A damaged record identifies nothing. But had the name been given to something else, the pushed file would be gone.
	holds = now == r.Stored || now.Digest == "" && damaged && hasFile
	return holds, holds && damaged
}

// awaitsRepair reports whether a push is still that of something damaged. Its name may have been reused since.
func (h *host) awaitsRepair(c link.Command) bool {
	order, _ := decode[message.Push](c.Body)
	for _, r := range h.receipts() {
		if r.What == order.What && r.Name == order.Name && c.Data != nil && r.Data == *c.Data {
			_, damaged := h.standing(r)
			return damaged
		}
	}
	return false
}

// attempts spaces the repairs of one image or model, which fail for as long as the hub lacks it.
type attempts struct {
	backoff retry.Backoff
	next    time.Time
}

// repairPushed fetches again what was pushed and is damaged, until ctx ends.
func (h *host) repairPushed(ctx context.Context) {
	tried := map[string]*attempts{}
	for {
		still := map[string]*attempts{}
		for _, r := range h.receipts() {
			if _, damaged := h.standing(r); !damaged {
				continue
			}
			a := tried[r.key()]
			if a == nil {
				a = &attempts{backoff: retry.Backoff{Least: 10 * time.Minute, Most: 24 * time.Hour}}
			}
			still[r.key()] = a
			if time.Now().After(a.next) {
				a.next = time.Now().Add(a.backoff.Next())
				if err := h.repair(r); err != nil {
					slog.Error("fetch again what is damaged", r.What, r.Name, "error", err)
				}
			}
		}
		tried = still
		select {
		case <-h.Images.DamageFound():
			clear(tried) // it may be new damage to something that was repaired
		case <-h.Models.DamageFound():
			clear(tried)
		case <-time.After(time.Minute): // a damaged record gives no signal
		case <-ctx.Done():
			return
		}
		h.link.Restate()
	}
}

func (h *host) repair(r receipt) error {
	again := link.Command{Opened: &message.Opened{Message: message.Message{Body: r.Body, Data: &r.Data}, Signer: r.Signer}}
	if _, err := h.screenPush(again); err != nil {
		return err
	}
	if _, damaged := h.standing(r); !damaged { // screening has read it again
		return nil
	}
	detail := r.key() + " is damaged, so the node repeats the push that brought it"
	if err := h.DB.Append(audit.Record{Kind: audit.Config, Digest: r.Stored.Digest, Detail: detail}); err != nil {
		return err
	}
	h.link.Repair(r.Signer, r.Body, r.Data)
	return nil
}
