// Package retention removes what a node no longer needs or has no room for: tasks that have ended, their checkpoints, and templates.
package retention

import (
	"context"
	"log/slog"
	"math"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/agent/internal/state"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/internal/notify"
	"github.com/hutch/hutch/internal/retry"
	"github.com/hutch/hutch/vm"
)

const (
	// retainPause spaces out the looks at the limits, however many commits there are.
	retainPause = time.Second
	// fetchGrace is how long retention.size spares a task, since its client is fetching the outputs.
	fetchGrace = time.Minute
	// pruneBatch is how many trees of tasks go in one commit.
	pruneBatch = 128
)

// Hub says what the fleet's hub has not received yet.
type Hub interface {
	Joined() bool
	Lacks(tx *bolt.Tx, task string) bool
}

// Pruner is safe for concurrent use. Set the exported fields first.
type Pruner struct {
	Home      home.Dir
	Config    *config.File
	DB        *audit.DB
	Tasks     *taskstore.Store
	Proposals *approval.Store
	States    *state.Store
	Disk      *space.Disk
	Driver    vm.Driver
	Hub       Hub
	// ScheduledStates returns the keys of the states that schedules still need.
	ScheduledStates func() (map[string]bool, error)
	// DropStandby ends the standby VM, which holds on to a template.
	DropStandby func()

	crowded notify.Signal
}

// DiskIsFull wakes Run.
func (p *Pruner) DiskIsFull() { p.crowded.Raise() }

// Run keeps the node within its retention, until ctx ends. Only a commit or a full disk wakes it, so an idle node stays asleep.
func (p *Pruner) Run(ctx context.Context) {
	for told := ""; ctx.Err() == nil; {
		committed, crowded := p.DB.Committed(), p.crowded.Next()
		p.makeWorkingRoom()
		var again <-chan time.Time
		spared, err := p.Apply(ctx)
		if spared {
			again = time.After(fetchGrace)
		}
		if err != nil && err.Error() != told {
			told = err.Error()
			slog.Error("the state folder keeps growing", "error", err)
		}
		select {
		case <-committed:
		case <-crowded:
		case <-again:
		case <-ctx.Done():
		}
		retry.Sleep(ctx, retainPause)
	}
}

// Apply removes what is past the limits under retention in hutch.yaml. It reports whether it left something only for being too young.
func (p *Pruner) Apply(ctx context.Context) (spared bool, _ error) {
	cfg, configErr := p.Config.Current()
	if configErr != nil {
		return false, nil //nolint:nilerr // status tells of it, and the defaults may keep less than the owner wants
	}
	limit := cfg.Retention
	var err error
	if limit.Records > 0 && !p.Hub.Joined() {
		err = p.DB.Prune(math.MaxInt64, int64(limit.Records))
	}
	var held taskstore.Totals
	_ = p.DB.View(func(tx *bolt.Tx) error {
		held = taskstore.EndedTotals(tx)
		return nil
	})
	// It prunes to an eighth below the limit that was passed, so that not every task costs a further commit.
	switch {
	case held.Tasks > limit.Tasks:
		limit.Tasks -= limit.Tasks / 8
	case held.Space > int64(limit.Size):
		limit.Size -= limit.Size / 8
	default:
		return false, err
	}
	for pruned := pruneBatch; pruned == pruneBatch && err == nil && ctx.Err() == nil; {
		pruned, spared, err = p.pruneOldest(limit)
	}
	return spared, err
}

// pruneOldest removes one batch of the tasks that ended first, each with its children.
func (p *Pruner) pruneOldest(limit config.Retention) (pruned int, spared bool, err error) {
	defer p.Tasks.Exclusive()()
	defer p.Tasks.ReserveFiles()()
	inUse := p.Tasks.InUse()
	var tops []taskstore.Record
	if err := p.DB.View(func(tx *bolt.Tx) (err error) {
		tops, spared, err = p.surplus(tx, limit, inUse)
		return err
	}); err != nil {
		return 0, false, err
	}
	var ids []string
	var erases []change
	for _, top := range tops {
		if erase := p.treeEraser(top, inUse); erase != nil {
			ids, erases = append(ids, top.ID), append(erases, erase)
		}
	}
	if len(ids) == 0 {
		return 0, spared, nil
	}
	return len(ids), spared, p.DB.Commit(func(tx *audit.Tx) error {
		tx.Record(audit.Record{Kind: audit.Config, Detail: "retention pruned " + strings.Join(ids, ", ")})
		return applyAll(tx, erases)
	})
}

// surplus returns the tops of the oldest trees that are past the limits.
func (p *Pruner) surplus(tx *bolt.Tx, limit config.Retention, inUse map[string]bool) (tops []taskstore.Record, spared bool, _ error) {
	left := taskstore.EndedTotals(tx)
	for tree, err := range p.endedTrees(tx, inUse) {
		switch {
		case err != nil:
			return nil, false, err
		case len(tops) == pruneBatch, left.Tasks <= limit.Tasks && left.Space <= int64(limit.Size):
			return tops, false, nil
		case tree.unreported:
			return tops, false, nil // going on would read all later ones at each commit of an outage
		case left.Tasks <= limit.Tasks && tree.beingFetched():
			return tops, true, nil
		}
		for _, r := range tree.tasks {
			left.Tasks, left.Space = left.Tasks-1, left.Space-r.Space
		}
		tops = append(tops, tree.top())
	}
	return tops, false, nil
}
