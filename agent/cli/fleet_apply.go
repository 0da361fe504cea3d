package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/operator"
)

func applyCommand() *cobra.Command {
	const short = "Give nodes a policy, hosts, sources, power limits and secrets; what cuts a node off is rolled back"
	var sender multiSend
	cmd := fleetAction("apply FILE", short, 1, 1, func(ctx context.Context, c *operator.Client, args []string) error {
		data, err := readFile(args[0], units.MiB)
		if err := cmp.Or(c.NeedAdmin(), err); err != nil {
			return err
		}
		plan, err := operator.ReadPlan(args[0], data)
		if err != nil {
			return err
		}
		nodes, err := sender.every(ctx, c)
		if err != nil {
			return err
		}
		if len(plan.Secrets) > 0 && len(sender.Labels) > 0 {
			d, err := c.Desired(ctx)
			if err == nil {
				err = d.CheckClaimed(nodes, sender.Labels)
			}
			if err != nil {
				return err
			}
		}
		// If any node's secret is missing, none is sent anything.
		bodies := map[string]message.Apply{}
		for _, n := range nodes {
			if bodies[n.Address], err = plan.For(n); err != nil {
				return err
			}
		}
		version, err := c.TakeVersion(ctx, int64(plan.Version))
		if err != nil {
			return err
		}
		say("this is config version %d", version)
		return sender.send(ctx, c, nodes, message.KindApply, func(n operator.Node) (any, operator.Data, error) {
			body := bodies[n.Address]
			body.Version = version
			return body, operator.Data{}, nil
		})
	})
	cmd.Example = "  hutch fleet apply farm.yaml --node farm-01\n  hutch fleet apply farm.yaml --label site=north"
	return sender.add(cmd, answerTimeout)
}
