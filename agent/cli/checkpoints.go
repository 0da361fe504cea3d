package cli

import (
	"context"
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/internal/api"
)

func checkpointsCommand() *cobra.Command {
	return showing("checkpoints ID", "List a task's checkpoints", 1, "/tasks/%s/checkpoints",
		listing("NAME STEP CAUSE SIZE AGE", func(c api.Checkpoint) []string {
			if c.Damage != "" {
				return []string{"-", "-", "-", byteCount(c.Size), "-", c.Damage}
			}
			return []string{c.Name, fmt.Sprint(c.Step), c.Cause, byteCount(c.Size), age(c.Time)}
		}))
}

func rewindCommand() *cobra.Command {
	return restoring("rewind", "Take a task back to just after STEP, and run the later steps again", func(r api.Restored) {
		fmt.Printf("Task %s goes on from there (hutch logs -f %[1]s).\n", r.Task.ID)
		fmt.Print(describeEarlier(r.Sent, "These writes went out since, and stay done. The same write again gets its recorded reply."))
	})
}

func forkCommand() *cobra.Command {
	return restoring("fork", "Start a new task from just after STEP, and print its id", func(r api.Restored) {
		fmt.Println(r.Task.ID)
		for _, sent := range r.Sent {
			say("its parent has since sent %s %s; the fork has to propose that anew", sent.Method, sent.URL)
		}
	})
}

func restoring(verb, short string, show func(api.Restored)) *cobra.Command {
	var skip bool
	cmd := printing(verb+" ID STEP", short, 2, func(ctx context.Context, node *api.Client, args []string) (api.Restored, error) {
		request := api.Restore{Checkpoint: args[1], Skip: skip}
		restored, err := call[api.Restored](ctx, node, http.MethodPost, api.Path("/tasks/%s/"+verb, args[0]), request)
		if restored.Retries != "" {
			say("step %s failed, so it runs again (--skip goes on after it)", restored.Retries)
		}
		return restored, err
	}, show)
	cmd.Long = short + ".\n\nSTEP is a name from hutch checkpoints, a step's number, or 0 for the task's start.\nIf that step failed, it runs again."
	skipFlag(cmd, &skip)
	return cmd
}

func pruneCommand() *cobra.Command {
	const short = "Remove the checkpoints of tasks that have ended, and old templates"
	var request api.Prune
	cmd := printing("prune", short, 0, func(ctx context.Context, node *api.Client, _ []string) (api.Pruned, error) {
		return call[api.Pruned](ctx, node, http.MethodPost, "/prune", request)
	}, func(pruned api.Pruned) {
		fmt.Printf("Freed %s. Tasks pruned: %d.\n", byteCount(pruned.Bytes), pruned.Tasks)
	})
	cmd.Flags().Var(&request.OlderThan, "older-than", "only tasks that ended at least this long ago")
	cmd.Flags().BoolVar(&request.Tasks, "tasks", false,
		"remove the tasks too, with their logs, outputs and proposals, and what repairs set aside; the audit log stays")
	cmd.Flags().BoolVar(&request.Templates, "templates", false, "remove every template that nothing needs; the next runs boot again")
	return cmd
}

func skipFlag(cmd *cobra.Command, skip *bool) {
	cmd.Flags().BoolVar(skip, "skip", false, "if STEP failed, go on after it as if it had passed")
}

// sayIfOutdated is for a look into a task that has no VM, which shows its last checkpoint.
func sayIfOutdated(ctx context.Context, node *api.Client, task api.Task) {
	var all []api.Checkpoint
	if !task.State.Ended() || node.Call(ctx, http.MethodGet, api.Path("/tasks/%s/checkpoints", task.ID), nil, &all) != nil {
		return
	}
	if note := api.OutdatedNote(task, all); note != "" {
		say("%s", note)
	}
}
