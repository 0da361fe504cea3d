package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/sync/operator"
	"github.com/hutch/hutch/sync/view"
)

func fleetCommand() *cobra.Command {
	cmd := group("fleet", "Run tasks, decide on writes and read the logs of many nodes, through their hub",
		nodesCommand(), revokeCommand(), keysCommand(), fleetStatusCommand(), commandsCommand(),
		fleetRunCommand(), fleetPsCommand(), showCommand(), logsCommand(), waitCommand(), fleetCancelCommand(), fleetRewindCommand(),
		fleetEventsCommand(), fleetAuditCommand(), alarmCommand(), fleetScheduleCommand(), fleetPowerCommand(), applyCommand(), pushCommand(), upgradeCommand(),
		fleetRotateCommand())
	cmd.AddCommand(deployCommand(), deploymentsCommand(), labelCommand(), fleetStandingCommand())
	cmd.AddCommand(proposalCommands{fleet: true}.all()...)
	cmd.AddCommand(diagnosisCommands()...)
	flags := &hubFlags{life: units.Duration(7 * 24 * time.Hour)}
	cmd.PersistentFlags().Var(&flags.life, "expire", "how long a command waits for a node that is away")
	return flags.add(cmd)
}

// fleetAction is a command that talks to the hub.
func fleetAction(use, short string, least, most int, do func(context.Context, *operator.Client, []string) error) *cobra.Command {
	return command(use, short, least, most, func(ctx context.Context, _ *api.Client, args []string) error { return do(ctx, fleetOf(ctx), args) })
}

// pageFlags list what is open at the hub, or the latest of all.
type pageFlags struct {
	allFlags
	node string
}

func listPages[Item any](ctx context.Context, c *operator.Client, path string, f pageFlags) ([]Item, error) {
	const most = 1_000_000
	query := url.Values{"node": {strings.ToLower(f.node)}}
	if !f.all && f.last <= 0 {
		return operator.List[Item](ctx, c, path, query, most)
	}
	query.Set("all", "1")
	return operator.List[Item](ctx, c, path, query, cmp.Or(f.last, defaultLast))
}

func listingPages[Item any](use, short, path string, show func([]Item)) *cobra.Command {
	var which pageFlags
	cmd := printing(use, short, 0, func(ctx context.Context, _ *api.Client, _ []string) ([]Item, error) {
		return listPages[Item](ctx, fleetOf(ctx), path, which)
	}, show)
	which.add(cmd, "in any state")
	cmd.Flags().StringVar(&which.node, "node", "", "only this node's")
	return cmd
}

func fleetStatusCommand() *cobra.Command {
	return showing("status", "Show the hub", 0, "/status", func(s view.Status) {
		if s.Broker != "" && s.Problem != "" {
			defer say("%s", s.Problem)
		}
		rows := [][]string{{"Fleet", s.Fleet}, {"First key", s.Founder.String()}, {"Broker", cmp.Or(s.Broker, "down: "+s.Problem)},
			{"Nodes", fmt.Sprintf("%d, %d online, %d with an alarm", s.Nodes, s.Online, s.Alarms)},
			{"Records", fmt.Sprint(s.Records)}, {"Ignored", cmp.Or(counted(s.Ignored), "no messages")}}
		for _, c := range s.Paused {
			rows = append(rows, []string{"Paused", fmt.Sprintf("%s %s on %s: %s", c.Kind, c.ID, c.Node, c.Reason)})
		}
		table(append(rows, formerRows(s.Former)...)...)
	})
}

// counted is a list such as "2 expired, 1 unsigned".
func counted[Name ~string](counts map[Name]int64) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprint(counts[name], " ", string(name)))
	}
	return strings.Join(parts, ", ")
}
