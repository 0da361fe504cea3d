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
	"github.com/hutch/hutch/sync/view"
)

// describe is called with mu held.
func (h *Hub) describe(m *member) view.Node {
	n := view.Node{
		Name: m.Name, Address: m.Address(), State: cmp.Or(m.Retired, view.Offline), Status: m.Status,
		Joined: m.Joined, LastContact: m.Seen, Backlog: m.backlog, Alarm: m.Alarm, Enrolment: m.Signed, Restores: len(m.After),
	}
	if n.Online = m.online && m.Retired == ""; n.Online {
		n.State = view.Online
	}
	if box := h.mail[n.Address]; box != nil {
		n.Waiting = box.waiting
	}
	return n
}

func (h *Hub) countRecords(nodes []view.Node) []view.Node {
	_ = h.db.View(func(tx *bolt.Tx) error {
		for i := range nodes {
			var log logCopy
			_ = copies.Get(tx, nodes[i].Address, &log)
			nodes[i].Records = log.Edge.Size
		}
		return nil
	})
	return nodes
}

// Node finds one by its name or, as is needed for one that was replaced, its address.
func (h *Hub) Node(name string) (view.Node, error) {
	h.mu.Lock()
	m := cmp.Or(h.byAddress[name], h.byName[strings.ToLower(name)])
	if m == nil {
		defer h.mu.Unlock()
		hint := "see hutch fleet nodes"
		if nearest := text.Nearest(name, slices.Collect(maps.Keys(h.byName))); nearest != "" {
			hint = "did you mean " + nearest + "?"
		}
		return view.Node{}, fmt.Errorf("node %s: %w (%s)", text.Clip(name, 100), store.ErrNotFound, hint)
	}
	n := h.describe(m)
	h.mu.Unlock()
	return h.countRecords([]view.Node{n})[0], nil
}

// Selector picks nodes. An empty field matches all.
type Selector struct {
	Labels  map[string]string
	Models  []string
	Retired bool   // those too
	After   string // the address that ended the page before
	Limit   int
}

func (s Selector) matches(m *member) bool {
	for key, value := range s.Labels {
		if found, ok := m.Status.Labels[key]; !ok || found != value {
			return false
		}
	}
	return (s.Retired || m.Retired == "") && !slices.ContainsFunc(s.Models, func(model string) bool { return !slices.Contains(m.Status.Models, model) })
}

// Nodes lists by address.
func (h *Hub) Nodes(s Selector) []view.Node {
	nodes := []view.Node{}
	h.mu.Lock()
	for _, address := range slices.Sorted(maps.Keys(h.byAddress)) {
		if m := h.byAddress[address]; address > s.After && s.matches(m) && (s.Limit <= 0 || len(nodes) < s.Limit) {
			nodes = append(nodes, h.describe(m))
		}
	}
	h.mu.Unlock()
	return h.countRecords(nodes)
}

// Place suggests the best of the nodes that match: online, then with power to spare, then least busy, then with the most headroom.
func (h *Hub) Place(s Selector) (view.Node, error) {
	nodes := h.Nodes(s)
	if len(nodes) == 0 {
		return view.Node{}, fmt.Errorf("a node with the labels %v and the models %v: %w (see hutch fleet nodes)", s.Labels, s.Models, store.ErrNotFound)
	}
	// A status is up to a minute old, and misses what was placed since.
	live := map[string]int{}
	err := h.db.View(func(tx *bolt.Tx) error {
		return tasks.open().In(tx).ForEach(func(_, key []byte) error {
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
func (h *Hub) Draw(address string) (samples []api.PowerSample) {
	_ = h.db.View(func(tx *bolt.Tx) error { return draws.Get(tx, address, &samples) })
	return samples
}

// Schedules lists those of some nodes.
func (h *Hub) Schedules(nodes []view.Node) []view.Schedule {
	all := []view.Schedule{}
	_ = h.db.View(func(tx *bolt.Tx) error {
		for _, n := range nodes {
			var stored row[[]api.Schedule]
			_ = schedules.Get(tx, n.Address, &stored)
			for _, s := range stored.Value {
				all = append(all, view.Schedule{Schedule: s, Node: n.Name})
			}
		}
		return nil
	})
	return all
}
