package hub

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/report"
	"github.com/hutch/hutch/sync/view"
)

var proposals = table[view.SignedProposal]{"proposal"}

func (h *Hub) showProposal(r *row[view.SignedProposal]) (view.Proposal, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	address := addressIn(r.Key)
	return view.Proposal{SignedProposal: r.Value, Address: address, Enrolment: h.byAddress[address].Signed}, true
}

func (h *Hub) takeProposal(tx *bolt.Tx, m *member, part report.Part, signed []byte) error {
	p, _, forged := message.Read[api.Proposal](signed, h.fleet, message.Hub, message.KindProposal, m.Key)
	r, err := proposals.get(tx, keyOf(part.ID, m.Address()))
	if genuine := forged == nil && p.ID == part.ID && p.Node == m.Name && partID.MatchString(p.Task); err != nil || !genuine || part.Seq < r.Seq {
		return err
	}
	r.Value, r.Seq, r.Open = view.SignedProposal{Proposal: p, Signed: string(signed)}, part.Seq, p.State.Unsent() || p.State == api.Unknown
	err = proposals.put(tx, r)
	return errors.Join(err, proposed.In(tx).Put(numbered(keyOf(p.Task, m.Address()), r.Number), []byte(r.Key)))
}

// Proposals lists those that wait for a person or to be sent, or all.
func (h *Hub) Proposals(f Filter) (view.Page[view.Proposal], error) {
	return list(h.db, proposals, f, h.showProposal)
}

// Proposal finds one by its id, or the start of that.
func (h *Hub) Proposal(id string) (p view.Proposal, err error) {
	err = h.db.View(func(tx *bolt.Tx) error {
		r, err := proposals.find(tx, id)
		if err == nil {
			p, _ = h.showProposal(r)
		}
		return err
	})
	return p, err
}

// ProposalsOf returns a task's first thousand, oldest first.
func (h *Hub) ProposalsOf(task view.Task) (made []view.Proposal, err error) {
	err = h.db.View(func(tx *bolt.Tx) error {
		cursor, prefix := proposed.In(tx).Cursor(), []byte(taskKey(task)+"\n")
		for at, key := cursor.Seek(prefix); bytes.HasPrefix(at, prefix) && len(made) < maxPage; at, key = cursor.Next() {
			r, err := proposals.get(tx, string(key))
			if err != nil {
				return err
			}
			if r.Number != 0 {
				p, _ := h.showProposal(r)
				made = append(made, p)
			}
		}
		return nil
	})
	return made, err
}

// Body writes a proposal's body, once all of it has arrived.
func (h *Hub) Body(p view.Proposal, to io.Writer) error { return h.section(p, 0, p.BodySize, to) }

// Attachment writes one of a proposal's, by its place in the list.
func (h *Hub) Attachment(p view.Proposal, index int, to io.Writer) error {
	if index < 0 || index >= len(p.Attachments) {
		return invalid("proposal %s has %d attachments", p.ID, len(p.Attachments))
	}
	var offset int64
	if p.BodySize <= report.MaxBody {
		offset = p.BodySize
	}
	for _, earlier := range p.Attachments[:index] {
		offset += earlier.Size
	}
	return h.section(p, offset, p.Attachments[index].Size, to)
}

func (h *Hub) section(p view.Proposal, offset, size int64, to io.Writer) error {
	name := fileName(report.KindBody, keyOf(p.ID, p.Address))
	switch {
	case size == 0:
		return nil
	case size > report.MaxBody:
		return invalid("a body of more than %d MiB stays on its node: read it there", report.MaxBody>>20)
	case h.held(name, report.BodyVersion) < offset+size:
		return fmt.Errorf("it has not arrived from %s yet", p.Node)
	}
	_, err := h.copyFile(name, report.BodyVersion, 0, &window{to, offset, size})
	return err
}

// window passes on the bytes of one section.
type window struct {
	to         io.Writer
	skip, left int64
}

func (w *window) Write(p []byte) (n int, err error) {
	from := min(w.skip, int64(len(p)))
	wanted := p[from:min(from+w.left, int64(len(p)))]
	w.skip, w.left = w.skip-from, w.left-int64(len(wanted))
	if len(wanted) > 0 {
		_, err = w.to.Write(wanted)
	}
	return len(p), err
}
