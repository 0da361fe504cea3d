package self

import (
	"errors"
	"fmt"
	"slices"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/store"
)

// allowance is what a task and all above it have left.
func (c *call) allowance(r *taskstore.Record) (left api.Allowance, err error) {
	left.Depth = max(c.cfg.Limits.Depth-len(r.Bounds), 0)
	for _, id := range slices.Concat([]string{r.ID}, r.Ancestors) {
		h, err := c.Tasks.Get(id)
		if err != nil {
			return left, err
		}
		holder := h.Snapshot()
		joules := max(float64(holder.EnergyCap)-holder.OwnJoules()-holder.JoulesBelow, 0)
		if holder.EnergyCap > 0 && (left.Joules == nil || joules < *left.Joules) {
			left.Joules = &joules
		}
	}
	err = c.DB.View(func(tx *bolt.Tx) (err error) {
		left.Children, err = childrenLeft(tx, c.cfg, r)
		return err
	})
	return left, err
}

// childrenLeft counts against the top of the tree, which has started at least as many as any task in it.
func childrenLeft(tx *bolt.Tx, cfg *config.Config, r *taskstore.Record) (int, error) {
	if err := store.Tasks.Get(tx, r.Top(), &struct{}{}); len(r.Ancestors) > 0 && err != nil {
		return 0, err
	}
	return max(cfg.Limits.Children-len(taskstore.IDsBelow(tx, r.Top())), 0), nil
}

var errSpent = errors.New("the allowance is spent")

func checkAllowance(cfg *config.Config, left api.Allowance) error {
	switch {
	case left.Depth == 0:
		return fmt.Errorf("%w: children go %d deep at most (limits.depth in hutch.yaml)", errSpent, cfg.Limits.Depth)
	case left.Children == 0:
		return fmt.Errorf("%w: this tree of tasks has started %d children (limits.children in hutch.yaml)", errSpent, cfg.Limits.Children)
	case left.Joules != nil && *left.Joules <= 0:
		return fmt.Errorf("%w: no energy is left (raise energy:)", errSpent)
	}
	return nil
}
