package hub

import (
	"errors"
	"fmt"
	"io"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/report"
	"github.com/hutch/hutch/sync/view"
)

var proposalTable = table[view.SignedProposal]{"proposal"}

// Proposals keeps the nodes' proposals as they were signed, with their bodies and attachments.
type Proposals struct {
	db    *database
	fleet string
	nodes *Nodes
}

func (ps *Proposals) show(tx *bolt.Tx, r *row[view.SignedProposal]) (view.Proposal, bool) {
	r.Value.Decisions = showDecisions(tx, r.Key)
	address := addressIn(r.Key)
	return view.Proposal{SignedProposal: r.Value, Address: address, Enrolment: ps.nodes.at(address).Signed}, true
}

func (ps *Proposals) take(tx *bolt.Tx, m *member, part report.Part, signed []byte) error {
	p, _, forged := message.Read[api.Proposal](signed, ps.fleet, message.Hub, message.KindProposal, m.Key)
	r, err := proposalTable.get(tx, keyOf(part.ID, m.Address()))
	genuine := forged == nil && p.ID == part.ID && p.Node == m.Name && partID.MatchString(p.Task)
	sameTask := r.Number == 0 || r.Value.Task == p.Task // or one proposal could fill the index of tasks' proposals
	if err != nil || !genuine || !sameTask || part.Seq < r.Seq {
		return err
	}
	was := proposalMark(r)
	r.Value, r.Seq, r.Open = view.SignedProposal{Proposal: p, Signed: string(signed)}, part.Seq, p.State.Unsent() || p.State == api.Unknown
	err = putProposal(tx, r, was)
	return errors.Join(err, proposed.In(tx).Put(numbered(keyOf(p.Task, m.Address()), r.Number), []byte(r.Key)))
}

// List returns those that wait for a person or to be sent, or all.
func (ps *Proposals) List(f Filter) (view.Page[view.Proposal], error) {
	return list(ps.db, proposalTable, f, ps.show)
}

// Find returns a proposal by its id, or the start of that.
func (ps *Proposals) Find(id string) (p view.Proposal, err error) {
	r, err := proposalTable.find(ps.db, id)
	if err != nil {
		return p, err
	}
	err = ps.db.View(func(tx *bolt.Tx) error {
		p, _ = ps.show(tx, &r)
		return nil
	})
	return p, err
}

// Of returns a task's first thousand, oldest first.
func (ps *Proposals) Of(task view.Task) (made []view.Proposal, err error) {
	err = ps.db.View(func(tx *bolt.Tx) error {
		for _, key := range withPrefix(tx, proposed, taskKey(task)+"\n") {
			r, err := proposalTable.get(tx, string(key))
			if err != nil || len(made) == maxPage {
				return err
			}
			if r.Number != 0 {
				p, _ := ps.show(tx, r)
				made = append(made, p)
			}
		}
		return nil
	})
	return made, err
}

// Body writes a proposal's body, once all of it has arrived.
func (ps *Proposals) Body(p view.Proposal, to io.Writer) error {
	return ps.section(p, 0, p.BodySize, to)
}

// Attachment writes one of a proposal's, by its place in the list.
func (ps *Proposals) Attachment(p view.Proposal, index int, to io.Writer) error {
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
	return ps.section(p, offset, p.Attachments[index].Size, to)
}

func (ps *Proposals) section(p view.Proposal, offset, size int64, to io.Writer) error {
	name := fileName(report.KindBody, keyOf(p.ID, p.Address))
	switch {
	case size == 0:
		return nil
	case size > report.MaxBody:
		return invalid("a body of more than %d MiB stays on its node: read it there", report.MaxBody>>20)
	case ps.db.held(name, report.BodyVersion) < offset+size:
		return fmt.Errorf("it has not arrived from %s yet", p.Node)
	}
	_, err := ps.db.copyFile(name, report.BodyVersion, 0, &sectionWriter{to, offset, size})
	return err
}

// sectionWriter passes on the bytes of one section.
type sectionWriter struct {
	to         io.Writer
	skip, left int64
}

func (w *sectionWriter) Write(p []byte) (n int, err error) {
	from := min(w.skip, int64(len(p)))
	wanted := p[from:min(from+w.left, int64(len(p)))]
	w.skip, w.left = w.skip-from, w.left-int64(len(wanted))
	if len(wanted) > 0 {
		_, err = w.to.Write(wanted)
	}
	return len(p), err
}
