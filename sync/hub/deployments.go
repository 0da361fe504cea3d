package hub

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hutch/hutch/internal/retry"
	"github.com/hutch/hutch/sync/desired"
	"github.com/hutch/hutch/sync/report"
)

// Deployments decides which version each node is to have, sends it, and tells how far the nodes have come.
type Deployments struct {
	db      *database
	keys    *Keys
	nodes   *Nodes
	desired *Desired
	out     *sender

	offers map[string]*offer // by address; only run uses it
}

// offer is what a node has been sent, and has yet to confirm.
type offer struct {
	what    string
	due     time.Time
	backoff retry.Backoff
}

// candidate is a present member, as deployments need it.
type candidate struct {
	desired.Node
	labels  map[string]string
	online  bool
	session string
	status  *report.Desired // nil if it takes no deployments, or has not yet said so
	known   bool            // it has sent a status
}

func (n candidate) progress(name string) (report.Progress, bool) {
	if n.status != nil {
		if at := slices.IndexFunc(n.status.Deployments, func(p report.Progress) bool { return p.Name == name }); at >= 0 {
			return n.status.Deployments[at], true
		}
	}
	return report.Progress{}, false
}

func (ds *Deployments) candidates() (all []candidate) {
	ds.nodes.mu.Lock()
	defer ds.nodes.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(ds.nodes.byName)) {
		if m := ds.nodes.byName[name]; m.Retired == "" {
			n := candidate{online: m.online, session: m.Status.Session, status: m.Status.Desired, known: m.Status.Version != ""}
			n.Node, n.labels = ds.desired.describe(m)
			all = append(all, n)
		}
	}
	return all
}

// run looks at the fleet after each change, but only a few times a second.
func (ds *Deployments) run(ctx context.Context) {
	const pause, longestWait = 100 * time.Millisecond, time.Second
	for retry.Sleep(ctx, pause) {
		changed := ds.db.changed.Next()
		if set := ds.desired.Snapshot(); len(set) > 0 {
			nodes, now := ds.candidates(), time.Now()
			ds.send(set, nodes, ds.advanceRollouts(set, nodes, now), now)
		}
		select {
		case <-changed:
		case <-time.After(longestWait):
		case <-ctx.Done():
		}
	}
}

// send gives each node that is online the statements that it lacks, again and again until its status lists them.
func (ds *Deployments) send(set desired.Set, nodes []candidate, states map[string]rollout, now time.Time) {
	names, still := set.Names(), map[string]*offer{}
	for _, n := range nodes {
		if !n.online || n.status == nil {
			continue
		}
		var versions []desired.Statement
		for _, name := range names {
			version, exists := versionFor(set, name, states[name], n)
			if _, has := n.progress(name); exists && (has || slices.Contains(n.status.Unused, name) || version.Deployment.Selects(n.labels)) {
				versions = append(versions, version)
			}
		}
		lacked := slices.DeleteFunc(set.For(n.Node, versions), func(st desired.Statement) bool { return slices.Contains(n.status.Have, st.ID) })
		if len(lacked) == 0 {
			continue
		}
		what := n.session
		for _, st := range lacked {
			what += " " + st.ID
		}
		o := ds.offers[n.Address()]
		if o == nil || !o.covers(what) {
			o = &offer{what: what, backoff: retry.Backoff{Least: 4 * time.Second, Most: 15 * time.Minute}}
		}
		if still[n.Address()] = o; now.After(o.due) {
			o.due = now.Add(o.backoff.Next())
			ds.out.send(n.Address(), func() (payloads [][]byte) {
				for _, st := range lacked {
					payloads = append(payloads, []byte(st.Signed))
				}
				return payloads
			})
		}
	}
	ds.offers = still
}

// covers reports whether all that a node lacks has been sent on its present connection.
func (o *offer) covers(what string) bool {
	sent := strings.Fields(o.what)
	return !slices.ContainsFunc(strings.Fields(what), func(id string) bool { return !slices.Contains(sent, id) })
}

// versionFor returns the newest version, unless a rollout holds that back from the node.
func versionFor(set desired.Set, name string, state rollout, n candidate) (desired.Statement, bool) {
	latest, _ := set.Latest(name)
	if state.Released || latest.Deployment.GoesFirst(n.labels) {
		return latest, true
	}
	return set.Previous(name)
}
