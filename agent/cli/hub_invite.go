package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/operator"
)

func inviteCommand() *cobra.Command {
	const short = "Print a token that enrols one node, or that takes over the name of a reflashed one"
	var reach brokerFlags
	var count int
	var labelWords []string
	life := units.Duration(30 * 24 * time.Hour)
	cmd := command("invite NAME", short, 1, 1, func(_ context.Context, _ *api.Client, args []string) error {
		admin, err := loadOperator()
		if err != nil {
			return err
		}
		name := strings.ToLower(args[0])
		options, err := reach.options()
		options = admin.Broker.With(options)
		if at := slices.IndexFunc(labelWords, func(word string) bool { return !strings.Contains(word, "=") }); at >= 0 {
			return fmt.Errorf("%.100q is not a label (write KEY=VALUE)", labelWords[at])
		}
		if count < 0 || life <= 0 || count > 0 && len(name) > 56 {
			return errors.New("--count and --expire must be more than 0, and a name with --count can have 56 characters")
		}
		labels := map[string]string{}
		if err := cmp.Or(err, admin.NeedAdmin(), message.CheckName(name), options.Check(), editLabels(labels, labelWords)); err != nil {
			return err
		}
		token, err := admin.Invite(name, count, labels, time.Duration(life), options)
		if err == nil {
			fmt.Println(token.Text())
		}
		return err
	})
	cmd.Flags().IntVar(&count, "count", 0, "let this many nodes enrol, each as NAME-SOMETHING")
	cmd.Flags().StringArrayVar(&labelWords, "label", nil, "give its nodes this KEY=VALUE, which deployments select by")
	cmd.Flags().Var(&life, "expire", "how long the token holds")
	cmd.AddCommand(throughHub(listInvitesCommand()), throughHub(withdrawCommand()))
	return reach.add(cmd, "the node's")
}

func listInvitesCommand() *cobra.Command {
	return printing("ls", "List the tokens, with how often each was used", 0,
		func(ctx context.Context, _ *api.Client, _ []string) ([]operator.InviteStatus, error) {
			return fleetOf(ctx).Invites(ctx)
		},
		listing("NAME STATE USED EXPIRES", func(i operator.InviteStatus) []string {
			return []string{i.Name, i.State, fmt.Sprintf("%d of %d", i.Uses, i.Count), i.Expires.Local().Format(time.DateTime)}
		}))
}

func withdrawCommand() *cobra.Command {
	const short = "Withdraw every token made so far under a name; the nodes that it has enrolled stay"
	var unlisted bool
	cmd := fleetAction("rm NAME...", short, 1, -1, func(ctx context.Context, c *operator.Client, names []string) error {
		known, err := c.Invites(ctx)
		if err != nil {
			return err
		}
		for at, name := range names {
			name = strings.ToLower(name)
			names[at] = name
			if err := message.CheckName(name); err != nil {
				return err
			}
			if !unlisted && !slices.ContainsFunc(known, func(i operator.InviteStatus) bool { return i.Name == name }) {
				return fmt.Errorf("no token is listed under %s (see hutch hub invite ls; for one made elsewhere or by an earlier hutch, add --unlisted)", name)
			}
		}
		if _, err := c.Desired(ctx); err != nil { // it notes the nodes that have joined so far, which may still be given secrets
			return err
		}
		if err := c.Withdraw(ctx, names, known); err != nil {
			return err
		}
		say("the tokens for %s enrol no more nodes", strings.Join(names, ", "))
		return nil
	})
	cmd.Flags().BoolVar(&unlisted, "unlisted", false, "also take a name that hutch hub invite ls does not show")
	return cmd
}
