package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/text"
)

// defaultLast is how many ended tasks or proposals --all lists.
const defaultLast = 1000

// allFlags lets a listing go beyond what is live.
type allFlags struct {
	all  bool
	last int
}

func (a *allFlags) add(cmd *cobra.Command, what string) {
	cmd.Flags().BoolVarP(&a.all, "all", "a", false, fmt.Sprintf("also list the latest %d %s", defaultLast, what))
	cmd.Flags().IntVarP(&a.last, "last", "n", 0, "as --all, with another number")
}

func (a *allFlags) query() string {
	if a.all {
		return fmt.Sprint("?last=", cmp.Or(a.last, defaultLast))
	}
	return fmt.Sprint("?last=", a.last)
}

func psCommand() *cobra.Command {
	var which allFlags
	cmd := printing("ps", "List the tasks that are queued, running or parked", 0, func(ctx context.Context, node *api.Client, _ []string) ([]api.Task, error) {
		return call[[]api.Task](ctx, node, http.MethodGet, "/tasks"+which.query(), nil)
	}, func(tasks []api.Task) {
		tasks, branches := asTrees(tasks)
		listing("ID NAME IMAGE STATE EXIT AGE REASON", func(t api.Task) []string {
			return append([]string{t.ID, branches[t.ID] + cmp.Or(t.Name, "-"), t.Image}, stateCells(t)...)
		})(tasks)
	})
	which.add(cmd, "that have ended")
	return cmd
}

// stateCells are the last columns of a list of tasks.
func stateCells(t api.Task) []string {
	return []string{string(t.State), exitCode(t.ExitCode), age(t.Created), text.Clip(t.Reason, 80)}
}

// asTrees puts each child below its parent, oldest first, and returns what to draw before its name.
func asTrees(newestFirst []api.Task) (ordered []api.Task, branches map[string]string) {
	branches = map[string]string{}
	listed, children := map[string]bool{}, map[string][]api.Task{}
	for _, t := range slices.Backward(newestFirst) {
		listed[t.ID], children[t.StartedBy] = true, append(children[t.StartedBy], t)
	}
	var add func(t api.Task, indent string)
	add = func(t api.Task, indent string) {
		ordered = append(ordered, t)
		for i, child := range children[t.ID] {
			branch, below := "├─ ", "│  "
			if i == len(children[t.ID])-1 {
				branch, below = "└─ ", "   "
			}
			branches[child.ID] = indent + branch
			add(child, indent+below)
		}
	}
	for _, t := range newestFirst {
		if !listed[t.StartedBy] {
			add(t, "")
		}
	}
	return ordered, branches
}

func showCommand() *cobra.Command {
	return showing("show ID", "Show a task", 1, "/tasks/%s", func(t api.Task) {
		rows := [][]string{
			{"Task", t.ID}, {"Name", t.Name}, {"Forked from", t.Parent}, {"Started by", t.StartedBy}, {"Schedule", t.Schedule},
			{"Trigger", t.Trigger}, {"State", string(t.State)}, {"Reason", t.Reason},
			{"Exit code", exitCode(t.ExitCode)}, {"Node", t.Node}, {"Owner", t.Owner}, {"Image", t.Image + " " + t.ImageDigest},
			{"VM", t.Memory.String() + " " + t.Accel}, {"Workspace", t.Workspace}, {"Created", t.Created.Local().Format(time.DateTime)},
		}
		if t.Joules != nil {
			energy := fmt.Sprintf("%.1f J", *t.Joules)
			if t.JoulesEstimated {
				energy += " (an estimate)"
			}
			rows = append(rows, []string{"Energy", energy})
		}
		if t.InferInputTokens > 0 {
			rows = append(rows, []string{"Tokens", fmt.Sprintf("%d in, %d out", t.InferInputTokens, t.InferOutputTokens)})
		}
		if t.ProviderInputTokens+t.ProviderOutputTokens > 0 {
			rows = append(rows, []string{"Provider tokens", fmt.Sprintf("%d in, %d out", t.ProviderInputTokens, t.ProviderOutputTokens)})
		}
		if t.Dropped {
			rows = append(rows, []string{"Gap", api.DroppedNote})
		}
		for i, step := range t.Steps {
			state := fmt.Sprintf("%s: %s (exit code %s)", step.Name, step.State, exitCode(step.ExitCode))
			if step.Rehearsal {
				state += "; its output is a rehearsal"
			}
			rows = append(rows, []string{fmt.Sprint("Step ", i+1), state})
		}
		rows = append(rows, []string{"Result", cmp.Or(string(t.Result), t.ResultError)})
		table(withValues(rows)...)
		printRefusals(os.Stdout, t.Refusals)
	})
}

