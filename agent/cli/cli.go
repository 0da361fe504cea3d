// Package cli is the hutch command.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/internal/text"
)

// exit ends the command with a task's code. Whatever there was to say has been said.
type exit int

func (e exit) Error() string { return fmt.Sprint("exit code ", int(e)) }

// Main runs the command line, and returns its exit code.
func Main(args []string) int {
	root := &cobra.Command{
		Use: "hutch", Version: version(), SilenceErrors: true, SilenceUsage: true,
		Short: "Run AI-agent tasks in small VMs: reads are granted, writes are approved, and all of it is audited",
	}
	section := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	section("Tasks", runCommand(), psCommand(), showCommand(), logsCommand(), waitCommand(), cancelCommand(), execCommand(), cpCommand(), grantCommand())
	section("Daily work", shellCommand(), diffCommand(), applyWorkspaceCommand(), forwardCommand())
	section("Writes", append(proposalCommands{}.all(), standingCommand())...)
	section("Checkpoints", checkpointsCommand(), rewindCommand(), forkCommand(), pruneCommand())
	section("The node", serveCommand(), statusCommand(), stopCommand(), secretCommand(), hostCommand(), imageCommand(),
		policyCommand(), auditCommand(), backupCommand(), restoreCommand())
	section("The board", scheduleCommand(), modelCommand(), powerCommand(), doctorCommand())
	section("The fleet", hubCommand(), joinCommand(), leaveCommand(), fleetCommand())
	section("People and agents", consoleCommand(), mcpCommand())
	root.AddCommand(manualCommand())
	root.SetFlagErrorFunc(explainFlag)
	root.SetArgs(args)
	command, err := root.ExecuteContextC(context.Background())
	var code exit
	switch {
	case err == nil, errors.As(err, &code):
		return int(code)
	case slices.Contains([]string{"run", "shell", "wait", "exec", "fleet run", "fleet wait", "fleet exec"}, strings.TrimPrefix(command.CommandPath(), "hutch ")):
		code = api.ExitHutch
	default:
		code = 1
	}
	fmt.Fprintln(os.Stderr, "hutch:", strings.TrimSpace(text.Block(err.Error())))
	return int(code)
}

func explainFlag(command *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		var names []string
		command.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
		if nearest := text.Nearest(unknown.GetSpecifiedName(), names); nearest != "" {
			return fmt.Errorf("%w (did you mean --%s?)", err, nearest)
		}
	}
	return fmt.Errorf("%w (see %s --help)", err, command.CommandPath())
}

// version is that of the release, if this program is a part of one.
func version() string {
	if packed := home.ReleaseVersion(); packed != "" {
		return packed
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return strings.Trim(info.Main.Version, "()")
	}
	return "devel"
}

// action is a command that talks to the node.
type action func(ctx context.Context, node *api.Client, args []string) error

// command makes one that takes from least to most arguments; a negative most is any number.
func command(use, short string, least, most int, do action) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) < least || most >= 0 && len(args) > most || len(args) > 0 && args[0] == "" {
				return fmt.Errorf("usage: %s", cmd.UseLine())
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if fleet := fleetOf(cmd.Context()); fleet != nil {
				return do(cmd.Context(), fleet.API, args)
			}
			return do(cmd.Context(), connect(), args)
		},
	}
}

// forEach makes an action that calls a route for each of its arguments, and goes on after a failure.
func forEach(method, route string) action {
	return func(ctx context.Context, node *api.Client, args []string) (err error) {
		for _, arg := range args {
			err = errors.Join(err, node.Call(ctx, method, api.Path(route, arg), nil, nil))
		}
		return err
	}
}

// call sends in, unless it is nil, and returns the answer.
func call[Answer any](ctx context.Context, node *api.Client, method, path string, in any) (answer Answer, err error) {
	err = node.Call(ctx, method, path, in, &answer)
	return answer, err
}

// needsNoHub marks a command that needs no hub.
const needsNoHub = "needs no hub"

func group(use, short string, commands ...*cobra.Command) *cobra.Command {
	parent := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	parent.Annotations = map[string]string{needsNoHub: "yes"}
	parent.AddCommand(commands...)
	return parent
}

// say tells the user something on standard error. Any part of it may come from a task.
func say(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "hutch: %s%s", text.Line(fmt.Sprintf(format, args...)), lineEnd())
}
