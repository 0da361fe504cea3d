package node

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/hutch/hutch/agent/internal/gate"
	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/units"
)

// startChild starts a task for the VM's request. A VM that was taken back and
// asks for the same again gets the child that it has forgotten, whose writes stay done once.
func (r *run) startChild(ctx context.Context, cfg *config.Config, call gate.ServiceCall) (string, error) {
	n := r.node
	if id := r.where().Children[call.ID]; call.Again && id != "" {
		if _, err := n.job(id); err == nil {
			return id, nil
		}
	}
	if call.BodyLost {
		return "", errCutOff
	}
	if n.snapshot(r.job).InspectOnly {
		return "", conflict("this VM only looks into another task, so it starts no children")
	}
	done, err := r.awaitDescribing(ctx)
	if err != nil {
		return "", err
	}
	defer done()
	spool, err := durable.Create(n.dir(r.id))
	if err != nil {
		return "", err
	}
	defer spool.Discard()
	asked, inputs, err := readChild(space.Metered(call.HTTP.Body, r.shares.disk.Meter(space.Half, 0)), spool, cfg.Limits)
	if err != nil {
		return "", err
	}
	digest, err := childDigest(asked, io.NewSectionReader(inputs, 0, inputs.Size()))
	if err != nil {
		return "", Invalid(fmt.Errorf("the inputs are not a tar: %w", err))
	}
	earlier, err := n.descendants(r.id)
	if err != nil {
		return "", err
	}
	for _, child := range earlier {
		if child.StartedBy == r.id && child.Asked == digest && child.State != api.Cancelled && r.claim(call.ID, child.ID) {
			return child.ID, n.DB.Append(audit.Record{Kind: audit.Child, Task: r.id, Digest: digest, Detail: "met its child " + child.ID + " again"})
		}
	}
	// Claimed before it exists, so that an identical request beside this one cannot take it.
	id := store.NewID()
	r.claim(call.ID, id)
	if err = r.submitChild(ctx, cfg, id, digest, asked, inputs); err != nil {
		r.unclaim(call.ID)
	}
	return id, err
}

var errCutOff = errors.New("a restore of the VM cut this request off: send it again")

// claim ties a child to a request, unless the VM knows of that child already.
func (r *run) claim(request uint64, child string) (claimed bool) {
	r.advance(func(at *position) {
		if claimed = !at.knows(child); claimed {
			known := map[uint64]string{}
			maps.Copy(known, at.Children)
			known[request], at.Children = child, known
		}
	})
	return claimed
}

func (r *run) unclaim(request uint64) {
	r.advance(func(at *position) {
		at.Children = maps.Clone(at.Children)
		delete(at.Children, request)
	})
}

func (at *position) knows(child string) bool {
	return slices.Contains(slices.Collect(maps.Values(at.Children)), child)
}

// readChild decodes a request, and keeps the inputs after it in spool.
func readChild(body io.Reader, spool *durable.File, limits config.Limits) (asked api.Child, inputs *io.SectionReader, err error) {
	head := &io.LimitedReader{R: body, N: int64(limits.TaskFile)}
	decoder := json.NewDecoder(head)
	var description json.RawMessage
	if err := decoder.Decode(&description); head.N == 0 {
		return asked, nil, Invalid(fmt.Errorf("the child's description is larger than %v (limits.task_file in hutch.yaml)", limits.TaskFile))
	} else if err != nil {
		return asked, nil, Invalid(fmt.Errorf("the child's description: %w", err))
	}
	if err := checkValues(countJSON(description), limits); err != nil {
		return asked, nil, err
	}
	strict := json.NewDecoder(bytes.NewReader(description))
	strict.DisallowUnknownFields()
	if err := strict.Decode(&asked); err != nil {
		return asked, nil, Invalid(fmt.Errorf("the child's description: %w", err))
	}
	rest := io.MultiReader(decoder.Buffered(), body)
	if _, err := io.CopyN(io.Discard, rest, 1); err != nil && !errors.Is(err, io.EOF) { // the line break
		return asked, nil, err
	}
	size, err := io.Copy(spool, io.LimitReader(rest, int64(limits.WriteBody)+1))
	if size > int64(limits.WriteBody) {
		err = Invalid(fmt.Errorf("the child's inputs are larger than %v (limits.write_body in hutch.yaml)", limits.WriteBody))
	}
	return asked, io.NewSectionReader(spool, 0, size), err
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

func (r *run) submitChild(ctx context.Context, cfg *config.Config, id, digest string, asked api.Child, inputs io.Reader) error {
	n, parent := r.node, r.node.snapshot(r.job)
	left, err := n.allowance(cfg, &parent)
	if err != nil {
		return err
	}
	spec, err := childSpec(parent.ID, r.spec, asked, left)
	if err := cmp.Or(checkAllowance(cfg, left), Invalid(err), r.checkBothFit(cfg, spec.Memory)); err != nil {
		return err
	}
	pin, err := r.allowChildImage(cfg, &parent, spec)
	if err != nil {
		return err
	}
	own, err := r.spec.Rules()
	if err != nil {
		return err
	}
	// What the VM has forgotten, its new child may repeat.
	inherited := parent.Inherited
	if at := r.where(); parent.Attempt > 0 {
		at.Task, at.Ledger = r.id, r.gate.Ledger()
		_, forgotten, err := n.sent(r.id, at)
		inherited = slices.Concat(inherited, forgotten)
		if err != nil {
			return err
		}
	}
	submission := api.Submission{Spec: spec}
	var lost []string // still named, so that no stored secret stands in for one
	for _, name := range parent.Lent {
		if s, err := n.Secrets.Lent(r.id, name); err == nil {
			s.Hosts = slices.Clone(s.Hosts)
			submission.Secrets = append(submission.Secrets, s)
		} else {
			lost = append(lost, name)
		}
	}
	bounds := slices.Concat([]bound{{Task: r.id, Grants: own, ImagePin: pin, Schedule: parent.Schedule}}, parent.Bounds)
	family := kin{Ancestors: slices.Concat([]string{r.id}, parent.Ancestors), Bounds: bounds, Asked: digest}
	_, err = n.submit(ctx, Principal{UID: parent.OwnerUID, Name: parent.Owner, Admin: parent.Trusted}, submission, inputs, origin{
		adjust: func(child *record) {
			child.ID, child.Reason, child.Lent, child.Inherited = id, "started by "+r.id, lost, inherited
			child.Restored = parent.Restored
			child.kin, child.Lineage = family, api.Lineage{StartedBy: r.id, Depth: len(family.Bounds)}
		},
		along: func(tx *audit.Tx) error {
			tx.Record(audit.Record{Kind: audit.Child, Task: r.id, Digest: digest, Detail: "started child " + id})
			var err error
			left.Children, err = childrenLeft(tx.Tx, cfg, &parent) // counted again where no other can commit
			return cmp.Or(err, checkAllowance(cfg, left))
		},
	})
	return err
}

// checkBothFit refuses a child that could only start once its parent is parked, where that cannot be.
func (r *run) checkBothFit(cfg *config.Config, memory units.Size) error {
	r.mu.Lock()
	visited := r.visitors > 0
	r.mu.Unlock()
	if (visited || r.node.snapshot(r.job).Stdin) && (cfg.Limits.Running < 2 || r.spec.Memory+memory > memoryBudget(cfg)) {
		return conflict("the child does not fit beside this task, which cannot be parked while a terminal or a command is attached (limits.running and limits.memory in hutch.yaml)")
	}
	return nil
}
