package node

import (
	"slices"
	"strings"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/store"
)

// kin is what a record holds of the tasks above it.
type kin struct {
	Ancestors []string `json:"forebears,omitempty"`
	// Bounds are their grants, nearest first. A fork of a child has these, and no forebears.
	Bounds []bound `json:"bounds,omitempty"`
	// Asked is the digest of what the parent asked for, by which it meets this child again.
	Asked string `json:"asked,omitempty"`
	// Outlives is set once a person has rewound a child whose parent had ended.
	Outlives bool `json:"outlives,omitempty"`
}

type bound struct {
	Task   string       `json:"task"`
	Grants []grant.Rule `json:"grants"`
	// ImagePin is set if the task's child may boot only the task's own image.
	ImagePin string `json:"image_pin,omitempty"`
	Schedule string `json:"schedule,omitempty"` // that the task is a run of
}

// topSchedule is the schedule that the task, or the first of its ancestors, is a run of, or "".
func (r *record) topSchedule() string {
	if len(r.Bounds) == 0 {
		return r.Schedule
	}
	return r.Bounds[len(r.Bounds)-1].Schedule
}

// ancestors returns the bounds as the gate takes them.
func (k kin) ancestors() (sets []*grant.Set, ids []string, err error) {
	for _, b := range k.Bounds {
		set, err := grant.Compile(b.Grants)
		if err != nil {
			return nil, nil, err
		}
		sets, ids = append(sets, set), append(ids, b.Task)
	}
	return sets, ids, nil
}

// forebears returns the ids of the tasks that started this one, nearest first. Its energy counts for them too.
func (r *record) forebears() []string { return r.Ancestors }

// descendants returns the tasks below one, oldest first.
func descendants(tx *bolt.Tx, of *record) (found []record, err error) {
	for _, id := range idsBelow(tx, of.ID) {
		var r record
		if err := store.Tasks.Get(tx, id, &r); err != nil {
			return nil, err
		}
		found = append(found, r)
	}
	return found, nil
}

func (n *Node) descendants(id string) (found []record, err error) {
	err = n.DB.View(func(tx *bolt.Tx) error {
		var of record
		if err := store.Tasks.Get(tx, id, &of); err != nil {
			return err
		}
		found, err = descendants(tx, &of)
		return err
	})
	return found, err
}

// Descendants lists a task's children and theirs, oldest first.
func (n *Node) Descendants(id string) ([]api.Task, error) {
	records, err := n.descendants(id)
	tasks := []api.Task{}
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, r := range records {
		if j := n.live[r.ID]; j != nil {
			r = j.clone()
		}
		tasks = append(tasks, r.Task)
	}
	return tasks, err
}

// under reports whether a task is one of roots, or is below one.
func (n *Node) under(id string, roots ...string) bool {
	if slices.Contains(roots, id) {
		return true
	}
	j, err := n.job(id)
	return err == nil && slices.ContainsFunc(n.snapshot(j).Ancestors, func(above string) bool { return slices.Contains(roots, above) })
}

// waitReason says what a parked task waits for.
func (n *Node) waitReason(ids []string) string {
	var waits []string
	for _, id := range ids {
		if _, err := n.job(id); err == nil {
			waits = append(waits, "child "+id)
		} else {
			waits = append(waits, "proposal "+id)
		}
	}
	return "waits for " + strings.Join(waits, ", ")
}
