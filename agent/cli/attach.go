package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/internal/transfer"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/view"
)

// ending is what a command does with a task that has ended, beside exiting as it did.
type ending struct {
	out  string // the folder for its outputs
	json bool   // print the task, and so keep its own output off standard output
}

// openConsole opens one that suits the ending.
func (e ending) openConsole(terminal api.Terminal) *console {
	c := openConsole(terminal)
	if e.json {
		c.outputs[api.Stdout] = &output{file: os.Stderr, terminal: isTerminal(os.Stderr)}
	}
	return c
}

// attach follows a task that this command started, asks about its writes, and exits as it does.
func attach(ctx context.Context, node *api.Client, id string, terminal api.Terminal, end ending) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	c := end.openConsole(terminal)
	defer c.close()
	if terminal.Stdin {
		go func() {
			_ = node.Upload(ctx, http.MethodPost, api.Path("/tasks/%s/input", id), nil, c.sendInput, nil) // the events tell of a failure
		}()
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	defer signal.Stop(signals)
	interrupted := make(chan struct{})
	go func() {
		select {
		case <-signals:
			signal.Stop(signals) // a second one ends this command at once
			close(interrupted)
			if fleet := fleetOf(ctx); fleet != nil {
				_ = sendForTask(ctx, fleet, message.KindCancel, message.Target{Task: id})
			} else {
				_ = node.Call(ctx, http.MethodPost, api.Path("/tasks/%s/cancel", id), nil, nil)
			}
		case <-ctx.Done():
		}
	}()

	q := questions{node: node, console: c, interrupted: interrupted}
	ended, err := follow(ctx, node, id, "follow=1&log=1&attach=1", func(event api.Event) error {
		switch task := event.Task; {
		case event.Proposal != nil:
			q.handle(ctx, event.Proposal)
		case task != nil && task.State == api.Queued && task.Reason != "" && task.Reason != view.WaitsForNode && task.Parent == "":
			c.say("%s", task.Reason)
		case task != nil && task.State == api.Running && task.Reason != "":
			c.say("%s", task.Reason)
		case task != nil && task.State == api.Parked:
			c.say("parked: %s", task.Reason)
		}
		return c.show(event)
	})
	c.close()
	if err != nil {
		return err
	}
	return finishTask(ctx, node, ended, end)
}

// follow returns the task as its events leave it.
func follow(ctx context.Context, node *api.Client, id, query string, visit func(api.Event) error) (last api.Task, err error) {
	events, err := node.Open(ctx, http.MethodGet, api.Path("/tasks/%s/events?", id)+query, nil, nil)
	if err != nil {
		return last, err
	}
	defer events.Close()
	err = api.Events(events, func(event api.Event) error {
		if event.Task != nil {
			last = *event.Task
		}
		return visit(event)
	})
	if errors.Is(err, api.ErrNodeGone) && fleetOf(ctx) != nil {
		err = fmt.Errorf("the hub went away; the task goes on (hutch fleet logs -f %s)", id)
	} else if errors.Is(err, api.ErrNodeGone) {
		err = fmt.Errorf("%w; the task goes on when it is back (hutch logs -f %s)", err, id)
	}
	return last, err
}

