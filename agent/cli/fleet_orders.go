package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/operator"
	"github.com/hutch/hutch/sync/report"
	"github.com/hutch/hutch/sync/view"
)

// choiceFlags pick nodes.
type choiceFlags struct{ operator.Choice }

func (f *choiceFlags) add(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().StringSliceVar(&f.Names, "node", nil, "a node, by name")
	cmd.Flags().StringArrayVar(&f.Labels, "label", nil, "nodes with this KEY=VALUE")
	cmd.Flags().BoolVar(&f.All, "all", false, "every node that matches")
	return cmd
}

// every returns all the nodes that match, and wants to be told which.
func (f *choiceFlags) every(ctx context.Context, c *operator.Client) ([]operator.Node, error) {
	choice := f.Choice
	if !choice.All && len(choice.Names)+len(choice.Labels) == 0 {
		return nil, errors.New("say which nodes: --node NAME, --label KEY=VALUE or --all")
	}
	choice.All = choice.All || len(choice.Names) == 0
	return c.Choose(ctx, choice)
}

// orders sends one command to each of some nodes, and tells what came of them.
type orders struct {
	choiceFlags
	printer
	wait units.Duration
}

// answerPatience is how long a command waits, by default, for nodes that are online.
const answerPatience = units.Duration(30 * time.Second)

func (o *orders) add(cmd *cobra.Command, wait units.Duration) *cobra.Command {
	o.wait = wait
	cmd.Flags().Var(&o.wait, "wait", "how long to wait for the answers of nodes that are online")
	return o.flag(o.choiceFlags.add(cmd))
}

// give fails if any node refuses. One that is away gets its command later.
func (o *orders) give(ctx context.Context, c *operator.Client, nodes []operator.Node, kind message.Kind, write func(operator.Node) (any, operator.Data, error)) error {
	sent := make([]view.Command, len(nodes))
	for i, n := range nodes {
		body, data, err := write(n)
		if err == nil {
			sent[i], err = c.Send(ctx, n.Address, kind, body, data)
		}
		if err != nil {
			sent[i] = view.Command{Node: n.Name, Answer: report.Answer{Kind: kind, State: report.Refused, Reason: err.Error()}}
		}
	}
	deadline, failed := time.Now().Add(time.Duration(o.wait)), 0
	for i := range sent {
		if !sent[i].State.Final() && nodes[i].Online {
			var err error
			if sent[i], err = c.Await(ctx, sent[i], deadline); err != nil {
				return err
			}
		}
		if sent[i].State.Final() && sent[i].State != report.Done {
			failed++
		}
	}
	err := o.print(sent, func() { listCommands(sent) })
	if slices.ContainsFunc(sent, func(c view.Command) bool { return !c.State.Final() }) {
		say("some nodes have yet to answer (see hutch fleet commands)")
	}
	if failed > 0 {
		return fmt.Errorf("%d of %d nodes did not do it", failed, len(nodes))
	}
	return err
}

// same gives every node one body.
func same(body any, data operator.Data) func(operator.Node) (any, operator.Data, error) {
	return func(operator.Node) (any, operator.Data, error) { return body, data, nil }
}

var listCommands = listing("ID NODE KIND STATE REASON", func(c view.Command) []string {
	return []string{cmp.Or(c.ID, "-"), c.Node, string(c.Kind), string(c.State), c.Reason}
})
