package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/task"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/internal/transfer"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/operator"
	"github.com/hutch/hutch/sync/report"
	"github.com/hutch/hutch/sync/view"
)

func fleetRunCommand() *cobra.Command {
	const short = "Run a task on the best node that matches, or on all; a schedule goes to every node with the labels"
	var f taskFlags
	var sender multiSend
	var detach bool
	var out string
	var cmd *cobra.Command
	cmd = fleetAction("run [flags] FILE | [flags] -- COMMAND...", short, 0, -1, func(ctx context.Context, c *operator.Client, args []string) error {
		spec, err := f.task(cmd, args)
		if err != nil {
			return err
		}
		if out != "" && (detach || spec.Scheduled()) {
			return errors.New("--out goes with neither -d nor a schedule (get the outputs later, with hutch fleet wait --out)")
		}
		if out != "" {
			if err := transfer.MakeDestination(out); err != nil { // now, and not after the work is done
				return err
			}
		}
		if err := f.nameSecret(spec); err != nil {
			return err
		}
		choice := sender.Choice
		// One match cannot be the best for a schedule: installed again, it could land on another, and run on both.
		choice.All = choice.All || spec.Scheduled() && len(choice.Labels) > 0 && len(choice.Names) == 0
		for _, rule := range spec.Grants {
			if rule.Infer != "" && !strings.Contains(rule.Infer, "*") && !choice.All {
				choice.Models = append(choice.Models, rule.Infer)
			}
		}
		nodes, err := c.Choose(ctx, choice)
		if err != nil {
			return err
		}
		body, data, err := stageTask(ctx, c, spec)
		if err != nil {
			return err
		}
		if detach && spec.StartsAtOnce() {
			return startDetached(ctx, c, &sender, nodes, same(body, data))
		}
		if spec.Scheduled() {
			return sender.send(ctx, c, nodes, message.KindDispatch, same(body, data))
		}
		var sent []view.Command
		for _, n := range nodes {
			command, err := c.Send(ctx, n.Address, message.KindDispatch, body, data)
			if err != nil {
				return fmt.Errorf("%s: %w", n.Name, err)
			}
			sent = append(sent, command)
			if !n.Online {
				say("%s is offline, so task %s waits for it", n.Name, command.ID)
			}
		}
		if len(sent) == 1 && !choice.All {
			return attach(ctx, c.API, sent[0].ID, api.Terminal{}, ending{out, sender.json})
		}
		return followRuns(ctx, c, sent, ending{out, sender.json})
	})
	cmd.Flags().BoolVarP(&detach, "detach", "d", false, "print each task's id, and leave it running")
	cmd.Flags().StringVar(&out, "out", "", "copy /out into this folder at the end; with several nodes, into a folder for each")
	f.addTo(cmd)
	return sender.add(cmd, answerTimeout)
}

// startDetached prints the id of each task that its node has taken, or that waits for it.
func startDetached(ctx context.Context, c *operator.Client, sender *multiSend, nodes []operator.Node, write payload) error {
	sent, err := sender.deliver(ctx, c, nodes, message.KindDispatch, write)
	for _, command := range sent {
		if failed(command) {
			err = errors.Join(err, fmt.Errorf("%s did not run it: %s", command.Node, text.Line(command.Reason)))
			continue
		}
		fmt.Println(command.ID)
		if !command.State.Final() {
			say("task %s has not started on %s: %s (see hutch fleet commands)", command.ID, command.Node, cmp.Or(command.Reason, "it "+view.WaitsForNode))
		}
	}
	return err
}

// nameSecret puts --secret on the grants. Only the node knows a secret's hosts, so they must all be for one.
func (f *taskFlags) nameSecret(spec *task.Spec) error {
	host := ""
	for i, rule := range spec.Grants {
		if len(f.secrets) == 0 || !rule.Allows() || rule.Host() == "" || rule.TCP != "" || rule.Secret != "" {
			continue
		}
		host = cmp.Or(host, rule.Host())
		if host != rule.Host() {
			host = ""
			break
		}
		spec.Grants[i].Secret = f.secrets[0]
	}
	if len(f.secrets) > 0 && (host == "" || len(f.secrets) > 1 || strings.Contains(f.secrets[0], "@")) {
		return errors.New("in a fleet, --secret names one secret that the node has, for grants on one host " +
			"(else write secret: on grants in a task file; hutch fleet apply sends values)")
	}
	return spec.Validate()
}

// stageTask gives the hub a task's inputs. A task that is too large for its message goes in the data, before them.
func stageTask(ctx context.Context, c *operator.Client, spec *task.Spec) (message.Dispatch, operator.Data, error) {
	pack, err := packInputs(spec.Inputs)
	sent := *spec
	sent.Inputs = nil // the paths on this machine stay private
	encoded, encodeErr := json.Marshal(sent)
	if err := cmp.Or(err, encodeErr); err != nil {
		return message.Dispatch{}, operator.Data{}, err
	}
	if len(encoded) <= message.MaxSize/4 {
		data, err := c.Stage(ctx, pack)
		return message.Dispatch{Task: encoded}, data, err
	}
	data, err := c.Stage(ctx, func(w io.Writer) error {
		if _, err := w.Write(append(encoded, '\n')); err != nil || pack == nil {
			return err
		}
		return pack(w)
	})
	return message.Dispatch{}, data, err
}

