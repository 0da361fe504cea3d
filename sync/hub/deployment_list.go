package hub

import (
	"time"

	"github.com/hutch/hutch/sync/desired"
	"github.com/hutch/hutch/sync/report"
	"github.com/hutch/hutch/sync/view"
)

// List describes the deployments, by name. One that is removed is listed until its last node has let it go.
func (ds *Deployments) List() []view.Deployment {
	all, set, nodes := []view.Deployment{}, ds.desired.Snapshot(), ds.candidates()
	for _, name := range set.Names() {
		if d := ds.describe(set, name, nodes); d.State != view.Removing || len(d.Nodes) > 0 {
			all = append(all, d)
		}
	}
	return all
}

func (ds *Deployments) describe(set desired.Set, name string, nodes []candidate) view.Deployment {
	latest, _ := set.Latest(name)
	state, judged := ds.rolloutOf(latest, nodes, time.Now())
	d := view.Deployment{
		Name: name, Version: latest.Deployment.Version, Serial: latest.Serial, Signed: time.UnixMilli(latest.Serial).UTC(),
		Select: latest.Deployment.Select, Released: state.Released, Nodes: []view.DeploymentNode{},
	}
	counts := map[string]int{}
	for _, n := range nodes {
		if _, has := n.progress(name); has || latest.Deployment.Selects(n.labels) {
			row := describeOn(set, latest, state, n)
			d.Nodes = append(d.Nodes, row)
			counts[row.State]++
		}
	}
	d.Converged, d.Waiting, d.Failed = counts[report.Converged], counts[report.Pending], counts[report.Failed]
	switch {
	case latest.Deployment.Removed:
		d.State = view.Removing
	case !ds.keys.Trust().IsAdmin(latest.By):
		d.State, d.Reason = view.Stopped, "no further node takes it, since the admin's key has been replaced (deploy it again)"
	case state.Stopped != "":
		d.State, d.Reason = view.Stopped, state.Stopped
	case !state.Released:
		d.State, d.Reason = view.RollingOut, judged.waitsFor
	case d.Failed > 0:
		d.State = report.Failed
	case d.Waiting > 0:
		d.State = report.Pending
	case d.Converged == 0:
		d.State, d.Reason = report.Pending, "no node has its labels (give them with hutch fleet label)"
	default:
		d.State = report.Converged
	}
	return d
}

func describeOn(set desired.Set, latest desired.Statement, state rollout, n candidate) view.DeploymentNode {
	name := latest.Deployment.Name
	p, _ := n.progress(name)
	row := view.DeploymentNode{Node: n.Name, Online: n.online, State: report.Pending, Version: p.Version, First: latest.Deployment.GoesFirst(n.labels)}
	due, exists := versionFor(set, name, state, n)
	row.HeldBack = !exists || due.Serial != latest.Serial
	lacks := func(version desired.Statement) bool {
		return version.Deployment.Selects(n.labels) && set.LacksSecrets(version, n.Node)
	}
	lacksEarlier := exists && row.HeldBack && lacks(due)
	// Only the newest version's file is at hand to serve secrets from.
	row.LacksSecrets, row.Restored = lacks(latest) || lacksEarlier && due.Deployment.Secrets == latest.Deployment.Secrets, p.Restored
	switch selected := latest.Deployment.Selects(n.labels); {
	case n.known && n.status == nil:
		row.Reason = "its hutch takes no deployments (upgrade it on the board)"
	case p.Serial == latest.Serial && (selected || p.State != report.Converged):
		row.State, row.Reason, row.Busy = p.State, p.Reason, n.online && p.State == report.Pending && !p.Paused && !row.LacksSecrets
	case p.Serial > latest.Serial:
		row.Reason = "it has a later version than this hub (deploy again)"
	case lacksEarlier && !row.LacksSecrets:
		row.Reason = "held back by the rollout, and the version before needs other secrets"
	case row.HeldBack && p.Reason != "" && p.State != report.Converged:
		row.Reason = "held back by the rollout; with the version before: " + p.Reason
	case row.HeldBack:
		row.Reason = "held back by the rollout"
	case !n.online:
		row.Reason = view.NodeIsOffline
	default:
		row.Reason, row.Busy = "it has yet to hear of the change", true
	}
	return row
}
