package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/agent/internal/bridge"
	"github.com/hutch/hutch/agent/internal/drivers"
	"github.com/hutch/hutch/agent/internal/node"
	"github.com/hutch/hutch/agent/internal/server"
	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/vm"
)

func serveCommand() *cobra.Command {
	var idle units.Duration
	var spawned bool
	cmd := command("serve", "Run the node; on SIGTERM it parks its tasks and stops", 0, 0, func(ctx context.Context, _ *api.Client, _ []string) error {
		ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGINT)
		defer stop()
		err := serve(ctx, time.Duration(idle))
		if err != nil && spawned {
			fmt.Println(err) // standard error is a file on a disk that may be full
		}
		return err
	})
	cmd.Flags().BoolVar(&spawned, "spawned", false, "a command has started this node, and reads a failure from standard output")
	_ = cmd.Flags().MarkHidden("spawned")
	cmd.Flags().Var(&idle, "idle", "stop after this long with nothing to do")
	return cmd
}

func serve(ctx context.Context, idle time.Duration) error {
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
	file := config.NewFile(dir.Config())
	opened := extendStartup()
	n, err := node.Open(dir, file, drivers.New(dir, file, assets), filepath.Join(assets, "images"))
	opened()
	if err != nil {
		return err
	}
	err = runNode(ctx, n, idle)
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
	if err := node.Repair(dir); err != nil {
		return fmt.Errorf("repair the damaged database: %w", err)
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	return syscall.Exec(self, os.Args, os.Environ())
}

// runNode returns once the node has stopped and is closed. Damage to its database stops it.
func runNode(ctx context.Context, n *node.Node, idle time.Duration) error {
	dir := n.Home()
	listener, err := dir.Listen()
	if err != nil {
		return errors.Join(err, n.Close())
	}
	slog.Info("the node is running", "home", dir)

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	supervised, leaveService := context.WithCancel(context.WithoutCancel(ctx))
	go superviseService(supervised, n)
	go func() {
		select {
		case <-n.DB.Damaged(): // to a service manager this is no stop: the process goes on, repaired
			stop()
		case <-ctx.Done():
			leaveService()
		}
	}()
	membership := bridge.Start(ctx, n, version())
	s := &server.Server{Node: n, Version: version(), Stop: stop, Fleet: membership}
	awaitConsole := startConsole(ctx, s)
	go restWhenQuiet(ctx, n)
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
	awaitConsole()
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
		if open > 0 || ended != endedBefore || !s.Node.Idle() || s.Fleet.Status() != nil {
			quiet, endedBefore = 0, ended
		}
	}
	s.Stop()
}

func stopCommand() *cobra.Command {
	return command("stop", "Stop the node, if one is running; its tasks go on at the next start", 0, 0, func(ctx context.Context, _ *api.Client, _ []string) error {
		dir, err := home.Find()
		if err != nil {
			return err
		}
		err = api.NewClient(dir.Dial).Call(ctx, http.MethodPost, "/stop", nil, nil)
		if err != nil && !noNode(err) && !errors.Is(err, api.ErrNodeGone) {
			return err
		}
		for deadline := time.Now().Add(time.Minute); dir.Locked(); time.Sleep(5 * time.Millisecond) {
			if time.Now().After(deadline) {
				return errors.New("the node is still stopping after a minute")
			}
		}
		return nil
	})
}

func statusCommand() *cobra.Command {
	return showing("status", "Show the node, how it runs VMs, and what is wrong with it", 0, "/status", func(s api.Status) {
		accel := s.Accel
		if accel == string(vm.Emulated) {
			accel = "emulated (tcg): slow, and no hardware boundary, because " + s.AccelWhy
		}
		if s.Standby {
			accel += "; one stands by"
		}
		policy := "none: an admin's tasks are bounded by their own grants, and others reach nothing"
		if s.Policy {
			policy = "in hutch.yaml"
		}
		rows := [][]string{
			{"Node", fmt.Sprintf("%s (hutch %s, %s, pid %d)", s.Node, s.Version, s.Arch, s.PID)},
			{"Home", s.Home},
			{"VMs", cmp.Or(accel, "none can start; see below")},
			{"Policy", policy},
			{"You", s.Principal + ": " + strings.Join(s.Roles, ", ")},
			{"Tasks", fmt.Sprintf("%d running, %d queued, %d parked", s.Tasks[api.Running], s.Tasks[api.Queued], s.Tasks[api.Parked])},
			{"Memory", fmt.Sprintf("%v of %v", s.MemoryUsed, s.Memory)},
			{"Disk", fmt.Sprintf("%v left of the budget; the audit log takes %v of %v",
				space.Rounded(s.Disk.Free), space.Rounded(s.Disk.Log), space.Rounded(s.Disk.LogShare))},
			{"Proposals", fmt.Sprint(s.Proposals, " waiting for a person")},
		}
		rows = append(rows, linkRows(s.Fleet)...)
		for _, problem := range s.Problems {
			rows = append(rows, []string{"Problem", problem})
		}
		table(rows...)
	})
}
