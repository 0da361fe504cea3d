package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/agent/internal/diagnosis"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/operator"
	"github.com/hutch/hutch/sync/report"
	"github.com/hutch/hutch/sync/view"
)

func fleetExecCommand() *cobra.Command {
	const short = "Run a command in a running task from the fleet, or in a fork of any other; a node that is away has ten minutes to get it"
	var out printer
	var detach bool
	timeout := units.Duration(diagnosis.DefaultTimeout)
	var cmd *cobra.Command
	cmd = fleetAction("exec ID -- COMMAND...", short, 2, -1, func(ctx context.Context, c *operator.Client, args []string) error {
		if timeout <= 0 || time.Duration(timeout) > diagnosis.LongestTimeout {
			return fmt.Errorf("--timeout takes up to %v, and not 0", units.Duration(diagnosis.LongestTimeout))
		}
		shortenLife(cmd, c)
		t, err := operator.Get[view.Task](ctx, c, api.Path("/tasks/%s", args[0]))
		if err != nil {
			return err
		}
		if byID := strings.HasPrefix(t.ID+"/"+t.Address, args[0]); !byID && t.Name != args[0] {
			return fmt.Errorf("do not trust this hub: asked for task %s, it gives %.80q", args[0], t.ID)
		} else if !byID {
			say("the latest task of that name is %s, on %s", t.ID, t.Node)
		}
		n, err := c.Node(ctx, t.Address)
		if err != nil {
			return err
		}
		sent, err := c.Send(ctx, n.Address, message.KindExec, message.Exec{Task: t.ID, Args: args[1:], Timeout: wholeSeconds(timeout)}, operator.Data{})
		if err != nil {
			return errors.New(withUpgradeHint(err.Error()))
		}
		if detach {
			return out.print([]reply{readReply(c, n, sent)}, func() { fmt.Println(text.Line(sent.ID)) })
		}
		if n.Online {
			if sent, err = awaitExec(ctx, c, n, sent, time.Duration(timeout)); err != nil {
				return err
			}
		}
		sent.Kind = message.KindExec // whatever the hub says
		return showExec(out, readReply(c, n, sent))
	})
	cmd.Flags().Var(&timeout, "timeout", "stop the command after this long, with the wait for its VM")
	cmd.Flags().BoolVarP(&detach, "detach", "d", false, "print the command's id, for hutch fleet commands show, and do not wait")
	return out.flag(cmd)
}

// awaitExec takes the command back if the user interrupts.
func awaitExec(ctx context.Context, c *operator.Client, n operator.Node, sent view.Command, timeout time.Duration) (view.Command, error) {
	waiting, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	answered, err := c.Await(waiting, sent, time.Now().Add(c.AnswerTimeout))
	if err == nil && answered.State == report.Accepted {
		answered, err = c.Await(waiting, sent, time.Now().Add(timeout+c.AnswerTimeout))
	}
	if err != nil && waiting.Err() != nil {
		stop() // a second one ends this command at once
		say("stopping command %s on %s", sent.ID, n.Name)
		if _, err := cancelWaiting(ctx, c, sent.ID); err != nil {
			say("%v", err) // it may have ended meanwhile
		}
		answered, err = c.Await(ctx, sent, time.Now().Add(c.AnswerTimeout))
	}
	if err != nil {
		return sent, fmt.Errorf("%w (the command may run all the same: see hutch fleet commands show %s)", err, sent.ID)
	}
	return answered, nil
}

// showExec exits as the command did. Without a code of the command's it never exits with 0, which a script would take for that.
func showExec(out printer, r reply) error {
	var ran diagnosis.Exec
	var err error
	if r.Result != nil {
		err = r.decode(&ran)
	}
	if err == nil {
		err = out.print([]reply{r}, func() {})
	}
	if err == nil && !out.json {
		err = showOutput(ran)
	}
	switch {
	case err != nil:
		say("%v", err)
	case ran.ExitCode != nil && *ran.ExitCode >= 0 && *ran.ExitCode <= 255:
		return exit(*ran.ExitCode)
	case r.State == report.Cancelled:
		say("%v", r.failure())
		return exit(api.ExitCancelled)
	case r.State.Final():
		say("%s: %s", r.Node, cmp.Or(r.Reason, "the command has no exit code"))
	default:
		r.sayPending()
	}
	return exit(api.ExitHutch)
}

func showOutput(ran diagnosis.Exec) error {
	screen := openConsole(api.Terminal{})
	defer screen.close()
	for _, piece := range ran.Output {
		if err := screen.show(api.Event{Stream: piece.Stream, Data: piece.Data}); err != nil {
			return err
		}
	}
	if ran.Omitted > 0 {
		screen.say("the output is cut here, and %s more are left out (narrow it, as with tail or grep)", byteCount(ran.Omitted))
	}
	for _, note := range ran.Notes {
		screen.say("%s", note)
	}
	return nil
}
