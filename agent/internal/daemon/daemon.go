// Package daemon is the node as a process: it opens the node, runs it with its API, console and link, and talks to systemd.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/hutch/hutch/agent/internal/bridge"
	"github.com/hutch/hutch/agent/internal/diagnosis"
	"github.com/hutch/hutch/agent/internal/drivers"
	"github.com/hutch/hutch/agent/internal/journal"
	"github.com/hutch/hutch/agent/internal/node"
	"github.com/hutch/hutch/agent/internal/nodeconsole"
	"github.com/hutch/hutch/agent/internal/repair"
	"github.com/hutch/hutch/agent/internal/server"
	"github.com/hutch/hutch/agent/internal/upgrade"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/home"
)

// Run serves until ctx ends or an admin stops it. With idle above 0, it also stops after that long with nothing to do.
func Run(ctx context.Context, version string, idle time.Duration) (err error) {
	dir, err := home.Find()
	if err != nil {
		return err
	}
	if candidate := upgrade.OnTrial(); candidate != nil {
		candidate.End(standTrial(ctx, candidate, dir, version))
		return nil
	}
	if err := dir.Make(); err != nil {
		return err
	}
	lock, err := upgrade.Lock(dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	lostRelease, err := launch(ctx, dir, lock, version)
	if errors.Is(err, upgrade.ErrStopped) {
		return nil
	} else if err != nil {
		return err
	}
	own := startJournal(dir, version)
	defer func() { endJournal(own, err) }()
	n, err := openNode(dir, own)
	if err != nil {
		return err
	}
	noteLostRelease(n.DB, lostRelease)
	upgradeDue, err := runNode(ctx, n, version, func(ctx context.Context, s *server.Server, _ *bridge.Fleet) {
		go confirmRelease(ctx, dir)
		if idle > 0 {
			stopWhenIdle(ctx, s, idle)
		}
	})
	switch {
	case ctx.Err() != nil:
		return forgiveStart(dir, err)
	case n.DB.Damage() != nil: // the process is replaced, since bbolt may be left with locks that it will never release
		defer extendStartup()()
		if err := repair.Database(dir, bridge.Hub(dir).NewAddress); err != nil {
			return fmt.Errorf("repair the damaged database: %w", err)
		}
	case upgradeDue:
		endJournal(own, err)
	default:
		return forgiveStart(dir, err)
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	return upgrade.Exec(self, lock)
}

func openNode(dir home.Dir, own *journal.Journal) (*node.Node, error) {
	assets, err := home.Assets()
	if err != nil {
		return nil, err
	}
	defer extendStartup()()
	file := config.NewFile(dir.Config())
	n, err := node.Open(node.Setup{
		Home: dir, Config: file, Driver: drivers.New(dir, file, assets), Hub: bridge.Hub(dir), BuiltInImages: filepath.Join(assets, "images"),
	})
	if err != nil {
		return nil, err
	}
	n.Journal = own
	own.HideWith(diagnosis.Subject{Parts: n.Parts}.Blanker)
	return n, nil
}

// runNode returns once the node has stopped and is closed. Damage to its database stops it, and so does an upgrade that is due for its trial.
// beside runs along with the node, and must return once its context has ended.
func runNode(ctx context.Context, n *node.Node, version string, beside func(context.Context, *server.Server, *bridge.Fleet)) (upgradeDue bool, _ error) {
	dir := n.Home
	listener, err := dir.Listen()
	if err != nil {
		return false, errors.Join(err, n.Close())
	}
	slog.Info("the node is running", "home", dir)

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	supervised, leaveService := context.WithCancel(context.WithoutCancel(ctx))
	// Idle needs the tasks' lock and the database, so a node that is stuck on either falls silent.
	go notifyManager(supervised, func() { n.Health.Idle() })
	membership := bridge.Start(ctx, n.Parts, version)
	var watchers sync.WaitGroup
	watchers.Go(func() {
		select { // to a service manager the first two are no stop: the process goes on
		case <-n.DB.Damaged():
		case <-membership.UpgradeDue():
			upgradeDue = true
		case <-ctx.Done():
			leaveService()
		}
		stop()
	})
	s := &server.Server{Node: n.Parts, Version: version, Stop: stop, Fleet: membership}
	console := nodeconsole.Start(ctx, n.Parts, version, s.Roles, s.Hold, membership.Status)
	s.Console = console
	go restWhenQuiet(ctx, n.DB)
	watchers.Go(func() { beside(ctx, s, membership) })
	// The API outlasts the tasks, so that attached clients hear what became of them.
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	served := make(chan error, 1)
	go func() {
		served <- s.Serve(serving, listener)
		stop()
	}()
	n.Run(ctx)
	var early error
	if ctx.Err() == nil {
		early = errors.New("the node stopped by itself")
		stop()
	}
	console.Wait()
	dir.RemoveSocket()
	stopServing()
	err = <-served
	membership.Stop()
	watchers.Wait()
	return upgradeDue, errors.Join(early, err, n.Close())
}

func stopWhenIdle(ctx context.Context, s *server.Server, idle time.Duration) {
	var endedBefore int64
	ticker := time.NewTicker(idle / 2)
	defer ticker.Stop()
	for quiet := 0; quiet < 2; {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		open, ended := s.Calls()
		quiet++
		if open > 0 || ended != endedBefore || !s.Node.Health.Idle() || s.Fleet.Status() != nil {
			quiet, endedBefore = 0, ended
		}
	}
	s.Stop()
}
