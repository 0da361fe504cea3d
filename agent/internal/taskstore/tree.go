package taskstore

import (
	"maps"
	"slices"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/store"
)

// Ancestry is what a record holds of the tasks above it.
type Ancestry struct {
	// Ancestors are the tasks that started this one, nearest first.
	Ancestors []string `json:"forebears,omitempty"`
	// Bounds are their grants, nearest first. A fork of a child has these, and no ancestors.
	Bounds []Bound `json:"bounds,omitempty"`
	// Asked is the digest of what the parent asked for, by which a repeated request finds this child.
	Asked string `json:"asked,omitempty"`
	// Outlives is set once a person has rewound a child whose parent had ended.
	Outlives bool `json:"outlives,omitempty"`
}

// Bound is the grants of an ancestor, which limit those of all tasks below it.
type Bound struct {
	Task   string       `json:"task"`
	Grants []grant.Rule `json:"grants"`
	// ImagePin is set if the task's child may boot only the task's own image.
	ImagePin string `json:"image_pin,omitempty"`
	Schedule string `json:"schedule,omitempty"` // that the task is a run of
}

// Top is the task that started the tree which this one is in.
func (r *Record) Top() string {
	if len(r.Ancestors) == 0 {
		return r.ID
	}
	return r.Ancestors[len(r.Ancestors)-1]
}

// TopSchedule is the schedule that the task, or the first of its ancestors, is a run of, or "".
func (r *Record) TopSchedule() string {
	if len(r.Bounds) == 0 {
		return r.Schedule
	}
	return r.Bounds[len(r.Bounds)-1].Schedule
}

// AncestorGrants returns the bounds as the gate takes them.
func (k Ancestry) AncestorGrants() (sets []*grant.Set, ids []string, err error) {
	for _, b := range k.Bounds {
		set, err := grant.Compile(b.Grants)
		if err != nil {
			return nil, nil, err
		}
		sets, ids = append(sets, set), append(ids, b.Task)
	}
	return sets, ids, nil
}

// Below returns the stored records of the tasks that descend from one, oldest first.
func Below(tx *bolt.Tx, id string) (found []Record, err error) {
	for _, below := range IDsBelow(tx, id) {
		var r Record
		if err := store.Tasks.Get(tx, below, &r); err != nil {
			return nil, err
		}
		found = append(found, r)
	}
	return found, nil
}

// Below is the function of that name, for a task that must exist.
func (s *Store) Below(id string) (found []Record, err error) {
	err = s.DB.View(func(tx *bolt.Tx) error {
		var of Record
		if err := store.Tasks.Get(tx, id, &of); err != nil {
			return err
		}
		found, err = Below(tx, id)
		return err
	})
	return found, err
}

// WithDescendants returns some ids together with those of all tasks below them.
func (s *Store) WithDescendants(tops ...string) []string {
	ids := slices.Clone(tops)
	_ = s.DB.View(func(tx *bolt.Tx) error {
		for _, top := range tops {
			ids = append(ids, IDsBelow(tx, top)...)
		}
		return nil
	})
	slices.Sort(ids)
	return slices.Compact(ids)
}

// Descendants is Below with each task as it is now, rather than as it is stored.
func (s *Store) Descendants(id string) ([]api.Task, error) {
	below, err := s.Below(id)
	tasks := []api.Task{}
	for _, r := range below {
		if live := s.Live(r.ID); live != nil {
			r = live.Snapshot()
		}
		tasks = append(tasks, r.Task)
	}
	return tasks, err
}

// Under reports whether a task is one of roots, or is below one.
func (s *Store) Under(id string, roots ...string) bool {
	if slices.Contains(roots, id) {
		return true
	}
	h, err := s.Get(id)
	return err == nil && slices.ContainsFunc(h.Snapshot().Ancestors, func(above string) bool { return slices.Contains(roots, above) })
}

// InUse returns the tasks that must not be removed: those in a tree with a live task, and those with open proposals.
func (s *Store) InUse() map[string]bool {
	ids := map[string]bool{}
	s.EachLive(func(r *Record) {
		for _, above := range r.Ancestors {
			ids[above] = true
		}
		ids[r.ID] = true
	})
	_ = s.DB.View(func(tx *bolt.Tx) error {
		for id := range maps.Clone(ids) {
			for _, below := range IDsBelow(tx, id) {
				ids[below] = true
			}
		}
		return nil
	})
	open, _ := s.Proposals.ListOpen() // after a failure to read, the log refuses every commit
	for _, row := range open {
		ids[row.Task] = true
	}
	return ids
}
