package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/task"
	"github.com/hutch/hutch/vm/image"
)

func imageBuildCommand() *cobra.Command {
	const short = "Run a task file under its grants, and keep the result as an image"
	var f runFlags
	var cmd *cobra.Command
	cmd = command("build [flags] FILE NAME", short, 2, 2, func(ctx context.Context, node *api.Client, args []string) error {
		if cmd.ArgsLenAtDash() >= 0 {
			return errors.New("give a task file, and no command after --")
		}
		spec, err := f.task(cmd, args[:1])
		if err != nil {
			return err
		}
		return buildImage(ctx, node, &f, spec, args[1])
	})
	f.addTo(cmd)
	for _, name := range []string{"every", "at", "timezone", "on", "cooldown", "checkpoints", "no-checkpoints"} {
		cmd.Flag(name).Hidden = true
	}
	return cmd
}

func buildImage(ctx context.Context, node *api.Client, f *runFlags, spec *task.Spec, name string) error {
	if spec.Scheduled() || spec.Sandbox {
		return errors.New("a build runs once, and ends with its steps (take every, at, on and sandbox out of the task)")
	}
	if err := checkBuild(ctx, node, name); err != nil { // now, and not after the work is done
		return err
	}
	spec.Checkpoints = new(true) // the image is read from the last one
	started, err := f.start(ctx, node, spec)
	if err != nil {
		return err
	}
	id := started.ID
	err = attach(ctx, node, id, api.Terminal{}, ending{})
	if code, ended := errors.AsType[exit](err); !ended {
		return fmt.Errorf("%w; no image is made until you run: hutch image commit %s %s", err, id, name)
	} else if code != 0 {
		say("task %s did not succeed, so no image was made", id)
		return code
	}
	made, err := commitImage(ctx, node, []string{id, name})
	if err != nil {
		return fmt.Errorf("task %s succeeded, but no image was made: %w", id, err)
	}
	showImage(made)
	return nil
}

// checkBuild refuses a name, or a user, that the commit would.
func checkBuild(ctx context.Context, node *api.Client, name string) error {
	if err := image.CheckName(name); err != nil {
		return err
	}
	status, err := call[api.Status](ctx, node, http.MethodGet, "/status", nil)
	if err != nil {
		return err
	}
	if !slices.Contains(status.Roles, "admin") {
		return fmt.Errorf("%s lacks the role admin, which is needed to make an image", status.Principal)
	}
	images, err := call[[]image.Image](ctx, node, http.MethodGet, "/images", nil)
	if slices.ContainsFunc(images, func(img image.Image) bool { return img.BuiltIn && img.Name == name }) {
		return fmt.Errorf("image %s is built in and cannot be replaced (choose another name)", name)
	}
	return err
}
