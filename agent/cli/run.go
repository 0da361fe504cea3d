package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/agent/internal/oci"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/task"
	"github.com/hutch/hutch/internal/transfer"
)

type runFlags struct {
	taskFlags
	api.Terminal
	ending
	detach    bool
	workspace string
}

func runCommand() *cobra.Command {
	const short = "Run a task in a VM of its own"
	var f runFlags
	var cmd *cobra.Command
	cmd = command("run [flags] FILE | [flags] -- COMMAND...", short, 0, -1, func(ctx context.Context, node *api.Client, args []string) error {
		spec, err := f.task(cmd, args)
		if err != nil {
			return err
		}
		return f.run(ctx, node, spec)
	})
	flags := cmd.Flags()
	flags.BoolVarP(&f.detach, "detach", "d", false, "print the task's id, and leave it running")
	flags.StringVar(&f.out, "out", "", "copy /out into this folder at the end")
	flags.BoolVar(&f.json, "json", false, "print the task with its result at the end, and send its own output to standard error")
	workspaceFlag(cmd, &f.workspace)
	terminalFlags(flags, &f.Terminal)
	f.addTo(cmd)
	return cmd
}

func (f *runFlags) run(ctx context.Context, node *api.Client, spec *task.Spec) error {
	if f.detach && (f.Stdin || f.TTY || f.out != "") {
		return errors.New("-d goes with neither -i, -t nor --out (get the outputs later, with hutch wait --out)")
	}
	if spec.Scheduled() && f.out != "" {
		return errors.New("--out does not go with a schedule (get the latest run's outputs with: hutch wait NAME --out DIR)")
	}
	started, err := f.start(ctx, node, spec)
	if err != nil {
		return err
	}
	if f.json && (f.detach || spec.Scheduled()) {
		return (&printer{json: true}).print(started, nil)
	}
	if f.detach {
		fmt.Println(cmp.Or(started.ID, spec.Name)) // a schedule's name means its latest run
		return nil
	}
	if spec.Scheduled() {
		announceSchedule(ctx, node, spec, started.ID)
		return nil
	}
	return attach(ctx, node, started.ID, f.Terminal, f.ending)
}

// start submits the task, and pulls its image if the node lacks that.
func (f *runFlags) start(ctx context.Context, node *api.Client, spec *task.Spec) (started api.Task, _ error) {
	lent, err := f.applySecrets(ctx, node, spec.Grants, spec.Use)
	if err != nil {
		return started, err
	}
	workspace, inputs, err := withWorkspace(f.workspace, spec)
	if err != nil {
		return started, err
	}
	pack, err := packInputs(inputs)
	if err == nil && f.out != "" {
		err = transfer.MakeDestination(f.out) // now, and not after the work is done
	}
	if err != nil {
		return started, err
	}
	submit := func() error {
		submission := api.Submission{Spec: *spec, Secrets: lent, Workspace: workspace, Terminal: f.Terminal}
		return node.Upload(ctx, http.MethodPost, "/tasks", submission, pack, &started)
	}
	err = submit()
	if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Code == api.NoImage && oci.IsReference(spec.Image) {
		if _, err = pullImage(ctx, node, spec.Image, spec.Image); err == nil {
			err = submit()
		}
	}
	return started, err
}
