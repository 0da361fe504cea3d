package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/sync/operator"
	"github.com/hutch/hutch/sync/view"
)

func hubCommand() *cobra.Command {
	return group("hub", "Make a fleet, invite nodes, and run the hub that they report to",
		hubInitCommand(), inviteCommand(), hubServeCommand(), hubRotateCommand(), hubRebuildCommand())
}

func hubInitCommand() *cobra.Command {
	var reach brokerFlags
	var recovery string
	cmd := command("init --broker URL", "Make a fleet, with you as its admin", 0, 0, func(context.Context, *api.Client, []string) error {
		dir, dirErr := home.Own()
		options, err := reach.options()
		if err := cmp.Or(dirErr, err, options.Check()); err != nil {
			return err
		}
		if _, err := operator.Load(dir); !errors.Is(err, operator.ErrNoKey) {
			return fmt.Errorf("%s holds a fleet's key already (if its hub is lost, run hutch hub rebuild; for another fleet, use another HUTCH_HOME)", dir)
		}
		admin, err := operator.Found(dir, options, recovery)
		if err != nil {
			return err
		}
		offer := "none; one replaces a lost or stolen admin's key (make it with hutch hub rotate recovery FILE, once the hub runs)"
		if recovery != "" {
			offer = recovery + " (move it off this machine: it can replace the admin's key)"
		}
		table([]string{"Fleet", admin.Fleet()}, []string{"Admin key", dir.Path("operator") + " (keep a copy)"}, []string{"Recovery key", offer},
			[]string{"Hub", string(operator.HubDir(dir)) + " (this folder can move to another machine)"},
			[]string{"Next", "hutch hub serve, and hutch hub invite NAME"})
		return nil
	})
	cmd.Flags().StringVar(&recovery, recoveryFlag, "", "write a recovery key to this new file, to keep offline")
	return reach.add(cmd, "the hub's")
}

func loadOperator() (*operator.Identity, error) {
	dir, err := home.Own()
	if err != nil {
		return nil, err
	}
	return operator.Load(dir)
}

func hubServeCommand() *cobra.Command {
	var listen, cert, key string
	keep, quota := units.Duration(90*24*time.Hour), units.Size(view.DefaultQuota)
	cmd := command("serve", "Run the hub; it never reads the admin's key", 0, 0, func(context.Context, *api.Client, []string) error {
		own, err := home.Own()
		if err != nil {
			return err
		}
		if quota < view.LeastQuota {
			return fmt.Errorf("--quota is %v, and a node needs at least %v", quota, units.Size(view.LeastQuota))
		}
		return becomeHelper(hubProgram, "serve", string(operator.HubDir(own)),
			"-listen="+listen, "-tls-cert="+cert, "-tls-key="+key, "-keep="+time.Duration(keep).String(), fmt.Sprint("-quota=", int64(quota)))
	})
	cmd.Flags().StringVar(&listen, "listen", "", "HOST:PORT for the API; beyond loopback it needs TLS (default "+view.DefaultAddress+")")
	cmd.Flags().StringVar(&cert, "tls-cert", "", "a PEM file with the hub's certificate")
	cmd.Flags().StringVar(&key, "tls-key", "", "a PEM file with its key")
	cmd.Flags().Var(&quota, "quota", "how much the hub stores for each node; the rest waits on the node")
	cmd.Flags().Var(&keep, "keep", "how long ended tasks, proposals and events stay; audit logs stay for ever")
	return cmd
}
