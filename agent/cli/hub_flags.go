package cli

import (
	"cmp"
	"context"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/sync/operator"
)

type fleetKey struct{}

// syncsItself marks a command that can wait for a hub that is down.
const syncsItself = "syncs itself"

// fleetOf returns the operator's client for a command that goes through the hub, and else nil.
func fleetOf(ctx context.Context) *operator.Client {
	c, _ := ctx.Value(fleetKey{}).(*operator.Client)
	return c
}

// hubFlags say how an operator reaches the hub.
type hubFlags struct {
	address, caFile string
	life, wait      units.Duration
}

// throughHub is hubFlags.add for commands that send nodes no command.
func throughHub(cmd *cobra.Command) *cobra.Command { return new(hubFlags).add(cmd) }

// add gives a command, and those under it, the client that fleetOf returns.
func (f *hubFlags) add(cmd *cobra.Command) *cobra.Command {
	f.wait = answerTimeout
	cmd.PersistentFlags().StringVar(&f.address, "hub", "", "the hub's URL, if it does not run in your home (or set HUTCH_HUB)")
	cmd.PersistentFlags().StringVar(&f.caFile, "hub-ca", "", "a PEM file that verifies the hub, in place of the system's roots")
	cmd.PersistentFlags().Var(&f.wait, "wait", "how long to wait for the answer of a node that is online")
	cmd.PersistentPreRunE = f.connect
	return cmd
}

func (f *hubFlags) connect(cmd *cobra.Command, _ []string) error {
	if cmd.Annotations[needsNoHub] != "" {
		return nil
	}
	id, err := identityFor(cmd)
	ca, caErr := readText(f.caFile)
	if err := cmp.Or(err, caErr); err != nil {
		return err
	}
	c, err := id.Connect(cmp.Or(f.address, os.Getenv("HUTCH_HUB")), ca)
	if err != nil {
		return err
	}
	c.Life, c.AnswerTimeout = time.Duration(f.life), time.Duration(f.wait)
	cmd.SetContext(context.WithValue(cmd.Context(), fleetKey{}, c))
	if cmd.Annotations[syncsItself] != "" {
		return nil
	}
	return c.Sync(cmd.Context())
}
