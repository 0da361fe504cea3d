package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/changes"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/internal/transfer"
)

func applyWorkspaceCommand() *cobra.Command {
	var span spanFlags
	var p printer
	const short = "Write a task's changes back to its workspace, or to DIR"
	cmd := command("apply ID [DIR]", short, 1, 2, func(ctx context.Context, node *api.Client, args []string) error {
		task, err := call[api.Task](ctx, node, http.MethodGet, api.Path("/tasks/%s", args[0]), nil)
		if err != nil {
			return err
		}
		dir, err := destinationOf(ctx, node, task, args[1:])
		if err != nil {
			return err
		}
		sayIfRehearsed(task)
		outcome, err := applyChanges(ctx, node, task.ID, dir, span)
		if conflict, ok := errors.AsType[*changes.ConflictError](err); ok {
			return fmt.Errorf("nothing was changed, since these differ in %s from what the task started with:\n  %s\n"+
				"Move your edits aside, as with git stash, apply again, and then merge them back", dir, strings.Join(oneLineEach(conflict.Names), "\n  "))
		}
		if err != nil {
			return err
		}
		return p.print(outcome, func() { showApplied(outcome, dir) })
	})
	cmd.Long = short + ".\n\nIf a file has changed both there and in the task, nothing is written. Git's own files are never written."
	return p.flag(span.addTo(cmd))
}

// destinationOf trusts the folder that a task names only if the task is the caller's own.
func destinationOf(ctx context.Context, node *api.Client, task api.Task, given []string) (string, error) {
	if task.Workspace == "" {
		return "", fmt.Errorf("task %s has no workspace (start one with hutch run --workspace DIR)", task.ID)
	}
	if len(given) > 0 {
		return realFolder(given[0])
	}
	status, err := call[api.Status](ctx, node, http.MethodGet, "/status", nil)
	if err != nil {
		return "", err
	}
	if status.Principal != task.Owner {
		return "", fmt.Errorf("task %s is %s's, so name the folder: hutch apply %[1]s DIR", task.ID, task.Owner)
	}
	dir, err := realFolder(task.Workspace)
	if err != nil {
		return "", fmt.Errorf("%w (if the folder has moved: hutch apply %s DIR)", err, task.ID)
	}
	return dir, nil
}

func applyChanges(ctx context.Context, node *api.Client, id, dir string, span spanFlags) (outcome changes.Outcome, _ error) {
	// An interrupt ends the download, or waits for the last file, and so leaves nothing half done.
	download, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	answer, err := node.Open(download, http.MethodGet, api.Path("/tasks/%s/changes?dir=%s&", id, dir)+span.query(), nil, nil)
	if err != nil {
		return outcome, err
	}
	defer answer.Close()
	err = sayLeftOut(transfer.Noting(func(dropped transfer.Dropped) (err error) {
		outcome, err = changes.Apply(answer, dir, dropped)
		return err
	}))
	if len(outcome.Applied) > 0 {
		applied := api.Applied{Dir: dir}
		for name, version := range outcome.Applied {
			applied.Files = append(applied.Files, api.AppliedFile{Name: []byte(name), Version: string(version)})
		}
		if err := node.Call(ctx, http.MethodPost, api.Path("/tasks/%s/applied", id), applied, nil); err != nil {
			say("the node has not noted this apply, so a later one may take these files for your edits: %v", err)
		}
	}
	if err == nil && download.Err() == nil {
		_, err = io.Copy(io.Discard, answer)
	}
	return outcome, sayLeftOut(err)
}

func showApplied(outcome changes.Outcome, dir string) {
	var rows [][]string
	for i, names := range [][]string{outcome.Added, outcome.Modified, outcome.Deleted, outcome.Kept} {
		for _, name := range names {
			rows = append(rows, []string{[]string{"added", "modified", "deleted", "kept yours"}[i], name})
		}
	}
	table(rows...)
	if len(rows) == 0 {
		fmt.Printf("Nothing to change in %s.\n", text.Line(dir))
	}
}

func oneLineEach(names []string) (lines []string) {
	for _, name := range names {
		lines = append(lines, text.Line(name))
	}
	return lines
}
