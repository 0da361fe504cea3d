package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/operator"
	"github.com/hutch/hutch/sync/report"
	"github.com/hutch/hutch/sync/view"
)

func commandsCommand() *cobra.Command {
	const short = "Take back commands that their nodes have not carried out"
	var out printer
	cancel := fleetAction("cancel ID...", short, 1, -1, func(ctx context.Context, c *operator.Client, ids []string) (err error) {
		outcomes := []view.Command{}
		for _, id := range ids {
			command, cancelErr := cancelWaiting(ctx, c, id)
			if cancelErr == nil {
				outcomes = append(outcomes, command)
			}
			err = errors.Join(err, cancelErr)
		}
		if len(outcomes) == 0 {
			return err
		}
		return errors.Join(err, out.print(outcomes, func() { listCommands(outcomes) }))
	})
	cmd := listingPages("commands", "List the commands that wait for their nodes, or what came of all", "/commands", listCommands)
	cmd.AddCommand(out.flag(cancel), showCommandCommand())
	return cmd
}

// cancelWaiting has the hub withhold a command. If its node may have it, the node is sent a recall as well.
func cancelWaiting(ctx context.Context, c *operator.Client, id string) (view.Command, error) {
	path := api.Path("/commands/%s", id)
	command, err := call[view.Command](ctx, c.API, http.MethodDelete, path, nil)
	if err != nil {
		if command, _ = operator.Get[view.Command](ctx, c, path); command.State != report.Accepted {
			return command, err
		}
	}
	if command.State == report.Cancelled && !strings.HasSuffix(command.Reason, view.MayHaveArrived) {
		return command, nil
	}
	n, err := c.Node(ctx, command.Node)
	if err != nil {
		return command, err
	}
	if command.State == report.Cancelled && !n.Encrypts {
		say("%s runs the first release, which takes no recall, so it may carry out command %s (hutch fleet commands --all will tell)", n.Name, command.ID)
		return command, nil
	}
	c.Life = max(c.Life, time.Until(command.Expires).Round(time.Minute))
	recall := message.Recall{Command: command.ID, Kind: command.Kind, Signer: command.Signer}
	done, err := sendOne(ctx, c, n.Address, message.KindRecall, recall)
	if err != nil {
		return command, fmt.Errorf("cancel command %s: %w", command.ID, err)
	}
	if !done {
		say("%s may carry out command %s before it hears of the cancel (hutch fleet commands --all will tell)", n.Name, command.ID)
	}
	return operator.Get[view.Command](ctx, c, path)
}

var listCommands = listing("ID NODE KIND STATE REASON", func(c view.Command) []string {
	reason := c.Reason
	if c.Proposal != "" {
		reason = strings.TrimSuffix(fmt.Sprintf("%s %s, by %s: %s", c.Verdict, c.Proposal, c.Signer, reason), ": ")
	}
	return []string{cmp.Or(c.ID, "-"), c.Node, string(c.Kind), string(c.State), reason}
})
