package self

import (
	"archive/tar"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/hutch/hutch/agent/internal/errkind"
	"github.com/hutch/hutch/agent/internal/gate"
	"github.com/hutch/hutch/agent/internal/queue"
	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/units"
)

// startOrFindChild starts a task for the VM's request. A VM that was taken back to a checkpoint and asks for
// the same again gets the child that it has forgotten, so that the child's writes are not repeated.
func (c *call) startOrFindChild() (string, error) {
	if id := c.guest.Position().Children[c.ID]; c.Again && id != "" {
		if _, err := c.Tasks.Get(id); err == nil {
			return id, nil
		}
	}
	if c.BodyLost {
		return "", gate.ErrCutOff
	}
	if c.task.Snapshot().InspectOnly {
		return "", errkind.Conflict("this VM only looks into another task, so it starts no children")
	}
	done, err := c.awaitDescribing()
	if err != nil {
		return "", err
	}
	defer done()
	spool, err := durable.Create(c.Tasks.Dir(c.task.ID))
	if err != nil {
		return "", err
	}
	defer spool.Discard()
	asked, inputs, err := readChild(space.Metered(c.HTTP.Body, c.guest.Disk().Meter(space.Half, 0)), spool, c.cfg.Limits)
	if err != nil {
		return "", err
	}
	digest, err := childDigest(asked, io.NewSectionReader(inputs, 0, inputs.Size()))
	if err != nil {
		return "", errkind.Invalid(fmt.Errorf("the inputs are not a tar: %w", err))
	}
	earlier, err := c.Tasks.Below(c.task.ID)
	if err != nil {
		return "", err
	}
	for _, child := range earlier {
		if child.StartedBy == c.task.ID && child.Asked == digest && child.State != api.Cancelled && c.guest.ClaimChild(c.ID, child.ID) {
			return child.ID, c.DB.Append(audit.Record{Kind: audit.Child, Task: c.task.ID, Digest: digest, Detail: "met its child " + child.ID + " again"})
		}
	}
	// Claimed before it exists, so that an identical request beside this one cannot take it.
	id := store.NewID()
	c.guest.ClaimChild(c.ID, id)
	if err = c.submitChild(id, digest, asked, inputs); err != nil {
		c.guest.UnclaimChild(c.ID)
	}
	return id, err
}

// childDigest leaves out the dates of the inputs, which differ each time that a step writes them.
func childDigest(asked api.Child, inputs io.Reader) (string, error) {
	hash := sha256.New()
	err := json.NewEncoder(hash).Encode(asked)
	for in := tar.NewReader(inputs); err == nil; {
		var header *tar.Header
		if header, err = in.Next(); err == nil {
			fmt.Fprintf(hash, "%q %d %o %q %d\n", header.Name, header.Typeflag, header.Mode, header.Linkname, header.Size)
			if header.Typeflag == tar.TypeGNUSparse || len(header.PAXRecords["GNU.sparse.major"]+header.PAXRecords["GNU.sparse.map"]) > 0 {
				return "", errors.New("it has a sparse file") // a few bytes could stand for any number
			}
			_, err = io.Copy(hash, in)
		}
	}
	if !errors.Is(err, io.EOF) {
		return "", err
	}
	return fmt.Sprintf("%x", hash.Sum(nil)), nil
}

func (c *call) submitChild(id, digest string, asked api.Child, inputs io.Reader) error {
	if c.guest.Gate().Rehearsing() {
		return errkind.Conflict("a step with plan: true cannot start a child task, whose writes would not be rehearsed (start it in another step)")
	}
	cfg, parent := c.cfg, c.task.Snapshot()
	left, err := c.allowance(&parent)
	if err != nil {
		return err
	}
	spec, err := childSpec(parent.ID, c.guest.Spec(), asked, left)
	if err := cmp.Or(checkAllowance(cfg, left), errkind.Invalid(err), c.checkBothFit(spec.Memory)); err != nil {
		return err
	}
	pin, err := c.allowChildImage(&parent, spec)
	if err != nil {
		return err
	}
	own, err := c.guest.Spec().Rules()
	if err != nil {
		return err
	}
	// What the VM has forgotten, its new child may repeat.
	inherited := parent.Inherited
	at := c.guest.Position()
	if parent.Attempt > 0 {
		at.Task, at.Ledger = c.task.ID, c.guest.Gate().Ledger()
		_, forgotten, err := c.Tasks.Sent(c.task.ID, at)
		inherited = slices.Concat(inherited, forgotten)
		if err != nil {
			return err
		}
	}
	submission := api.Submission{Spec: spec}
	var lost []string // still named, so that no stored secret stands in for one
	for _, name := range parent.Lent {
		if s, err := c.Secrets.Lent(c.task.ID, name); err == nil {
			s.Hosts = slices.Clone(s.Hosts)
			submission.Secrets = append(submission.Secrets, s)
		} else {
			lost = append(lost, name)
		}
	}
	bounds := slices.Concat([]taskstore.Bound{{Task: c.task.ID, Grants: own, ImagePin: pin, Schedule: parent.Schedule}}, parent.Bounds)
	family := taskstore.Ancestry{Ancestors: slices.Concat([]string{c.task.ID}, parent.Ancestors), Bounds: bounds, Asked: digest}
	_, err = c.Queue.SubmitFor(c.ctx, parent.Principal(), submission, inputs, queue.Origin{
		Adjust: func(child *taskstore.Record) {
			child.ID, child.Reason, child.Lent, child.Inherited = id, "started by "+c.task.ID, lost, inherited
			child.Restored = parent.Restored
			child.Ancestry, child.Lineage = family, api.Lineage{StartedBy: c.task.ID, Depth: len(family.Bounds)}
		},
		Along: func(tx *audit.Tx) error {
			tx.Record(audit.Record{Kind: audit.Child, Task: c.task.ID, Digest: digest, Detail: "started child " + id})
			var err error
			left.Children, err = childrenLeft(tx.Tx, cfg, &parent) // counted again where no other can commit
			return cmp.Or(err, checkAllowance(cfg, left))
		},
	})
	return err
}

// checkBothFit refuses a child that could only start once its parent is parked, if the parent cannot be parked.
func (c *call) checkBothFit(memory units.Size) error {
	if c.guest.Attached() && (c.cfg.Limits.Running < 2 || c.guest.Spec().Memory+memory > c.cfg.MemoryBudget()) {
		return errkind.Conflict("the child does not fit beside this task, which cannot be parked while a terminal or a command is attached " +
			"(limits.running and limits.memory in hutch.yaml)")
	}
	return nil
}
