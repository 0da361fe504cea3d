package hub

import (
	"bytes"
	"context"
	"encoding/binary"
	"log/slog"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/retry"
	"github.com/hutch/hutch/sync/report"
	"github.com/hutch/hutch/sync/view"
)

// inFlight is how many of a node's commands are sent before the first is answered.
const inFlight = 16

// mailbox is the hub's memory of a node that has commands waiting, or may lack the latest keys. All of it is under Hub.mu.
type mailbox struct {
	waiting int
	sent    uint64 // the number of the last command that went out
	keys    bool   // the node has not yet said that it has the roster
	due     time.Time
	backoff retry.Backoff
}

func (h *Hub) mailbox(address string) *mailbox {
	if h.mail[address] == nil {
		h.mail[address] = &mailbox{backoff: retry.Backoff{Least: 4 * time.Second, Most: 5 * time.Minute}}
	}
	return h.mail[address]
}

func (h *Hub) loadMail(tx *bolt.Tx) error {
	return queues.In(tx).ForEach(func(key, _ []byte) error {
		address, _, _ := bytes.Cut(key, []byte("\n"))
		h.mailbox(string(address)).waiting++
		return nil
	})
}

// countMail is told of each command that joins or leaves a queue.
func (h *Hub) countMail(address string, more int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	box := h.mailbox(address)
	box.waiting += more
	if more < 0 || box.due.IsZero() {
		box.backoff.Reset()
		box.due = time.Now().Add(box.backoff.Next())
	}
	h.deliver(address)
	h.changed.Raise()
}

// prompt sends a node the roster until it has it. The caller holds mu.
func (h *Hub) prompt(address string) {
	h.mailbox(address).keys = true
	h.rewindMail(address)
}

// rewindMail sends a node's commands again from the first. The caller holds mu.
func (h *Hub) rewindMail(address string) {
	if box := h.mail[address]; box != nil {
		box.backoff.Reset()
		box.sent, box.due = 0, time.Now().Add(box.backoff.Next())
		h.deliver(address)
	}
}

// deliver sends those of the first commands that have not gone out. The caller holds mu.
func (h *Hub) deliver(address string) {
	box := h.mail[address]
	if box.waiting == 0 && !box.keys {
		delete(h.mail, address)
		return
	}
	h.send(nameIn(address), func() (letters [][]byte) {
		_ = h.db.View(func(tx *bolt.Tx) error {
			h.mu.Lock()
			defer h.mu.Unlock()
			if box.keys {
				letters = append(letters, h.signedRoster)
			}
			cursor, prefix := queues.In(tx).Cursor(), []byte(address+"\n")
			key, signed := cursor.Seek(prefix)
			for n := 0; n < inFlight && bytes.HasPrefix(key, prefix); n++ {
				if number := binary.BigEndian.Uint64(key[len(prefix):]); number > box.sent {
					letters, box.sent = append(letters, bytes.Clone(signed)), number
				}
				key, signed = cursor.Next()
			}
			return nil
		})
		return letters
	})
}

func (h *Hub) withMail(pick func(*mailbox) bool) (addresses []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for address, box := range h.mail {
		if pick(box) {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// remind sends again what has had no answer, until it expires.
func (h *Hub) remind(ctx context.Context) {
	for ticker := time.Tick(time.Second); ctx.Err() == nil; {
		select {
		case <-ticker:
		case <-ctx.Done():
		}
		now := time.Now()
		for _, address := range h.withMail(func(box *mailbox) bool { return now.After(box.due) }) {
			if err := h.dropExpired(address, now); err != nil {
				slog.Error("drop expired commands", "node", address, "error", err)
			}
			h.mu.Lock()
			if box := h.mail[address]; box != nil {
				box.sent, box.due = 0, now.Add(box.backoff.Next())
				h.deliver(address)
			}
			h.mu.Unlock()
		}
	}
}

// dropExpired commits only if there is something to drop.
func (h *Hub) dropExpired(address string, now time.Time) error {
	found := false
	_ = h.db.View(func(tx *bolt.Tx) error {
		return h.dropCommands(tx, address, func(r *row[view.Command]) (report.State, string) {
			found = found || now.After(r.Value.Expires)
			return "", ""
		})
	})
	if !found {
		return nil
	}
	return h.commit(func(tx *bolt.Tx) error {
		return h.dropCommands(tx, address, func(r *row[view.Command]) (report.State, string) {
			if now.After(r.Value.Expires) {
				return report.Expired, "it expired before the node had answered"
			}
			return "", ""
		})
	})
}
