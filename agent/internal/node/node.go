// Package node puts a node together from its parts, and runs them. The parts do the work.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/agent/internal/nodeevents"
	"github.com/hutch/hutch/agent/internal/notice"
	"github.com/hutch/hutch/agent/internal/repair"
	"github.com/hutch/hutch/agent/internal/retention"
	"github.com/hutch/hutch/agent/internal/secret"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/image"
)

// Hub is all that the node knows of its fleet.
type Hub interface {
	retention.Hub
	notice.Hub
	// NewAddress makes sure that no command which the node has forgotten can act again, and gives the hub a new copy of the log.
	NewAddress() error
}

// Setup is what a node is made from. Every field but BuiltInImages is needed.
type Setup struct {
	Home          home.Dir // the caller holds its lock
	Config        *config.File
	Driver        vm.Driver
	Hub           Hub
	BuiltInImages string
}

// Node owns its parts: it opens, runs and closes them.
type Node struct {
	Parts
	file *bolt.DB
}

// Open takes up a node as its last run left it. It repairs a database that is damaged or outdated.
func Open(setup Setup) (*Node, error) {
	if err := setup.Home.CheckRestored(); err != nil {
		return nil, err
	}
	n, err := open(setup)
	if !errors.Is(err, store.ErrDamaged) && !errors.Is(err, audit.ErrOutdated) {
		return n, err
	}
	if failure := repair.Database(setup.Home, setup.Hub.NewAddress); failure != nil {
		return nil, fmt.Errorf("%w, and could not be repaired: %w", err, failure)
	}
	return open(setup)
}

func open(setup Setup) (_ *Node, err error) {
	// What a crash has left goes first, since the database, or its repair, may need that room.
	durable.Sweep(string(setup.Home))
	images := image.NewStore(setup.Home.Path("images"), setup.BuiltInImages)
	if err := taskstore.ClearStaged(setup.Home); err != nil {
		return nil, err
	}
	secrets, err := secret.Open(setup.Home.Path("secrets.json"))
	if err != nil {
		return nil, err
	}
	if err := store.Repage(setup.Home.Path(repair.DatabaseFile)); errors.Is(err, store.ErrDamaged) {
		return nil, err
	} else if err != nil {
		slog.Warn("the database keeps its large pages until the next start", "error", err)
	}
	n, err := assemble(setup, secrets, images)
	if err != nil {
		return nil, err
	}
	strays := &repair.Strays{Home: n.Home}
	n.Budget.Open()
	for _, step := range []func() error{
		n.Tasks.BuildIndexes,
		func() error { return n.finishRepair(strays) },
		func() error { return strays.SweepTasks(n.DB, n.Tasks, n.Proposals) },
		func() error { return n.Models.Open(n.Home.Path("models"), n.Home.Path("engines")) },
		n.Energy.Open,
		func() error { return n.Tasks.Recover(n.Energy.RestoreJoules) },
		func() error { return n.Schedules.Open(strays.Sweep) },
		func() error { return n.states.Sweep(strays.Sweep) },
	} {
		if err := cmp.Or(step(), n.DB.Damage()); err != nil {
			go n.file.Close() // after a panic in bbolt, this may never return
			return nil, err
		}
	}
	return n, nil
}

// assemble opens the database, and connects the parts. None of them has begun to work yet.
func assemble(setup Setup, secrets *secret.Store, images *image.Store) (*Node, error) {
	file, err := store.Open(setup.Home.Path(repair.DatabaseFile))
	if err != nil {
		return nil, err
	}
	var proposals *approval.Store
	db, err := audit.Open(file, string(setup.Home), setup.Config.OrDefault().Name)
	if err == nil {
		proposals, err = approval.Open(db, setup.Home.Path("proposals"), time.Now, nodeevents.Queue{Config: setup.Config, DB: db}.ProposalChanges)
	}
	if err != nil {
		go file.Close() // after a panic in bbolt, this may never return
		return nil, err
	}
	return &Node{connect(setup, db, proposals, secrets, images), file}, nil
}

// Run works until ctx ends, and then parks what is running.
func (n *Node) Run(ctx context.Context) {
	n.Queue.EndOrphans() // a crash may have come between a task's end and its children's
	var work sync.WaitGroup
	work.Go(func() { n.Proposals.Run(ctx, n.gate) })
	work.Go(func() { n.Proposals.Standing.Run(ctx) })
	work.Go(func() { n.Energy.Run(ctx) })
	work.Go(func() { n.Schedules.Run(ctx) })
	work.Go(func() { n.Schedules.Sources.Run(ctx) })
	work.Go(func() { n.runner.KeepStandby(ctx) })
	work.Go(func() { n.Pruner.Run(ctx) })
	work.Go(func() { n.Tasks.RetryUnsaved(ctx) })
	work.Go(func() { n.Health.Scrub(ctx) })
	work.Go(n.Pruner.TidyTemplates) // which ends any VM that has outlived the last run
	n.Queue.Run(ctx)
	work.Wait()
}

// Close is for after Run, and after the last call on a part.
func (n *Node) Close() error {
	n.Models.Close()
	if damage := n.DB.Damage(); damage != nil { // nothing can be stored, and bbolt may not even close
		return damage
	}
	return errors.Join(n.Energy.Close(), n.DB.Close(), n.file.Close())
}
