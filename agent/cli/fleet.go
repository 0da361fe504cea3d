package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/sync/operator"
	"github.com/hutch/hutch/sync/view"
)

type fleetKey struct{}

// fleetOf returns the operator's client for a command under hutch fleet, and else nil.
func fleetOf(ctx context.Context) *operator.Client {
	c, _ := ctx.Value(fleetKey{}).(*operator.Client)
	return c
}

func fleetCommand() *cobra.Command {
	var address, caFile string
	life, wait := units.Duration(7*24*time.Hour), answerTimeout
	cmd := group("fleet", "Run tasks, decide on writes and read the logs of many nodes, through their hub",
		nodesCommand(), revokeCommand(), keysCommand(), fleetStatusCommand(), commandsCommand(),
		fleetRunCommand(), fleetPsCommand(), showCommand(), logsCommand(), waitCommand(), fleetCancelCommand(), fleetRewindCommand(),
		fleetAuditCommand(), fleetScheduleCommand(), fleetPowerCommand(), applyCommand(), pushCommand())
	cmd.AddCommand(proposalCommands{fleet: true}.all()...)
	cmd.PersistentFlags().StringVar(&address, "hub", "", "the hub's URL, if it does not run in your home (or set HUTCH_HUB)")
	cmd.PersistentFlags().StringVar(&caFile, "hub-ca", "", "a PEM file that verifies the hub, in place of the system's roots")
	cmd.PersistentFlags().Var(&life, "expire", "how long a command waits for a node that is away")
	cmd.PersistentFlags().Var(&wait, "wait", "how long to wait for the answer of a node that is online")
	cmd.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Annotations[needsNoHub] != "" {
			return nil
		}
		id, err := loadOperator()
		ca, caErr := readText(caFile)
		if err := cmp.Or(err, caErr); err != nil {
			return err
		}
		c, err := id.Connect(cmp.Or(address, os.Getenv("HUTCH_HUB")), ca)
		if err == nil {
			c.Life, c.AnswerTimeout = time.Duration(life), time.Duration(wait)
			cmd.SetContext(context.WithValue(cmd.Context(), fleetKey{}, c))
		}
		return err
	}
	return cmd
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

func commandsCommand() *cobra.Command {
	return listingPages("commands", "List the commands that wait for their nodes, or what came of all", "/commands", listCommands)
}

func fleetStatusCommand() *cobra.Command {
	return showing("status", "Show the hub", 0, "/status", func(s view.Status) {
		table([]string{"Fleet", s.Fleet}, []string{"Broker", cmp.Or(s.Broker, "down: "+s.Problem)},
			[]string{"Nodes", fmt.Sprintf("%d, %d online, %d with an alarm", s.Nodes, s.Online, s.Alarms)},
			[]string{"Records", fmt.Sprint(s.Records)}, []string{"Ignored", cmp.Or(counted(s.Ignored), "no messages")})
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
