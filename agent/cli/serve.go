package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/agent/internal/daemon"
	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/internal/api"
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
		err := daemon.Run(ctx, version(), time.Duration(idle))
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

func stopCommand() *cobra.Command {
	const short = "Stop the node, if one is running; its tasks go on at the next start"
	return command("stop", short, 0, 0, func(ctx context.Context, _ *api.Client, _ []string) error {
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
				return errors.New("the node has not stopped after a minute (it may be parking tasks, or checking an upgrade: try again)")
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
		if own := version(); own != s.Version {
			rows = slices.Insert(rows, 1, []string{"Command", "hutch " + own + ", as installed"})
		}
		rows = append(rows, linkRows(s.Fleet)...)
		for _, problem := range s.Problems {
			rows = append(rows, []string{"Problem", problem})
		}
		table(rows...)
	})
}
