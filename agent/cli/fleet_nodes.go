package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/sync/desired"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/operator"
	"github.com/hutch/hutch/sync/view"
)

func nodesCommand() *cobra.Command {
	var choice operator.Choice
	cmd := printing("nodes", "List the nodes", 0, func(ctx context.Context, hub *api.Client, _ []string) ([]view.Node, error) {
		query, err := choice.Query()
		if err != nil {
			return nil, err
		}
		return call[[]view.Node](ctx, hub, http.MethodGet, fmt.Sprintf("/nodes?all=%t&%s", choice.All, query), nil)
	}, listing("NAME STATE SEEN BOARD TASKS WATTS BACKLOG CONFIG HUTCH LABELS PROBLEM", nodeRow))
	cmd.Flags().StringArrayVar(&choice.Labels, "label", nil, "only those with this KEY=VALUE")
	cmd.Flags().BoolVarP(&choice.All, "all", "a", false, "also those that were revoked or replaced")
	return cmd
}

func nodeRow(n view.Node) []string {
	watts, problem := fmt.Sprint(n.Watts), problemCell(n.Problems)
	if n.Estimated {
		watts = "~" + watts
	}
	if n.Budget > 0 {
		watts += fmt.Sprint("/", n.Budget)
	}
	if !n.Measured.IsZero() {
		watts += " (" + ago(n.Measured) + ")"
	} else if n.Watts != 0 {
		watts += " (age unknown)"
	}
	if n.OverQuota != "" {
		problem = strings.TrimSuffix(n.OverQuota+"; "+problem, "; ")
	}
	state := n.State
	if n.NoBroker {
		state, problem = "unknown", strings.TrimSuffix("the hub has no broker; "+problem, "; ")
	} else if !n.OfflineSince.IsZero() {
		state += " for " + age(n.OfflineSince)
	}
	if n.Alarm != "" {
		problem = "ALARM: " + n.Alarm
	}
	if n.Wiped {
		problem = "it has erased itself"
	}
	if n.State == view.Replaced {
		n.Name = n.Address
	}
	return []string{
		n.Name, state, ago(n.LastContact), cmp.Or(n.Board, "-"), fmt.Sprint(n.Running + n.Queued + n.Parked), watts, fmt.Sprint(n.Backlog),
		fmt.Sprint(n.ConfigVersion), cmp.Or(n.Version, "-"), cmp.Or(desired.FormatLabels(n.Labels), "-"), problem,
	}
}

// problemCell cuts each problem by itself, so that a long one hides no other.
func problemCell(problems []string) string {
	const most = 3
	var shown []string
	for _, problem := range problems[:min(len(problems), most)] {
		shown = append(shown, text.Clip(problem, 120))
	}
	if len(problems) > most {
		shown = append(shown, fmt.Sprintf("and %d more (add --json)", len(problems)-most))
	}
	return strings.Join(shown, "; ")
}

func fleetPowerCommand() *cobra.Command {
	var sender multiSend
	var change api.PowerChange
	cmd := fleetAction("power", "Change the power limits of nodes", 0, 0, func(ctx context.Context, c *operator.Client, _ []string) error {
		if change == (api.PowerChange{}) {
			return errors.New("give a limit, such as --budget 6W, or --reset")
		}
		return sender.sendToChosen(ctx, c, message.KindPower, change)
	})
	powerFlags(cmd, &change)
	return sender.add(cmd, answerTimeout)
}
