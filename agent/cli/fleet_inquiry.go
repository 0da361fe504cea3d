package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/operator"
	"github.com/hutch/hutch/sync/report"
	"github.com/hutch/hutch/sync/view"
)

// reply is a command whose result has been decrypted, and checked against its node's keys.
type reply struct {
	view.Command
	Online bool `json:"online"` // its node is
}

// readReply counts a result that cannot be read or trusted as a refusal.
func readReply(c *operator.Client, n operator.Node, command view.Command) reply {
	r := reply{command, n.Online}
	r.Reason = withUpgradeHint(r.Reason)
	if !r.Kind.IsInquiry() || r.State != report.Done && r.Result == nil {
		return r
	}
	var err error
	if r.Result, err = c.Result(n, command); err != nil {
		r.State, r.Reason = report.Refused, err.Error()
	}
	return r
}

// withUpgradeHint is for a node or a hub that is older than a command.
func withUpgradeHint(reason string) string {
	if strings.HasSuffix(reason, "is no command that this version of hutch knows") {
		return reason + " (upgrade hutch on the hub and on the node)"
	}
	return reason
}

// sayPending tells where a command stands that has no final answer, and how to learn more.
func (r reply) sayPending() {
	standing := fmt.Sprintf("%s has begun command %s, and has not finished it", r.Node, r.ID)
	if r.State == report.Waiting {
		why := map[bool]string{true: "has not answered", false: "is offline"}[r.Online]
		standing = fmt.Sprintf("%s %s; command %s waits for it for %s", r.Node, why, r.ID, roughly(time.Until(r.Expires)+time.Minute/2))
	}
	say("%s (hutch fleet commands show %s has the result later)", standing, r.ID)
}

// shortenLife is for a command that would surprise if it ran days later. --expire overrules it.
func shortenLife(cmd *cobra.Command, c *operator.Client) {
	if !cmd.Flags().Changed("expire") {
		c.Life = shortLife
	}
}

const shortLife = 10 * time.Minute

// inquiry makes a command that asks the chosen nodes something, and shows what they say.
func inquiry(kind message.Kind, short string, wait units.Duration, body func() (any, error)) *cobra.Command {
	var sender multiSend
	return sender.add(fleetAction(string(kind), short, 0, 0, func(ctx context.Context, c *operator.Client, _ []string) error {
		asked, err := body()
		if err != nil {
			return err
		}
		nodes, err := sender.every(ctx, c)
		if err != nil {
			return err
		}
		slow := time.AfterFunc(5*time.Second, func() { say("still waiting for an answer, for up to %v", sender.wait) })
		sent, err := sender.deliver(ctx, c, nodes, kind, same(asked, operator.Data{}))
		slow.Stop()
		if err != nil {
			return fmt.Errorf("%w (the nodes may still answer: see hutch fleet commands --all)", err)
		}
		replies := make([]reply, len(sent))
		for i, command := range sent {
			command.Kind = kind // whatever the hub says
			replies[i] = readReply(c, nodes[i], command)
		}
		return showReplies(sender.printer, replies)
	}), wait)
}

// showReplies fails if any node has refused, or has a result that tells of a failure.
func showReplies(out printer, replies []reply) (err error) {
	var unwell bool
	for i, r := range replies {
		if r.Result != nil && r.Kind.OnlyReads() {
			result, showErr := decodeResult(r)
			if showErr == nil && !out.json {
				if len(replies) > 1 {
					fmt.Printf("%s# %s\n", strings.Repeat("\n", min(i, 1)), text.Line(r.Node))
				}
				showErr = result.show()
			}
			unwell, err = unwell || showErr == nil && result.tellsOfFailure(), errors.Join(err, showErr)
		}
		if failed(r.Command) {
			err = errors.Join(err, r.failure())
		} else if !r.State.Final() {
			r.sayPending()
		}
	}
	if err := errors.Join(out.print(replies, func() {}), err); err != nil || !unwell {
		return err
	}
	return exit(1)
}

func (r reply) failure() error { return fmt.Errorf("%s: %s", text.Line(r.Node), text.Line(r.Reason)) }

func (r reply) decode(into any) error {
	if err := json.Unmarshal(r.Result, into); err != nil {
		return fmt.Errorf("the result from %s: %s (is its hutch newer than yours?)", text.Line(r.Node), text.Line(err.Error()))
	}
	return nil
}

func showCommandCommand() *cobra.Command {
	const short = "Show what came of a command, with the result of a diagnosis or an exec"
	var out printer
	return out.flag(fleetAction("show ID", short, 1, 1, func(ctx context.Context, c *operator.Client, args []string) error {
		command, err := operator.Get[view.Command](ctx, c, api.Path("/commands/%s", args[0]))
		if err != nil {
			return err
		}
		if !strings.HasPrefix(command.ID+"/"+command.Node+"/", args[0]) {
			return fmt.Errorf("do not trust this hub: asked for command %s, it gives %.80q", args[0], command.ID)
		}
		n, err := c.Node(ctx, command.Node)
		if err == nil && n.Online && !command.State.Final() {
			command, err = c.Await(ctx, command, time.Now().Add(c.AnswerTimeout))
		}
		if err != nil {
			return err
		}
		switch r := readReply(c, n, command); {
		case r.Kind == message.KindExec:
			return showExec(out, r)
		case r.Kind.OnlyReads():
			return showReplies(out, []reply{r})
		case r.Kind == message.KindRunSchedule:
			return showRuns(out, []reply{r})
		case failed(command):
			return errors.Join(out.print([]reply{r}, func() {}), r.failure())
		default:
			return out.print([]reply{r}, func() { listCommands([]view.Command{command}) })
		}
	}))
}

func fleetScheduleRunCommand() *cobra.Command {
	const short = "Start a run of a schedule now; a node that is away has ten minutes to get the command"
	var sender multiSend
	var cmd *cobra.Command
	cmd = fleetAction("run NAME", short, 1, 1, func(ctx context.Context, c *operator.Client, args []string) error {
		shortenLife(cmd, c)
		nodes, err := sender.every(ctx, c)
		if err != nil {
			return err
		}
		sent, err := sender.deliver(ctx, c, nodes, message.KindRunSchedule, same(message.Target{Schedule: args[0]}, operator.Data{}))
		if err != nil {
			return fmt.Errorf("%w (the nodes may still start it: see hutch fleet commands --all)", err)
		}
		replies := make([]reply, len(sent))
		for i, command := range sent {
			replies[i] = readReply(c, nodes[i], command)
		}
		return showRuns(sender.printer, replies)
	})
	return sender.add(cmd, answerTimeout)
}

func showRuns(out printer, replies []reply) error {
	err := out.print(replies, func() {
		listing("NODE STATE TASK REASON", func(r reply) []string {
			run := message.Scheduled{Task: "-"}
			_ = json.Unmarshal(r.Result, &run) // only one that is done has a task
			return []string{r.Node, string(r.State), run.Task, strings.Replace(r.Reason, "see hutch schedule", "see hutch fleet schedule", 1)}
		})(replies)
	})
	for _, r := range replies {
		if !r.State.Final() {
			r.sayPending()
		}
	}
	if refusals := slices.DeleteFunc(slices.Clone(replies), func(r reply) bool { return !failed(r.Command) }); len(refusals) > 0 {
		return fmt.Errorf("%d of %d nodes did not start it", len(refusals), len(replies))
	}
	return err
}
