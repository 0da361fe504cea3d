// Package daemon is the node as a process: it opens the node, runs it with its API, console and link, and talks to systemd.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/hutch/hutch/agent/internal/bridge"
	"github.com/hutch/hutch/agent/internal/diagnosis"
	"github.com/hutch/hutch/agent/internal/drivers"
	"github.com/hutch/hutch/agent/internal/node"
	"github.com/hutch/hutch/agent/internal/nodeconsole"
	"github.com/hutch/hutch/agent/internal/repair"
	"github.com/hutch/hutch/agent/internal/server"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/home"
)

// Run serves until ctx ends or an admin stops it. With idle above 0, it also stops after that long with nothing to do.
func Run(ctx context.Context, version string, idle time.Duration) (err error) {
	dir, err := home.Find()
	assets, assetsErr := home.Assets()
	if err := errors.Join(err, assetsErr); err != nil {
		return err
	}
	if err := dir.Make(); err != nil {
		return err
	}
	lock, err := dir.Lock()
	if err != nil {
		return err
	}
	defer lock.Close()
	own := startJournal(dir, version)
	defer func() { endJournal(own, err) }()
	file := config.NewFile(dir.Config())
	opened := extendStartup()
	n, err := node.Open(node.Setup{
		Home: dir, Config: file, Driver: drivers.New(dir, file, assets), Hub: bridge.Hub(dir), BuiltInImages: filepath.Join(assets, "images"),
	})
	opened()
	if err != nil {
		return err
	}
	n.Journal = own
	own.HideWith(diagnosis.Subject{Parts: n.Parts}.Blanker)
	err = runNode(ctx, n, version, idle)
	select {
	case <-n.DB.Damaged():
		if ctx.Err() == nil {
			return repairAndRestart(dir)
		}
	default:
	}
	return err
}

// repairAndRestart replaces the process, since bbolt may be left with locks that it will never release.
func repairAndRestart(dir home.Dir) error {
	defer extendStartup()()
	if err := repair.Database(dir, bridge.Hub(dir).NewAddress); err != nil {
		return fmt.Errorf("repair the damaged database: %w", err)
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	return syscall.Exec(self, os.Args, os.Environ())
}

// runNode returns once the node has stopped and is closed. Damage to its database stops it.
func runNode(ctx context.Context, n *node.Node, version string, idle time.Duration) error {
	dir := n.Home
	listener, err := dir.Listen()
	if err != nil {
		return errors.Join(err, n.Close())
	}
	slog.Info("the node is running", "home", dir)

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	supervised, leaveService := context.WithCancel(context.WithoutCancel(ctx))
	// Idle needs the tasks' lock and the database, so a node that is stuck on either falls silent.
	go notifyManager(supervised, func() { n.Health.Idle() })
	go func() {
		select {
		case <-n.DB.Damaged(): // to a service manager this is no stop: the process goes on, repaired
			stop()
		case <-ctx.Done():
			leaveService()
		}
	}()
	membership := bridge.Start(ctx, n.Parts, version)
	s := &server.Server{Node: n.Parts, Version: version, Stop: stop, Fleet: membership}
	console := nodeconsole.Start(ctx, n.Parts, version, s.Roles, s.Hold)
	s.Console = console
	go restWhenQuiet(ctx, n.DB)
	if idle > 0 {
		go stopWhenIdle(ctx, s, idle)
	}
	// The API outlasts the tasks, so that attached clients hear what became of them.
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	served := make(chan error, 1)
	go func() {
		served <- s.Serve(serving, listener)
		stop()
	}()
	n.Run(ctx)
	console.Wait()
	dir.RemoveSocket()
	stopServing()
	err = <-served
	membership.Stop()
	return errors.Join(err, n.Close())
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
