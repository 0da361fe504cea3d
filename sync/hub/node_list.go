package hub

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/sync/desired"
	"github.com/hutch/hutch/sync/view"
)

// describe is called with Nodes.mu held.
func (ns *Nodes) describe(m *member) view.Node {
	n := view.Node{
		Name: m.Name, Address: m.Address(), State: cmp.Or(m.Retired, view.Offline), Status: m.Status,
		Joined: m.Joined, LastContact: m.Seen, Backlog: m.backlog, Alarm: m.Alarm, Enrolment: m.Signed, Restores: len(m.After),
		Encrypts: m.Encrypts || m.Upgraded, KeysVersion: m.keys, Wiped: m.Wiped,
	}
	n.Measured = m.Measured
	n.Labels, n.AdminLabels = ns.labelsOf(m)
	n.Desired = nil // Deployments tells of that
	n.Problems = m.problems()
	n.Online = m.online && m.Retired == ""
	if n.Online {
		n.State = view.Online
	} else if n.State == view.Offline {
		n.OfflineSince = m.lost
	}
	return n
}

// addCounts fills in what the hub holds of each node, how many commands wait for it, and what is known of its absence.
func (ns *Nodes) addCounts(nodes []view.Node) []view.Node {
	noBroker := ns.noBroker()
	_ = ns.db.View(func(tx *bolt.Tx) error {
		for i := range nodes {
			if n := &nodes[i]; n.State == view.Offline {
				var left absence
				if absences.Get(tx, n.Address, &left) == nil && left.Session != "" {
					n.OfflineSince = left.Since
				}
				n.NoBroker = noBroker
			}
			var log logCopy
			_ = logCopies.Get(tx, nodes[i].Address, &log)
			nodes[i].Records, nodes[i].Waiting = log.Edge.Size, ns.deliveries.waiting(nodes[i].Address)
			for _, frozen := range frozenOf(tx, nodes[i].Address) {
				nodes[i].Acknowledged = append(nodes[i].Acknowledged, frozen.Alarm)
			}
			used := ns.quota.used(tx, ns.at(nodes[i].Address).Enrolment)
			nodes[i].Stored = used.Total
			if nodes[i].State != view.Revoked && nodes[i].State != view.Replaced {
				_, nodes[i].OverQuota = ns.quota.full(used)
			}
		}
		return nil
	})
	return nodes
}

// Find returns a node by its name or, as is needed for one that was replaced, its address.
func (ns *Nodes) Find(name string) (view.Node, error) {
	ns.mu.Lock()
	m := cmp.Or(ns.byAddress[name], ns.byName[strings.ToLower(name)])
	if m == nil {
		defer ns.mu.Unlock()
		hint := "see hutch fleet nodes"
		if nearest := text.Nearest(name, slices.Collect(maps.Keys(ns.byName))); nearest != "" {
			hint = "did you mean " + nearest + "?"
		}
		return view.Node{}, fmt.Errorf("node %s: %w (%s)", text.Clip(name, 100), store.ErrNotFound, hint)
	}
	n := ns.describe(m)
	ns.mu.Unlock()
	return ns.addCounts([]view.Node{n})[0], nil
}

// Retirement is view.Revoked or view.Replaced for a node that is no longer a member, and else empty.
func (ns *Nodes) Retirement(address string) string {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	if m := ns.byAddress[address]; m != nil {
		return m.Retired
	}
	return ""
}

// Selector picks nodes. An empty field matches all.
type Selector struct {
	Labels  map[string]string
	Models  []string
	Retired bool   // those too
	After   string // the address that ended the page before
	Limit   int
}

// labelsOf returns a member's own labels under the admin's, and the admin's alone. It is called with mu held.
func (ns *Nodes) labelsOf(m *member) (all, given map[string]string) {
	_, given = ns.desired.describe(m)
	all = map[string]string{}
	maps.Copy(all, m.Status.Labels)
	maps.Copy(all, given)
	return all, given
}

func (ns *Nodes) matches(s Selector, m *member) bool {
	if labels, _ := ns.labelsOf(m); !desired.Matches(s.Labels, labels) {
		return false
	}
	return (s.Retired || m.Retired == "") && !slices.ContainsFunc(s.Models, func(model string) bool { return !slices.Contains(m.Status.Models, model) })
}

// List sorts by address.
func (ns *Nodes) List(s Selector) []view.Node {
	nodes := []view.Node{}
	ns.mu.Lock()
	for _, address := range slices.Sorted(maps.Keys(ns.byAddress)) {
		if m := ns.byAddress[address]; address > s.After && ns.matches(s, m) && (s.Limit <= 0 || len(nodes) < s.Limit) {
			nodes = append(nodes, ns.describe(m))
		}
	}
	ns.mu.Unlock()
	return ns.addCounts(nodes)
}

// Place suggests the best of the nodes that match: online, then with power to spare, then least busy, then with the most headroom.
func (ns *Nodes) Place(s Selector) (view.Node, error) {
	nodes := ns.List(s)
	if len(nodes) == 0 {
		return view.Node{}, fmt.Errorf("a node with the labels %v and the models %v: %w (see hutch fleet nodes)", s.Labels, s.Models, store.ErrNotFound)
	}
	// A status is up to a minute old, and misses what was placed since.
	live := map[string]int{}
	err := ns.db.View(func(tx *bolt.Tx) error {
		return taskTable.open().In(tx).ForEach(func(_, key []byte) error {
			live[addressIn(string(key))]++
			return nil
		})
	})
	rank := func(n view.Node) []float64 {
		const unbounded = 1e9
		headroom, offline, starved := float64(unbounded), 1.0, 0.0
		if n.Headroom != nil {
			headroom = *n.Headroom
		}
		if n.Online {
			offline = 0
		}
		if headroom <= 0 {
			starved = 1
		}
		return []float64{offline, starved, float64(live[n.Address]), -headroom}
	}
	return slices.MinFunc(nodes, func(a, b view.Node) int { return slices.Compare(rank(a), rank(b)) }), err
}

// Draw returns the watts of a node's latest statuses, oldest first.
func (ns *Nodes) Draw(address string) []api.PowerSample {
	return get[[]api.PowerSample](ns.db, powerSamples, address)
}
