package console

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/hutch/hutch/agent/internal/node"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/sync/hub"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/report"
)

// fleet is the Backend of a hub's console. It can show, and pass on what a browser has signed.
type fleet struct{ hub *hub.Hub }

// OfHub returns a hub's Backend.
func OfHub(h *hub.Hub) Backend { return fleet{h} }

func (f fleet) Place() Place {
	browsers := slices.DeleteFunc(slices.Clone(f.hub.Roster().Operators), func(o message.Operator) bool { return !o.Browser })
	return Place{Name: "fleet", Fleet: f.hub.Admin().Fingerprint(), Admin: f.hub.Admin(), Operators: browsers}
}

func (f fleet) Changed() (proposals, tasks <-chan struct{}) { return f.hub.Changed(), nil }

// convert turns one of the hub's pages into the console's.
func convert[From, To any](from hub.Page[From], item func(From) To) Page[To] {
	page := Page[To]{Items: []To{}, Next: next(from.Next)}
	for _, each := range from.Items {
		page.Items = append(page.Items, item(each))
	}
	return page
}

func hubFilter(f Filter) (hub.Filter, error) {
	before, err := position(f.After)
	return hub.Filter{Node: f.Node, All: f.All, Before: before, Limit: pageSize}, err
}

func (f fleet) Proposals(filter Filter) (Page[api.Proposal], error) {
	var found hub.Page[hub.Proposal]
	which, err := hubFilter(filter)
	if filter.Task != "" {
		found, err = f.proposalsOf(Ref{filter.Node, filter.Task})
	} else if err == nil {
		found, err = f.hub.Proposals(which)
	}
	return convert(found, func(p hub.Proposal) api.Proposal { return p.Proposal }), err
}

// proposalsOf has a task's latest alone. With the task itself missing, there may be any number.
func (f fleet) proposalsOf(ref Ref) (page hub.Page[hub.Proposal], err error) {
	task, err := find(f.hub, ref, f.hub.Task)
	if err != nil {
		return hub.Page[hub.Proposal]{Next: 1}, nil //nolint:nilerr // a proposal reaches the hub before its task
	}
	all, err := f.hub.ProposalsOf(task)
	slices.Reverse(all)
	page.Items = all[:min(len(all), pageSize)]
	page.Next = uint64(len(all) - len(page.Items))
	return page, err
}

// find looks on the named node first, since ids are only unique within one. A node that was replaced has lost its name.
func find[Item any](h *hub.Hub, ref Ref, get func(key string) (Item, error)) (Item, error) {
	if n, err := h.Node(ref.Node); err == nil {
		if item, err := get(ref.ID + "/" + n.Address); !errors.Is(err, store.ErrNotFound) {
			return item, err
		}
	}
	return get(ref.ID)
}

func (f fleet) Proposal(ref Ref) (Vouched, error) {
	p, err := find(f.hub, ref, f.hub.Proposal)
	return Vouched{p.Proposal, p.Signed, p.Enrolment}, err
}

// piped reads what write writes, and then its error.
func piped(write func(io.Writer) error) io.ReadCloser {
	reader, writer := io.Pipe()
	go func() { writer.CloseWithError(write(writer)) }()
	return reader
}

func (f fleet) Body(ref Ref, attachment string) (io.ReadCloser, error) {
	p, err := find(f.hub, ref, f.hub.Proposal)
	at := slices.IndexFunc(p.Attachments, func(a api.Attachment) bool { return a.Name == attachment })
	switch {
	case err != nil:
		return nil, err
	case attachment == "":
		return piped(func(to io.Writer) error { return f.hub.Body(p, to) }), nil
	case at < 0:
		return nil, fmt.Errorf("attachment %s: %w", attachment, store.ErrNotFound)
	}
	return piped(func(to io.Writer) error { return f.hub.Attachment(p, at, to) }), nil
}

func (f fleet) Tasks(filter Filter) (Page[api.Task], error) {
	which, err := hubFilter(filter)
	if err != nil {
		return Page[api.Task]{}, err
	}
	found, err := f.hub.Tasks(which)
	return convert(found, func(t hub.Task) api.Task { return t.Task.Task }), err
}

func (f fleet) Task(ref Ref) (Task, error) {
	task, err := find(f.hub, ref, f.hub.Task)
	if err != nil {
		return Task{}, err
	}
	n, err := f.hub.Node(task.Address)
	return Task{Task: task.Task.Task, Checkpoints: append([]api.Checkpoint{}, task.Checkpoints...), Enrolment: n.Enrolment}, err
}

func (f fleet) Log(ctx context.Context, ref Ref, follow bool, emit func(api.Event) error) error {
	task, err := find(f.hub, ref, f.hub.Task)
	if err != nil {
		return err
	}
	events := piped(func(to io.Writer) error { return f.hub.Events(ctx, task, true, follow, to) })
	defer events.Close()
	return api.Events(events, emit)
}

func (f fleet) Outputs(ref Ref) (io.ReadCloser, error) {
	task, err := find(f.hub, ref, f.hub.Task)
	if err != nil {
		return nil, err
	}
	return piped(func(to io.Writer) error { return f.hub.Outputs(task, to) }), nil
}

func (f fleet) Audit(name string, q audit.Query) (Page[Record], error) {
	var n hub.Node
	var err error
	if name != "" {
		if n, err = f.hub.Node(name); err != nil {
			return Page[Record]{}, err
		}
	}
	found, err := f.hub.Audit(n.Address, q)
	return convert(found, func(r hub.Record) Record { return Record{r.Node, r.Record} }), err
}

// Act waits for the node's answer, if that node is there to give one.
func (f fleet) Act(ctx context.Context, _ Person, action Action) (any, error) {
	const patience = 15 * time.Second
	command, err := f.hub.Post([]byte(action.Signed))
	if errors.Is(err, hub.ErrInvalid) {
		return nil, node.Invalid(err)
	} else if err != nil {
		return nil, err
	}
	if n, _ := f.hub.Node(command.Node); n.Online {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		if answered, err := f.hub.Await(ctx, command.ID+"/"+n.Address); err == nil {
			command = answered
		}
	}
	switch {
	case !command.State.Final():
		return map[string]string{"queued": fmt.Sprintf("Signed, and waiting for %s to answer. The hub keeps it for a day.", command.Node)}, nil
	case command.State != report.Done:
		return nil, refusal(node.ErrConflict, "%s did not do it: %s", command.Node, command.Reason)
	}
	return map[string]any{"sent": command.Result}, nil // a rewind's answer lists the writes that stay done
}
