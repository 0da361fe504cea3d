// Package hubconsole puts the web console in front of a hub. It can show the fleet, and pass on what a browser has signed.
package hubconsole

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/console"
	"github.com/hutch/hutch/internal/httpapi"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/sync/hub"
	"github.com/hutch/hutch/sync/report"
	"github.com/hutch/hutch/sync/view"
)

// Start serves a hub's console until ctx ends.
func Start(ctx context.Context, h *hub.Hub) (*console.Service, error) {
	settings := config.NewFile(h.Dir().Config())
	if _, err := settings.Current(); err != nil {
		return nil, err
	}
	return console.Start(ctx, console.Host{
		Backend: backend{h}, Dir: h.Dir(), Config: settings, Events: h.Events.Log(),
		// A paired browser may see everything. Each node decides what it may do, by the browser's key.
		Roles: func(uint32, string) []string { return []string{"approve", "admin"} },
		Audit: func(principal, detail string) error {
			slog.Info(detail, "by", principal)
			return nil
		},
	}), nil
}

// backend implements console.Backend.
type backend struct{ hub *hub.Hub }

func (b backend) Place() console.Place {
	place := console.Place{Name: "fleet", Fleet: b.hub.Keys.Founder().Fingerprint(), Admin: b.hub.Keys.Founder().String()}
	for _, operator := range b.hub.Keys.Roster().Operators {
		if operator.Browser {
			place.Operators = append(place.Operators, operator)
		}
	}
	return place
}

func (b backend) StatusOf(err error) int { return httpapi.StatusOf(err) }

func (b backend) Changed() (proposals, tasks <-chan struct{}) { return b.hub.Changed(), nil }

// convert turns one of the hub's pages into the console's.
func convert[From, To any](from view.Page[From], item func(From) To) console.Page[To] {
	page := console.Page[To]{Items: []To{}, Next: console.FormatPosition(from.Next)}
	for _, each := range from.Items {
		page.Items = append(page.Items, item(each))
	}
	return page
}

func hubFilter(f console.Filter) (hub.Filter, error) {
	before, err := console.ParsePosition(f.After)
	return hub.Filter{Node: f.Node, All: f.All, Before: before, Limit: console.PageSize}, err
}

func (b backend) Proposals(filter console.Filter) (console.Page[api.Proposal], error) {
	var found view.Page[view.Proposal]
	which, err := hubFilter(filter)
	if filter.Task != "" {
		found, err = b.proposalsOf(console.Ref{Node: filter.Node, ID: filter.Task})
	} else if err == nil {
		found, err = b.hub.Proposals.List(which)
	}
	return convert(found, b.listed), err
}

// proposalsOf returns one page, of a task's latest proposals. If the task has not arrived, Next says that there may be more.
func (b backend) proposalsOf(ref console.Ref) (page view.Page[view.Proposal], err error) {
	task, err := find(b.hub, ref, b.hub.Tasks.Find)
	if err != nil {
		return view.Page[view.Proposal]{Next: 1}, nil //nolint:nilerr // a proposal reaches the hub before its task
	}
	all, err := b.hub.Proposals.Of(task)
	slices.Reverse(all)
	page.Items = all[:min(len(all), console.PageSize)]
	page.Next = uint64(len(all) - len(page.Items))
	return page, err
}

// find looks on the named node first, since ids are only unique within one. A node that was replaced has lost its name.
func find[Item any](h *hub.Hub, ref console.Ref, get func(key string) (Item, error)) (Item, error) {
	if n, err := h.Nodes.Find(ref.Node); err == nil {
		if item, err := get(ref.ID + "/" + n.Address); !errors.Is(err, store.ErrNotFound) {
			return item, err
		}
	}
	return get(ref.ID)
}

func (b backend) Proposal(ref console.Ref) (console.SignedProposal, error) {
	p, err := find(b.hub, ref, b.hub.Proposals.Find)
	if err != nil {
		return console.SignedProposal{}, err
	}
	n, err := b.hub.Nodes.Find(p.Address)
	shown := console.SignedProposal{Proposal: p.Proposal, Signed: p.Signed, Enrolment: p.Enrolment, Obstacle: obstacle(n)}
	if !n.Online && !retired(n) {
		shown.AsOf = n.LastContact
	}
	return shown, err
}