func logsCommand() *cobra.Command {
	var out printer
	var following bool
	cmd := command("logs ID", "Print a task's output", 1, 1, func(ctx context.Context, node *api.Client, args []string) error {
		c := openConsole(api.Terminal{})
		defer c.close()
		last, err := follow(ctx, node, args[0], fmt.Sprint("log=1&follow=", following), func(event api.Event) error {
			if out.json && event.Stream != "" {
				return json.NewEncoder(os.Stdout).Encode(event)
			}
			return c.show(event)
		})
		if last.Dropped {
			return fmt.Errorf("task %s: %s", last.ID, api.DroppedNote)
		}
		return err
	})
	cmd.Flags().BoolVarP(&following, "follow", "f", false, "go on until the task ends")
	return out.flag(cmd)
}

func waitCommand() *cobra.Command {
	var end ending
	cmd := command("wait ID", "Wait for a task to end, and exit with its code", 1, 1, func(ctx context.Context, node *api.Client, args []string) error {
		ended, err := follow(ctx, node, args[0], "follow=1", func(api.Event) error { return nil })
		if err != nil {
			return err
		}
		return finishTask(ctx, node, ended, end)
	})
	cmd.Flags().StringVar(&end.out, "out", "", "copy /out into this folder")
	cmd.Flags().BoolVar(&end.json, "json", false, "print the task with its result")
	return cmd
}

func cancelCommand() *cobra.Command {
	return command("cancel ID...", "End tasks, and withdraw their proposals", 1, -1, forEach(http.MethodPost, "/tasks/%s/cancel"))
}

func execCommand() *cobra.Command {
	const short = "Run a command in a running task, or in a fork of any other"
	var request api.Exec
	var env []string
	var cmd *cobra.Command
	cmd = command("exec [flags] ID -- COMMAND...", short, 2, -1, func(ctx context.Context, node *api.Client, args []string) (err error) {
		if cmd.Flag("timeout").Changed && request.Timeout == 0 {
			return errors.New("--timeout must be more than 0")
		}
		request.Args = args[1:]
		if request.Env, err = parseEnv(env); err != nil {
			return err
		}
		var task api.Task
		if err := node.Call(ctx, http.MethodGet, api.Path("/tasks/%s", args[0]), nil, &task); err != nil {
			return err
		}
		if task.State == api.Running || task.State == api.Queued {
			return execIn(ctx, node, task.ID, request)
		}
		sayIfOutdated(ctx, node, task)
		var fork api.Restored
		if err := node.Call(ctx, http.MethodPost, api.Path("/tasks/%s/fork", task.ID), api.Restore{Exec: &request}, &fork); err != nil {
			return err
		}
		return attach(ctx, node, fork.Task.ID, request.Terminal, ending{})
	})
	flags := cmd.Flags()
	terminalFlags(flags, &request.Terminal)
	flags.StringVar(&request.Cwd, "cwd", "", "the folder to run it in; a relative one starts from /task")
	flags.StringArrayVarP(&env, "env", "e", nil, "set NAME=VALUE, or pass NAME on; the task can read it, so not for secrets")
	flags.Var(&request.Timeout, "timeout", "kill it after this long, and exit with 124")
	return cmd
}

// parseEnv reads the values of -e.
func parseEnv(entries []string) (map[string]string, error) {
	env := map[string]string{}
	for _, entry := range entries {
		name, value, given := strings.Cut(entry, "=")
		if !given {
			if value, given = os.LookupEnv(name); !given {
				return nil, fmt.Errorf("-e %s: it is not set; write -e %[1]s=VALUE", name)
			}
		}
		env[name] = value
	}
	return env, nil
}

func execIn(ctx context.Context, node *api.Client, id string, request api.Exec) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	c := openConsole(request.Terminal)
	defer c.close()
	var input func(io.Writer) error
	if request.Stdin {
		input = c.sendInput
	}
	events, err := node.Open(ctx, http.MethodPost, api.Path("/tasks/%s/exec", id), request, input)
	if err != nil {
		return err
	}
	defer events.Close()
	return cmp.Or(api.Events(events, func(event api.Event) error {
		if event.ExitCode != nil {
			return exit(*event.ExitCode)
		}
		if p := event.Proposal; p != nil && p.State.Asks() {
			c.say("proposal %s waits: %s %s (hutch approve %[1]s; hutch deny %[1]s)", p.ID, p.Method, text.Clip(p.URL, 200))
		}
		return c.show(event)
	}), api.ErrNodeGone)
}