// finishTask fetches the outputs of a task that has ended, tells what is worth knowing, and returns its code.
func finishTask(ctx context.Context, node *api.Client, ended api.Task, end ending) error {
	if !ended.State.Ended() || ended.ExitCode == nil {
		return fmt.Errorf("task %s is %s; it goes on when the node is back (hutch logs -f %[1]s)", ended.ID, ended.State)
	}
	if err := (&printer{end.json}).print(ended, func() {}); err != nil {
		return err
	}
	printRefusals(os.Stderr, ended.Refusals)
	if ended.Reason != "" {
		say("task %s: %s", ended.ID, ended.Reason)
	}
	if ended.Workspace != "" && fleetOf(ctx) == nil {
		say("see its changes with hutch diff %s, and take them with hutch apply %[1]s", ended.ID)
	}
	fetch := fmt.Sprintf("hutch cp %s:/out .", ended.ID)
	if fleetOf(ctx) != nil {
		fetch = fmt.Sprintf("hutch fleet wait %s --out .", ended.ID)
	}
	if end.out == "" && ended.Outputs > 0 {
		say("get its outputs with: %s", fetch)
	} else if end.out != "" {
		files, err := node.Open(ctx, http.MethodGet, api.Path("/tasks/%s/outputs", ended.ID), nil, nil)
		if err == nil {
			defer files.Close()
			err = transfer.Unpack(files, end.out, ".", sayLine)
		}
		if err != nil {
			return fmt.Errorf("outputs: %w (they are still there: %s)", err, fetch)
		}
	}
	return exit(*ended.ExitCode)
}

func printRefusals(to *os.File, hints []api.Refusal) {
	for _, place := range []struct {
		policy  bool
		heading string
	}{
		{false, "Requests were refused. To allow them, add to the task:\ngrants:"},
		{true, "The node's policy refused requests. To allow them, add to hutch.yaml:\npolicy:"},
	} {
		for _, hint := range hints {
			if hint.Policy != place.policy {
				continue
			}
			if place.heading != "" {
				fmt.Fprintf(to, "\n%s\n", place.heading)
				place.heading = ""
			}
			fmt.Fprint(to, text.Indent(text.Block(hint.Grant.YAML()), "  "))
			if hint.OrRead != nil {
				fmt.Fprint(to, "  # or, if that POST changes nothing:\n", text.Indent(text.Block(hint.OrRead.YAML()), "  # "))
			}
		}
	}
}

// questions puts a task's proposals to the person at its terminal.
type questions struct {
	node        *api.Client
	console     *console
	interrupted <-chan struct{}
	asked       map[string]bool // by id and revision
}

func (q *questions) handle(ctx context.Context, p *api.Proposal) {
	key := fmt.Sprint(p.ID, p.Revision)
	if !p.State.Asks() || q.asked[key] {
		if p.Approvers > 0 && (p.State != api.Approved || p.Reason != "") {
			q.console.say("%s", outcome(p))
		}
		return
	}
	if q.asked == nil {
		q.asked = map[string]bool{}
	}
	q.asked[key] = true
	verdict := q.ask(ctx, p)
	if verdict == "" {
		q.console.say("proposal %s waits: %s %s (hutch proposals %[1]s; hutch approve %[1]s; hutch deny %[1]s)", p.ID, p.Method, text.Clip(p.URL, 200))
		if p.Missed != "" {
			q.console.say("auto does not approve it: %s", p.Missed)
		}
		return
	}
	// Its outcome comes as an event.
	if err := q.node.Call(ctx, http.MethodPost, "/decisions?wait=0", p.Decide(verdict, ""), nil); err != nil {
		q.console.say("%v", err)
	}
}

// ask returns no verdict if there is nobody to ask, or if the proposal is decided or changes meanwhile.
func (q *questions) ask(ctx context.Context, p *api.Proposal) api.Verdict {
	if !q.console.canAsk() {
		return ""
	}
	open, stopAsking := context.WithCancel(ctx)
	defer stopAsking()
	go func() {
		defer stopAsking()
		var now api.Proposal
		for q.node.Call(open, http.MethodGet, api.Path("/proposals/%s", p.ID), nil, &now) == nil && now.State.Asks() && now.Revision == p.Revision {
			select {
			case <-time.After(time.Second):
			case <-q.interrupted:
				return
			}
		}
	}()
	switch q.console.ask(open, "\n"+describe(p), "Send it? [y]es, [n]o, [l]ater: ", "yes", "no", "later") {
	case "yes":
		return api.Approve
	case "no":
		return api.Deny
	}
	return ""
}
