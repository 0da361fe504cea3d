package cli

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/transfer"
	"github.com/hutch/hutch/vm/channel"
)

func cpCommand() *cobra.Command {
	const short = "Copy files out of any task, or into a running one"
	cmd := command("cp ID:PATH DEST | SOURCE ID:PATH", short, 2, 2, func(ctx context.Context, node *api.Client, args []string) error {
		fromTask, source := splitTaskPath(args[0])
		toTask, destination := splitTaskPath(args[1])
		switch {
		case fromTask != "" && toTask == "":
			return copyOut(ctx, node, fromTask, source, destination)
		case fromTask == "" && toTask != "":
			return copyIn(ctx, node, source, toTask, destination)
		}
		return errors.New("exactly one side must be ID:PATH")
	})
	cmd.Long = cmd.Short + ".\n\nA destination that is a folder takes the source under its own name, and any other becomes the copy." +
		"\nA source that ends in /. stands for its contents. Paths in a task start from /task." +
		"\nWhat a folder's .gitignore or .hutchignore names stays here, and git's own files stay in the task."
	return cmd
}

func splitTaskPath(arg string) (task, file string) {
	if task, file, ok := strings.Cut(arg, ":"); ok && !strings.Contains(task, "/") {
		return task, file
	}
	return "", arg
}

func copyOut(ctx context.Context, node *api.Client, task, source, destination string) error {
	dir, name := destination, path.Base(source)
	if info, err := os.Stat(destination); (err != nil || !info.IsDir()) && name != "." && !strings.HasSuffix(destination, "/") {
		dir, name = filepath.Dir(destination), filepath.Base(destination)
	}
	files, err := node.Open(ctx, http.MethodGet, api.Path("/tasks/%s/files?path=%s", task, source), nil, nil)
	if err != nil {
		return err
	}
	defer files.Close()
	var from api.Task
	collected := strings.HasPrefix(path.Clean(source)+"/", channel.OutDir+"/") // which is not read from a checkpoint
	if !collected && node.Call(ctx, http.MethodGet, api.Path("/tasks/%s", task), nil, &from) == nil {
		sayIfOutdated(ctx, node, from)
	}
	// The guest names the entries, so they are pinned to the one name that was asked for.
	return transfer.Unpack(files, dir, name, sayLine)
}

func copyIn(ctx context.Context, node *api.Client, source, task, destination string) error {
	pack, err := transfer.Inputs{Paths: []string{source}, Overwrite: true, Notify: sayLine}.Packer()
	if err != nil {
		return err
	}
	route := api.Path("/tasks/%s/files?path=%s", task, cmp.Or(destination, "."))
	if transfer.InputName(source) != "." && !strings.HasSuffix(destination, "/") {
		route += "&rename=1"
	}
	return node.Upload(ctx, http.MethodPut, route, nil, pack, nil)
}