// followRuns shows each task's output in turn, and exits with the highest of their codes.
func followRuns(ctx context.Context, c *operator.Client, sent []view.Command, end ending) error {
	screen := end.openConsole(api.Terminal{})
	defer screen.close()
	var worst exit
	for _, command := range sent {
		say("%s, task %s:", command.Node, command.ID)
		ended, err := follow(ctx, c.API, command.ID, "follow=1&log=1", screen.show)
		folder := ""
		if end.out != "" && err == nil {
			folder = filepath.Join(end.out, command.Node)
			err = message.CheckName(command.Node)
		}
		if err == nil {
			err = finishTask(ctx, c.API, ended, ending{folder, end.json})
		}
		var code exit
		if !errors.As(err, &code) {
			return err
		}
		worst = max(worst, code)
		if code != 0 {
			say("%s: %v", command.Node, code)
		}
	}
	return worst
}

func fleetPsCommand() *cobra.Command {
	row := func(t view.Task) []string {
		return append([]string{t.ID, t.Node, cmp.Or(t.Name, "-")}, stateCells(t.Task.Task)...)
	}
	return listingPages("ps", "List the tasks that are queued, running or parked", "/tasks", listing("ID NODE NAME STATE EXIT AGE REASON", row))
}

// sendForTask sends a command about a task to its node.
func sendForTask(ctx context.Context, c *operator.Client, kind message.Kind, target message.Target) error {
	t, err := operator.Get[view.Task](ctx, c, api.Path("/tasks/%s", target.Task))
	if err != nil {
		return err
	}
	target.Task = t.ID
	_, err = sendOne(ctx, c, t.Address, kind, target)
	if now, _ := operator.Get[view.Task](ctx, c, api.Path("/tasks/%s", t.ID)); kind == message.KindCancel && now.State == api.Cancelled {
		return nil // it never reached its node
	}
	return err
}

// sendOne sends one command, and reports whether its node has done it by now.
func sendOne(ctx context.Context, c *operator.Client, address string, kind message.Kind, body any) (done bool, err error) {
	n, err := c.Node(ctx, address)
	if err != nil {
		return false, err
	}
	sent, err := c.Send(ctx, address, kind, body, operator.Data{})
	if err == nil && n.Online {
		sent, err = c.Await(ctx, sent, time.Now().Add(c.AnswerTimeout))
	}
	switch {
	case err != nil:
		return false, err
	case !sent.State.Final():
		say("%s has not answered; the command waits for it for %v (see hutch fleet commands)", n.Name, units.Duration(c.Life))
	case sent.State != report.Done:
		return false, fmt.Errorf("%s: %s", n.Name, sent.Reason)
	}
	return sent.State == report.Done, nil
}

func fleetCancelCommand() *cobra.Command {
	const short = "End tasks, and withdraw their proposals"
	return fleetAction("cancel ID...", short, 1, -1, func(ctx context.Context, c *operator.Client, ids []string) (err error) {
		for _, id := range ids {
			err = errors.Join(err, sendForTask(ctx, c, message.KindCancel, message.Target{Task: id}))
		}
		return err
	})
}

func fleetRewindCommand() *cobra.Command {
	const short = "Take a task back to just after a step, or run a failed one again; what it has sent stays done"
	var skip bool
	cmd := fleetAction("rewind ID STEP", short, 2, 2, func(ctx context.Context, c *operator.Client, args []string) error {
		return sendForTask(ctx, c, message.KindRewind, message.Target{Task: args[0], Checkpoint: args[1], Skip: skip})
	})
	skipFlag(cmd, &skip)
	return cmd
}

func fleetScheduleCommand() *cobra.Command {
	var choice choiceFlags
	const short = "List the schedules, as their nodes last reported them"
	list := printing("ls", short, 0, func(ctx context.Context, hub *api.Client, _ []string) ([]view.Schedule, error) {
		query, err := choice.Query()
		if err != nil {
			return nil, err
		}
		schedules, err := call[[]view.Schedule](ctx, hub, http.MethodGet, "/schedules?"+query, nil)
		return slices.DeleteFunc(schedules, func(s view.Schedule) bool { return choice.Names != nil && !slices.Contains(choice.Names, s.Node) }), err
	}, listing("NODE "+scheduleHeading, func(s view.Schedule) []string {
		s.LastError = strings.Replace(s.LastError, "(hutch logs ", "(hutch fleet logs ", 1)
		if !s.Online && !s.Reported.IsZero() {
			s.LastError = strings.TrimSuffix("its node is offline, so this is as of "+ago(s.Reported)+"; "+s.LastError, "; ")
		}
		return append([]string{s.Node}, scheduleRow(s.Schedule)...)
	}))
	var sender multiSend
	remove := fleetAction("rm NAME", "Stop repeating a task", 1, 1, func(ctx context.Context, c *operator.Client, args []string) error {
		return sender.sendToChosen(ctx, c, message.KindUnschedule, message.Target{Schedule: args[0]})
	})
	return group("schedule", "Tasks that nodes repeat; hutch fleet run installs one that has every:, at: or on:",
		choice.add(list), fleetScheduleRunCommand(), sender.add(remove, answerTimeout))
}
