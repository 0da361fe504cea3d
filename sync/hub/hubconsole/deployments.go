package hubconsole

import (
	"slices"

	"github.com/hutch/hutch/internal/console"
	"github.com/hutch/hutch/internal/metrics"
	"github.com/hutch/hutch/sync/desired"
	"github.com/hutch/hutch/sync/report"
	"github.com/hutch/hutch/sync/view"
)

var _ console.Fleet = backend{}

// byUrgency has the states of a deployment on a node.
var byUrgency = []string{report.Failed, report.Pending, report.Converged}

func showDeployed(d view.Deployment, n view.DeploymentNode) console.Deployed {
	return console.Deployed{Name: d.Name, Node: n.Node, State: n.State, Version: n.Version, Reason: n.Explanation(), First: n.First && !d.Released}
}

func (b backend) Deployments() (all []console.Deployment) {
	for _, d := range b.hub.Deployments.List() {
		shown := console.Deployment{
			Name: d.Name, Version: d.Version, Signed: d.Signed, Select: desired.FormatLabels(d.Select), State: d.State, Reason: d.Reason,
			Released: d.Released, Converged: d.Converged, Waiting: d.Waiting, Failed: d.Failed,
		}
		for _, n := range d.Nodes {
			shown.Nodes = append(shown.Nodes, showDeployed(d, n))
		}
		slices.SortStableFunc(shown.Nodes, func(a, b console.Deployed) int {
			return slices.Index(byUrgency, a.State) - slices.Index(byUrgency, b.State)
		})
		all = append(all, shown)
	}
	return all
}

// deployedOn returns the deployments that select a node, or that it still has.
func (b backend) deployedOn(name string) (found []console.Deployed) {
	for _, d := range b.hub.Deployments.List() {
		if at := slices.IndexFunc(d.Nodes, func(n view.DeploymentNode) bool { return n.Node == name }); at >= 0 {
			found = append(found, showDeployed(d, d.Nodes[at]))
		}
	}
	return found
}

// measureDeployments has a sample for every state, so that an alert sees a count go back to 0.
func (b backend) measureDeployments(page *metrics.Page) {
	nodes := page.Gauge("hutch_deployment_nodes", "Nodes that a deployment selects, or that still have it.")
	for _, d := range b.hub.Deployments.List() {
		nodes.Set(float64(d.Converged), "deployment", d.Name, "state", report.Converged)
		nodes.Set(float64(d.Waiting), "deployment", d.Name, "state", report.Pending)
		nodes.Set(float64(d.Failed), "deployment", d.Name, "state", report.Failed)
	}
}
