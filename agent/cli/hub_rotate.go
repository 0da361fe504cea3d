package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/operator"
	"github.com/hutch/hutch/sync/view"
)

// recoveryFlag gives the recovery key. Under a command that is marked with usesRecovery, that key signs in the admin's place.
const (
	recoveryFlag = "recovery-key"
	usesRecovery = "uses the recovery key"
)

func readRecoveryKey(path string) (*operator.RecoveryKey, error) {
	if path == "" {
		return nil, nil
	}
	content, err := readFile(path, units.MiB)
	if err != nil {
		return nil, err
	}
	key, err := operator.ParseRecoveryKey(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return key, nil
}

// recovering lets a command run with the recovery key in place of the admin's.
func recovering(cmd *cobra.Command) *cobra.Command {
	cmd.Annotations = map[string]string{usesRecovery: "yes"}
	cmd.Flags().String(recoveryFlag, "", "the file with the recovery key, if the admin's key is lost or stolen")
	return cmd
}

// identityFor returns who runs a command.
func identityFor(cmd *cobra.Command) (*operator.Identity, error) {
	if cmd.Annotations[usesRecovery] == "" || cmd.Flag(recoveryFlag).Value.String() == "" {
		return loadOperator()
	}
	key, err := readRecoveryKey(cmd.Flag(recoveryFlag).Value.String())
	dir, dirErr := home.Own()
	if err := cmp.Or(err, dirErr); err != nil {
		return nil, err
	}
	return operator.Recover(dir, key)
}

func hubRotateCommand() *cobra.Command {
	return throughHub(group("rotate", "Replace the keys or the broker that the whole fleet depends on",
		hubRotateBrokerCommand(), rotateHubCommand(), rotateAdminCommand(), rotateRecoveryCommand()))
}

func rotateHubCommand() *cobra.Command {
	const short = "Replace the hub's key; it is rolled back if no node answers"
	return fleetAction("hub", short, 0, 0, func(ctx context.Context, c *operator.Client, _ []string) error {
		return rotateHub(ctx, c)
	})
}

func rotateHub(ctx context.Context, c *operator.Client) error {
	spread, err := c.RotateHub(ctx)
	if err == nil {
		saySpread("the hub", spread)
		say("take a new backup of the hub: earlier ones hold the old key")
	}
	return err
}

func saySpread(who string, spread operator.Spread) {
	say("%s has a new key, and %d of %d nodes know it; any other learns it at its next contact", who, spread.Have, spread.All)
}

func rotateAdminCommand() *cobra.Command {
	var force bool
	cmd := fleetAction("admin", "Replace the admin's key; the fleet keeps its id", 0, 0, func(ctx context.Context, c *operator.Client, _ []string) error {
		nodes, err := operator.Get[[]view.Node](ctx, c, "/nodes")
		if err != nil {
			return err
		}
		if at := slices.IndexFunc(nodes, func(n view.Node) bool { return !n.Encrypts }); at >= 0 && !force {
			return fmt.Errorf("%s runs a hutch that knows only the first admin's key "+
				"(upgrade or revoke such nodes; with --force they obey the old key until upgraded)", nodes[at].Name)
		}
		recovered := c.Signer.Name == message.Recovery
		if !recovered { // the new key signs the deployments and labels anew, as the admin's home has them
			if _, err := c.Desired(ctx); err != nil {
				return err
			}
		}
		if err := c.RotateAdmin(ctx); err != nil {
			return err
		}
		say("copy your folder operator again; the old key's unused tokens and waiting commands have ended")
		if recovered { // a thief may have named a hub of their own, and added operators
			say("check the operators with hutch fleet keys ls, and the nodes with hutch fleet nodes")
			say("nodes keep their deployments and labels, but no further node takes them until you deploy and label again")
			return rotateHub(ctx, c)
		}
		if _, err := c.Desired(ctx); err != nil {
			return fmt.Errorf("the key is replaced, but the deployments are not yet signed with it: %w (run hutch fleet deployments)", err)
		}
		spread, err := c.AwaitSpread(ctx, slices.DeleteFunc(nodes, func(n view.Node) bool { return !n.Online }))
		if err == nil {
			saySpread("the admin", spread)
		}
		return err
	})
	cmd.Flags().BoolVar(&force, "force", false, "go on though some nodes are too old to follow")
	return recovering(cmd)
}

func rotateRecoveryCommand() *cobra.Command {
	var present string
	const short = "Write a new recovery key to a file, to keep offline"
	cmd := fleetAction("recovery FILE", short, 1, 1, func(ctx context.Context, c *operator.Client, args []string) error {
		old, err := readRecoveryKey(present)
		if err == nil {
			err = c.RotateRecovery(ctx, args[0], old)
		}
		if err == nil {
			say("%s is the fleet's recovery key: move it off this machine", args[0])
		}
		return err
	})
	cmd.Flags().StringVar(&present, recoveryFlag, "", "the file with the present recovery key, if the fleet has one")
	return cmd
}

func hubRebuildCommand() *cobra.Command {
	var reach brokerFlags
	var cmd *cobra.Command
	cmd = command("rebuild", "Replace a lost hub with an empty one, which the nodes refill", 0, 0, func(context.Context, *api.Client, []string) error {
		admin, err := identityFor(cmd)
		options, optionsErr := reach.options()
		dir, dirErr := home.Own()
		if err := cmp.Or(err, optionsErr, dirErr); err != nil {
			return err
		}
		if err := admin.RebuildHub(admin.Broker.With(options)); err != nil {
			return err
		}
		table([]string{"Fleet", admin.Fleet()}, []string{"Admin key", dir.Path("operator")},
			[]string{"Hub", string(operator.HubDir(dir)) + " (this folder can move to another machine)"},
			[]string{"Next", "hutch hub serve; each node comes back at its next contact"})
		return nil
	})
	return recovering(reach.add(cmd, "the hub's"))
}