func (b backend) Body(ref console.Ref, attachment string) (io.ReadCloser, error) {
	p, err := find(b.hub, ref, b.hub.Proposals.Find)
	at := slices.IndexFunc(p.Attachments, func(a api.Attachment) bool { return a.Name == attachment })
	switch {
	case err != nil:
		return nil, err
	case attachment == "":
		return console.Piped(func(to io.Writer) error { return b.hub.Proposals.Body(p, to) }), nil
	case at < 0:
		return nil, fmt.Errorf("attachment %s: %w", attachment, store.ErrNotFound)
	}
	return console.Piped(func(to io.Writer) error { return b.hub.Proposals.Attachment(p, at, to) }), nil
}

func (b backend) Tasks(filter console.Filter) (console.Page[api.Task], error) {
	which, err := hubFilter(filter)
	if err != nil {
		return console.Page[api.Task]{}, err
	}
	found, err := b.hub.Tasks.List(which)
	return convert(found, func(t view.Task) api.Task {
		t.Result = nil // the list does not show it
		return t.Task.Task
	}), err
}

func (b backend) Task(ref console.Ref) (console.Task, error) {
	task, err := find(b.hub, ref, b.hub.Tasks.Find)
	if err != nil {
		return console.Task{}, err
	}
	n, err := b.hub.Nodes.Find(task.Address)
	shown := console.Task{
		Task: task.Task.Task, Checkpoints: append([]api.Checkpoint{}, task.Checkpoints...), Version: task.Version,
		Enrolment: n.Enrolment, NodeState: n.State, NodeAddress: addressOf(n), Obstacle: obstacle(n),
	}
	shown.LogDue, shown.OutputsDue = b.hub.Tasks.Due(task)
	if !strings.HasPrefix(task.Owner, "fleet:") {
		shown.Withheld = fmt.Sprintf("this is a local task, which %s started on %s. Its log and outputs stay there, "+
			"and only there can it be rewound or cancelled (on the node: hutch logs %s)", task.Owner, task.Node, task.ID)
	}
	return shown, err
}

func (b backend) Log(ctx context.Context, ref console.Ref, follow bool, emit func(api.Event) error) error {
	task, err := find(b.hub, ref, b.hub.Tasks.Find)
	if err != nil {
		return err
	}
	follow = follow && !task.State.Ended() // or the log that is here would wait for the outputs
	events := console.Piped(func(to io.Writer) error { return b.hub.Tasks.Events(ctx, task, true, follow, to) })
	defer events.Close()
	return api.Events(events, emit)
}

func (b backend) Outputs(ref console.Ref) (io.ReadCloser, error) {
	task, err := find(b.hub, ref, b.hub.Tasks.Find)
	if err != nil {
		return nil, err
	}
	return console.Piped(func(to io.Writer) error { return b.hub.Tasks.Outputs(task, to) }), nil
}

func (b backend) Audit(name string, q audit.Query) (console.Page[console.Record], error) {
	found, err := b.hub.Logs.Page(name, q)
	return convert(found, func(r view.Record) console.Record { return console.Record{Node: r.Node, Record: r.Record} }), err
}

// Act waits for the node's answer, if that node is there to give one.
func (b backend) Act(ctx context.Context, _ console.Person, action console.Action) (any, error) {
	const answerTimeout = 15 * time.Second
	command, err := b.hub.Commands.Post([]byte(action.Signed))
	if errors.Is(err, hub.ErrInvalid) {
		return nil, httpapi.Errorf(http.StatusBadRequest, "%w", err)
	} else if err != nil {
		return nil, err
	}
	n, _ := b.hub.Nodes.Find(command.Node)
	if n.Online {
		ctx, cancel := context.WithTimeout(ctx, answerTimeout)
		defer cancel()
		if answered, err := b.hub.Commands.Await(ctx, command.ID+"/"+n.Address); err == nil {
			command = answered
		}
	}
	switch {
	case !command.State.Final():
		note := fmt.Sprintf("Signed, and waiting for %s to answer. The hub keeps it for a day.", command.Node)
		return map[string]string{"queued": note, "command": command.ID + "/" + n.Address}, nil
	case command.State != report.Done:
		return nil, httpapi.Errorf(http.StatusConflict, "%s did not do it: %s", command.Node, command.Reason)
	}
	return map[string]any{"sent": command.Result}, nil // a rewind's answer lists the writes that stay done
}

func (b backend) Command(key string) (console.Command, error) {
	now, stop := context.WithCancel(context.Background())
	stop() // so that Await tells how it stands
	command, err := b.hub.Commands.Await(now, key)
	shown := console.Command{Waits: !command.State.Final(), Sent: command.Result}
	if !shown.Waits && command.State != report.Done {
		shown.Refusal = fmt.Sprintf("%s did not do it: %s", command.Node, cmp.Or(command.Reason, string(command.State)))
	}
	return shown, err
}
