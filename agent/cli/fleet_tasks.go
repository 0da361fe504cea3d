package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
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
	var f taskFlags
	var o orders
	var detach bool
	var out string
	var cmd *cobra.Command
	cmd = fleetAction("run [flags] FILE | [flags] -- COMMAND...", "Run a task on the best node that matches, or on all of them", 0, -1, func(ctx context.Context, c *operator.Client, args []string) error {
		spec, err := f.task(cmd, args)
		if err != nil {
			return err
		}
		if out != "" && (detach || spec.Every > 0) {
			return errors.New("--out goes with neither -d nor every (get the outputs later, with hutch fleet wait --out)")
		}
		if out != "" {
			if err := transfer.MakeDestination(out); err != nil { // now, and not after the work is done
				return err
			}
		}
		if err := f.nameSecret(spec); err != nil {
			return err
		}
		choice := o.Choice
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
		if spec.Every > 0 && !detach {
			return o.give(ctx, c, nodes, message.KindDispatch, same(body, data))
		}
		var sent []view.Command
		for _, n := range nodes {
			command, err := c.Send(ctx, n.Address, message.KindDispatch, body, data)
			if err != nil {
				return fmt.Errorf("%s: %w", n.Name, err)
			}
			sent = append(sent, command)
			if detach {
				fmt.Println(command.ID)
			} else if !n.Online {
				say("%s is offline, so task %s waits for it", n.Name, command.ID)
			}
		}
		switch {
		case detach:
			return nil
		case len(sent) == 1 && !choice.All:
			return attach(ctx, c.API, sent[0].ID, api.Terminal{}, out)
		}
		return gatherRuns(ctx, c, sent, out)
	})
	cmd.Flags().BoolVarP(&detach, "detach", "d", false, "print each task's id, and leave it running")
	cmd.Flags().StringVar(&out, "out", "", "copy /out into this folder at the end; with several nodes, into a folder for each")
	f.addTo(cmd)
	return o.add(cmd, answerPatience)
}

// nameSecret puts --secret on the grants. Only the node knows a secret's hosts, so they must all be for one.
func (f *taskFlags) nameSecret(spec *task.Spec) error {
	host := ""
	for i, rule := range spec.Grants {
		if len(f.secrets) == 0 || !rule.Allows() || rule.Host() == "" || rule.TCP != "" || rule.Secret != "" {
			continue
		}
		if host = cmp.Or(host, rule.Host()); host != rule.Host() {
			host = ""
			break
		}
		spec.Grants[i].Secret = f.secrets[0]
	}
	if len(f.secrets) > 0 && (host == "" || len(f.secrets) > 1 || strings.Contains(f.secrets[0], "@")) {
		return errors.New("in a fleet, --secret names one secret that the node has, for grants on one host (else write secret: on grants in a task file; hutch fleet apply sends values)")
	}
	return spec.Validate()
}

// stageTask puts a task that would crowd its message before its inputs.
func stageTask(ctx context.Context, c *operator.Client, spec *task.Spec) (message.Dispatch, operator.Data, error) {
	pack, err := packInputs(spec.Inputs)
	sent := *spec
	sent.Inputs = nil // their paths here are nobody else's business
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

// gatherRuns shows each task's output in turn, and exits with the highest of their codes.
func gatherRuns(ctx context.Context, c *operator.Client, sent []view.Command, out string) error {
	screen := openConsole(api.Terminal{})
	defer screen.close()
	var worst exit
	for _, command := range sent {
		say("%s, task %s:", command.Node, command.ID)
		ended, err := follow(ctx, c.API, command.ID, "follow=1&log=1", screen.show)
		folder := ""
		if out != "" && err == nil {
			folder = filepath.Join(out, command.Node)
			err = message.CheckName(command.Node)
		}
		if err == nil {
			err = conclude(ctx, c.API, ended, folder)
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
	return listingPages("ps", "List the tasks that are queued, running or parked", "/tasks", listing("ID NODE NAME STATE EXIT AGE REASON", func(t view.Task) []string {
		return []string{t.ID, t.Node, cmp.Or(t.Name, "-"), string(t.State), exitCode(t.ExitCode), age(t.Created), text.Clip(t.Reason, 80)}
	}))
}

// steer sends a command about a task to its node.
func steer(ctx context.Context, c *operator.Client, kind message.Kind, target message.Target) error {
	t, err := operator.Get[view.Task](ctx, c, api.Path("/tasks/%s", target.Task))
	if err != nil {
		return err
	}
	target.Task = t.ID
	_, err = order(ctx, c, t.Address, kind, target)
	if now, _ := operator.Get[view.Task](ctx, c, api.Path("/tasks/%s", t.ID)); kind == message.KindCancel && now.State == api.Cancelled {
		return nil // it never reached its node
	}
	return err
}

// order sends one command, and reports whether its node has done it by now.
func order(ctx context.Context, c *operator.Client, address string, kind message.Kind, body any) (done bool, err error) {
	n, err := c.Node(ctx, address)
	if err != nil {
		return false, err
	}
	sent, err := c.Send(ctx, address, kind, body, operator.Data{})
	if err == nil && n.Online {
		sent, err = c.Await(ctx, sent, time.Now().Add(c.Patience))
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
	return fleetAction("cancel ID...", "End tasks, and withdraw their proposals", 1, -1, func(ctx context.Context, c *operator.Client, ids []string) (err error) {
		for _, id := range ids {
			err = errors.Join(err, steer(ctx, c, message.KindCancel, message.Target{Task: id}))
		}
		return err
	})
}

func fleetRewindCommand() *cobra.Command {
	const short = "Take a task back to just after a step, or run a failed one again; what it has sent stays done"
	var skip bool
	cmd := fleetAction("rewind ID STEP", short, 2, 2, func(ctx context.Context, c *operator.Client, args []string) error {
		return steer(ctx, c, message.KindRewind, message.Target{Task: args[0], Checkpoint: args[1], Skip: skip})
	})
	skipFlag(cmd, &skip)
	return cmd
}

func fleetScheduleCommand() *cobra.Command {
	var out printer
	var choice choiceFlags
	list := fleetAction("ls", "List the schedules, as their nodes last reported them", 0, 0, func(ctx context.Context, c *operator.Client, _ []string) error {
		query, err := choice.Query()
		if err != nil {
			return err
		}
		schedules, err := operator.Get[[]view.Schedule](ctx, c, "/schedules?"+query)
		if err != nil {
			return err
		}
		schedules = slices.DeleteFunc(schedules, func(s view.Schedule) bool { return choice.Names != nil && !slices.Contains(choice.Names, s.Node) })
		return out.print(schedules, func() {
			listing("NODE "+scheduleHeading, func(s view.Schedule) []string {
				s.LastError = strings.Replace(s.LastError, "(hutch logs ", "(hutch fleet logs ", 1)
				return append([]string{s.Node}, scheduleRow(s.Schedule)...)
			})(schedules)
		})
	})
	var o orders
	remove := fleetAction("rm NAME", "Stop repeating a task", 1, 1, func(ctx context.Context, c *operator.Client, args []string) error {
		nodes, err := o.every(ctx, c)
		if err != nil {
			return err
		}
		return o.give(ctx, c, nodes, message.KindUnschedule, same(message.Target{Schedule: args[0]}, operator.Data{}))
	})
	return group("schedule", "Tasks that nodes repeat; hutch fleet run installs one that has every:", out.flag(choice.add(list)), o.add(remove, answerPatience))
}
