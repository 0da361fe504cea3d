package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/sync/desired"
	"github.com/hutch/hutch/sync/operator"
	"github.com/hutch/hutch/sync/view"
)

func deploymentsCommand() *cobra.Command {
	const short = "List the deployments, and why any node has not converged; with a name, list all its nodes"
	var out printer
	return out.flag(fleetAction("deployments [NAME]", short, 0, 1, func(ctx context.Context, c *operator.Client, args []string) error {
		if c.NeedAdmin() == nil {
			if _, err := c.Desired(ctx); err != nil { // a hub that was restored gets back what it has lost
				return err
			}
		}
		if len(args) == 0 {
			all, err := operator.Get[[]view.Deployment](ctx, c, "/deployments")
			if err != nil {
				return err
			}
			return out.print(all, func() { listDeployments(all) })
		}
		one, err := c.Deployment(ctx, strings.ToLower(args[0]))
		if err != nil || one.Name == "" {
			return cmp.Or(err, fmt.Errorf("there is no deployment %.64q (see hutch fleet deployments)", args[0]))
		}
		return out.print(one, func() { showDeployment(one) })
	}))
}

var listDeploymentRows = listing("NAME VERSION SIGNED SELECT STATE CONVERGED WAITING FAILED REASON", func(d view.Deployment) []string {
	return []string{
		d.Name, fmt.Sprint(d.Version), ago(d.Signed), cmp.Or(desired.FormatLabels(d.Select), "-"), d.State,
		fmt.Sprint(d.Converged), fmt.Sprint(d.Waiting), fmt.Sprint(d.Failed), d.Reason,
	}
})

// listDeployments follows the list with the reasons, each once and with its nodes.
func listDeployments(all []view.Deployment) {
	const mostNames = 5
	listDeploymentRows(all)
	var rows [][]string
	for _, d := range all {
		names := map[[2]string][]string{}
		for _, n := range d.Nodes {
			if why := [2]string{n.State, n.Explanation()}; why[1] != "" {
				names[why] = append(names[why], n.Node)
			}
		}
		for _, why := range slices.SortedFunc(maps.Keys(names), func(a, b [2]string) int { return slices.Compare(a[:], b[:]) }) {
			nodes := strings.Join(names[why][:min(len(names[why]), mostNames)], ", ")
			if more := len(names[why]) - mostNames; more > 0 {
				nodes += fmt.Sprintf(" and %d more", more)
			}
			rows = append(rows, []string{d.Name, nodes, why[0], why[1]})
		}
	}
	if len(rows) > 0 {
		fmt.Println()
		table(slices.Insert(rows, 0, []string{"DEPLOYMENT", "NODES", "STATE", "REASON"})...)
	}
}

func showDeployment(d view.Deployment) {
	listDeploymentRows([]view.Deployment{d})
	if len(d.Nodes) == 0 {
		return
	}
	fmt.Println()
	listing("NODE STATE HAS REASON", func(n view.DeploymentNode) []string {
		has := "-"
		if n.Version > 0 {
			has = fmt.Sprint("version ", n.Version)
		}
		return []string{n.Node, n.State, has, n.Explanation()}
	})(d.Nodes)
}

func labelCommand() *cobra.Command {
	const short = "Give a node the labels that deployments select it by; KEY- takes one away"
	var out printer
	cmd := fleetAction("label NODE [KEY=VALUE | KEY-]...", short, 1, -1, func(ctx context.Context, c *operator.Client, args []string) error {
		d, err := c.Desired(ctx)
		if err != nil {
			return err
		}
		nodes, err := c.Choose(ctx, operator.Choice{Names: args[:1]})
		if err != nil {
			return err
		}
		n := nodes[0]
		labels := d.Labels(n)
		if err := editLabels(labels, args[1:]); err != nil {
			return err
		}
		if len(args) > 1 {
			if err := d.SetLabels(n, labels); err != nil {
				return err
			}
			if err := d.Publish(ctx); err != nil {
				return err
			}
		}
		for _, name := range d.Set.Names() {
			if version, exists := d.InForce(name); exists && version.Deployment.Selects(labels) && d.Set.LacksSecrets(version, n.Desired()) {
				say("%s lacks the secrets of %s (run hutch fleet deploy again, unless it runs with --watch)", n.Name, name)
			}
		}
		return out.print(labels, func() { table([]string{n.Name, cmp.Or(desired.FormatLabels(labels), "has no labels")}) })
	})
	cmd.Example = "  hutch fleet label farm-north-1 ring=canary\n  hutch fleet label farm-north-1 ring-"
	return out.flag(cmd)
}

// editLabels takes words of the forms KEY=VALUE and KEY-.
func editLabels(labels map[string]string, words []string) error {
	for _, word := range words {
		key, value, sets := strings.Cut(word, "=")
		removed, removes := strings.CutSuffix(word, "-")
		switch {
		case strings.Contains(value, ",") && strings.Contains(value, "="):
			return fmt.Errorf("%.100q looks like several labels (give each by itself)", word)
		case sets:
			labels[key] = value
		case removes:
			delete(labels, removed)
		default:
			return fmt.Errorf("%.100q is not a label (write KEY=VALUE)", word)
		}
	}
	return nil
}
