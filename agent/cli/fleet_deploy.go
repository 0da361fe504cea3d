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

	"github.com/hutch/hutch/agent/internal/deployfile"
	"github.com/hutch/hutch/internal/retry"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/sync/desired"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/operator"
	"github.com/hutch/hutch/sync/report"
	"github.com/hutch/hutch/sync/view"
)

// deployFlags say what hutch fleet deploy is to do.
type deployFlags struct {
	printer
	diff, watch, rollback, remove bool
	wait                          units.Duration
}

func deployCommand() *cobra.Command {
	const short = "Sign what some nodes are to have; each converges to it, now or whenever it appears"
	f := deployFlags{wait: pushTimeout}
	cmd := fleetAction("deploy FILE | --rollback NAME | --rm NAME", short, 1, 1, func(ctx context.Context, c *operator.Client, args []string) error {
		if f.rollback || f.remove {
			return f.change(ctx, c, strings.ToLower(args[0]))
		}
		return f.deploy(ctx, c, args[0])
	})
	cmd.Example = "  hutch fleet deploy greenhouse.yaml --diff\n  hutch fleet deploy greenhouse.yaml\n  hutch fleet deploy --rollback greenhouse"
	cmd.Flags().BoolVar(&f.diff, "diff", false, "show what would change, and sign nothing")
	cmd.Flags().BoolVar(&f.watch, "watch", false, "keep running, and give the secrets to each node that comes to need them")
	cmd.Flags().BoolVar(&f.rollback, "rollback", false, "take all its nodes back to the version before")
	cmd.Flags().BoolVar(&f.remove, "rm", false, "have its nodes remove what it has brought")
	cmd.Flags().Var(&f.wait, "wait", "how long to wait for the nodes that are online")
	f.flag(cmd)
	cmd.MarkFlagsMutuallyExclusive("diff", "watch", "rollback", "rm")
	cmd.MarkFlagsMutuallyExclusive("diff", "json")
	return cmd
}

func (f *deployFlags) deploy(ctx context.Context, c *operator.Client, path string) error {
	data, err := readFile(path, units.MiB)
	if err := cmp.Or(c.NeedAdmin(), err); err != nil {
		return err
	}
	file, err := deployfile.Read(path, data, readTask)
	if err != nil {
		return err
	}
	defer file.Close()
	d, err := c.Desired(ctx)
	if err != nil {
		return err
	}
	builder := deployfile.Builder{Archs: archsFor(d, file.Name, *file.Select), Notify: sayLine}
	if !f.diff {
		builder.Hub = c
	}
	var end func()
	builder.Progress, end = showProgress()
	draft, err := builder.Build(ctx, file)
	if end(); err != nil {
		return err
	}
	if f.diff {
		return showDiff(ctx, c, d, draft)
	}
	if d, err = c.Desired(ctx); err != nil { // the uploads may have taken long
		return err
	}
	before, _ := d.InForce(draft.Name)
	version, isNew, err := d.Deploy(ctx, draft)
	if err != nil {
		return err
	}
	if err := d.Publish(ctx); err != nil {
		return err
	}
	switch number := version.Deployment.Version; {
	case isNew:
		say("this is version %d of %s", number, draft.Name)
	case version.Serial != before.Serial:
		say("version %d of %s goes out again", number, draft.Name)
	default:
		say("%s is unchanged, at version %d", draft.Name, number)
	}
	if err := d.Withheld(draft.Select); err != nil && draft.Values != nil {
		say("%v", err)
	}
	if f.watch {
		return serveSecrets(ctx, c, draft)
	}
	return f.await(ctx, c, version)
}

// archsFor returns the architectures of the nodes with some labels or, while there are none, those of the version in force or of the fleet.
func archsFor(d *operator.Desired, name string, labels map[string]string) []string {
	of := func(nodes []operator.Node) (archs []string) {
		for _, n := range nodes {
			archs = append(archs, n.Arch)
		}
		return archs
	}
	var before []string
	if old, exists := d.InForce(name); exists {
		for _, p := range old.Deployment.Parts {
			if p.Kind == message.KindPush {
				before = append(before, p.Arch)
			}
		}
	}
	for _, archs := range [][]string{of(d.Matching(labels)), before, of(d.Nodes)} {
		slices.Sort(archs)
		if archs = slices.DeleteFunc(slices.Compact(archs), func(arch string) bool { return arch != "arm64" && arch != "amd64" }); len(archs) > 0 {
			return archs
		}
	}
	return nil
}

func showDiff(ctx context.Context, c *operator.Client, d *operator.Desired, draft operator.Draft) error {
	changedSecrets, err := d.ChangedSecrets(draft)
	shown, hubErr := c.Deployment(ctx, draft.Name)
	if err := cmp.Or(err, hubErr, d.CheckConflicts(&draft.Deployment)); err != nil {
		return err
	}
	var old *desired.Deployment
	if version, exists := d.InForce(draft.Name); exists {
		if old = new(*version.Deployment); shown.Released { // its rollout is over, so another changes nothing by itself
			old.Rollout = draft.Rollout
		}
	}
	var gained, lost []string
	for _, n := range d.Nodes {
		switch was, is := old != nil && old.Selects(d.Labels(n)), draft.Selects(d.Labels(n)); {
		case is && !was:
			gained = append(gained, n.Name)
		case was && !is:
			lost = append(lost, n.Name)
		}
	}
	diff := deployfile.Diff(old, &draft.Deployment)
	rows := withValues([][]string{
		{"Nodes that get it", strings.Join(gained, ", ")}, {"Nodes that lose it", strings.Join(lost, ", ")},
		{"Secrets change on", strings.Join(changedSecrets, ", ")},
	})
	if diff == "" && len(rows) == 0 {
		say("%s would not change", draft.Name)
	}
	fmt.Print(text.Block(diff))
	table(rows...)
	return nil
}

