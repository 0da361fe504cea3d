package cli

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/task"
	"github.com/hutch/hutch/internal/units"
)

// shellTimeout is a working day, since a task's usual hour would end a shell under a person's hands.
const shellTimeout = 12 * time.Hour

func shellCommand() *cobra.Command {
	const short = "Open a terminal in a fresh VM"
	var f runFlags
	var cmd *cobra.Command
	cmd = command("shell [flags] [FILE]", short, 0, 1, func(ctx context.Context, node *api.Client, args []string) (err error) {
		spec := new(task.Spec)
		if len(args) > 0 {
			if spec, err = readTask(args[0]); err != nil {
				return err
			}
		}
		// A file's name, schedule and state belong to its real runs.
		spec.Name, spec.Every, spec.At, spec.Timezone, spec.On, spec.Cooldown, spec.State = "", 0, "", "", nil, 0, 0
		spec.Steps = []task.Step{{Name: "shell", Run: task.Command{Script: "command -v bash >/dev/null && exec bash; exec sh"}}}
		spec.Timeout, spec.Sandbox = units.Duration(shellTimeout), false
		if err := f.addToTask(cmd, spec); err != nil {
			return err
		}
		if spec.Scheduled() {
			return errors.New("a shell is not scheduled (leave out --every, --at and --on)")
		}
		f.Terminal = api.Terminal{Stdin: true, TTY: isTerminal(os.Stdin) && isTerminal(os.Stdout)}
		return f.run(ctx, node, spec)
	})
	cmd.Long = short + ".\n\nWith a task FILE, the VM has that task's image, inputs and grants, and its steps do not run."
	cmd.Flags().StringVar(&f.out, "out", "", "copy /out into this folder at the end")
	workspaceFlag(cmd, &f.workspace)
	f.addTo(cmd)
	cmd.Flag("timeout").Usage = "the running time allowed (default 12h)"
	for _, name := range []string{"every", "at", "timezone", "on", "cooldown", "entrypoint"} {
		cmd.Flag(name).Hidden = true
	}
	return cmd
}