// change rolls a deployment back, or removes it.
func (f *deployFlags) change(ctx context.Context, c *operator.Client, name string) error {
	d, err := c.Desired(ctx)
	if err != nil {
		return err
	}
	var earlier *desired.Deployment
	if f.remove {
		err = d.Remove(ctx, name)
	} else {
		earlier, err = d.Rollback(ctx, name)
	}
	if err != nil {
		return err
	}
	if err := d.Publish(ctx); err != nil {
		return err
	}
	version, _ := d.Set.Latest(name)
	if earlier != nil {
		say("version %d of %s repeats version %d; a node that has a newer hutch by now keeps it", version.Deployment.Version, name, earlier.Version)
	}
	return f.await(ctx, c, version)
}

// await shows a deployment once no node is still busy with it. It fails if a node has, or the rollout has stopped.
func (f *deployFlags) await(ctx context.Context, c *operator.Client, version desired.Statement) error {
	name, deadline := version.Deployment.Name, time.Now().Add(time.Duration(f.wait))
	began := map[string]bool{}
	anyBusy := func(nodes []view.DeploymentNode) (busy bool) {
		for _, n := range nodes {
			began[n.Node] = began[n.Node] || n.Busy
			onTrial := began[n.Node] && !n.Online && n.State == report.Pending // a release or a config takes a node offline for a time
			busy = busy || n.Busy || onTrial
		}
		return busy
	}
	shown, err := c.Deployment(ctx, name)
	for pause := 100 * time.Millisecond; err == nil && anyBusy(shown.Nodes) && time.Now().Before(deadline); {
		time.Sleep(pause)
		pause = min(pause+pause/8, 2*time.Second)
		shown, err = c.Deployment(ctx, name)
	}
	switch {
	case err != nil:
		return fmt.Errorf("the hub has the change, but does not say what came of it: %w (see hutch fleet deployments)", err)
	case shown.Name == "" && version.Deployment.Removed:
		return f.print(view.Deployment{Name: name, State: view.Removing, Nodes: []view.DeploymentNode{}}, func() { say("no node has %s any more", name) })
	case shown.Serial != version.Serial:
		return fmt.Errorf("the hub has another version of %s by now (see hutch fleet deployments)", name)
	}
	err = f.print(shown, func() { showDeployment(shown) })
	if shown.Failed > 0 {
		return fmt.Errorf("%d of %d nodes have failed, and keep what they had", shown.Failed, len(shown.Nodes))
	}
	if shown.State == view.Stopped {
		return fmt.Errorf("the rollout has stopped (go back with hutch fleet deploy --rollback %s)", name)
	}
	return err
}

// serveSecrets outlasts outages of the hub. It signs no further version, so it undoes no later change.
func serveSecrets(ctx context.Context, c *operator.Client, draft operator.Draft) error {
	const every, slowest = 2 * time.Second, time.Minute
	say("watching for nodes that lack the secrets of %s", draft.Name)
	backoff := retry.Backoff{Least: every, Most: slowest}
	for told := ""; ; {
		err := serveLacking(ctx, c, draft)
		if c.NeedAdmin() != nil {
			return c.NeedAdmin()
		}
		if err == nil {
			told = ""
			backoff.Reset()
		} else if err.Error() != told {
			told = err.Error()
			say("%s; still watching", told)
		}
		if !retry.Sleep(ctx, backoff.NextExact()) {
			return nil
		}
	}
}

func serveLacking(ctx context.Context, c *operator.Client, draft operator.Draft) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	shown, err := c.Deployment(ctx, draft.Name)
	if err == nil && shown.Name != "" && !slices.ContainsFunc(shown.Nodes, func(n view.DeploymentNode) bool { return n.LacksSecrets }) {
		return nil
	}
	if err := c.Sync(ctx); err != nil { // a board may have been revoked since
		return err
	}
	d, err := c.Desired(ctx)
	if err != nil {
		return err
	}
	changed, _ := d.ChangedSecrets(draft) // Serve says which cannot be read
	if latest, exists := d.InForce(draft.Name); !exists || latest.Deployment.Secrets != draft.Secrets || len(changed) > 0 {
		return fmt.Errorf("%s has been removed, or has other secrets by now (start again with its present file and values)", draft.Name)
	}
	served, serveErr := d.Serve(draft)
	if err := d.Publish(ctx); err != nil {
		return err
	}
	for _, node := range served {
		say("%s has been given the secrets", node)
	}
	return errors.Join(serveErr, d.Withheld(draft.Select))
}
