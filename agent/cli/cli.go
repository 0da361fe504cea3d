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
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Tasks", []*cobra.Command{runCommand(), psCommand(), showCommand(), logsCommand(), waitCommand(), cancelCommand(), execCommand(), cpCommand(), grantCommand()}},
		{"Writes", []*cobra.Command{proposalsCommand(), approveCommand(), denyCommand(), settleCommand()}},
		{"Checkpoints", []*cobra.Command{checkpointsCommand(), rewindCommand(), forkCommand(), pruneCommand()}},
		{"The node", []*cobra.Command{serveCommand(), statusCommand(), stopCommand(), secretCommand(), hostCommand(), imageCommand(), policyCommand(), auditCommand(), backupCommand(), restoreCommand()}},
		{"The board", []*cobra.Command{scheduleCommand(), modelCommand(), powerCommand(), doctorCommand()}},
		{"The fleet", []*cobra.Command{hubCommand(), joinCommand(), leaveCommand(), fleetCommand()}},
		{"People and agents", []*cobra.Command{consoleCommand(), mcpCommand()}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title + ":"})
		for _, command := range group.commands {
			command.GroupID = group.title
			root.AddCommand(command)
		}
	}
	root.AddCommand(manualCommand())
	root.SetFlagErrorFunc(explainFlag)
	root.SetArgs(args)
	command, err := root.ExecuteContextC(context.Background())
	var code exit
	switch {
	case err == nil, errors.As(err, &code):
		return int(code)
	case slices.Contains([]string{"run", "wait", "exec", "fleet run", "fleet wait"}, strings.TrimPrefix(command.CommandPath(), "hutch ")):
		code = api.ExitHutch
	default:
		code = 1
	}
	fmt.Fprintln(os.Stderr, "hutch:", strings.TrimSpace(text.Block(err.Error())))
	return int(code)
}

func explainFlag(command *cobra.Command, err error) error {
	var unknown *pflag.NotExistError
	if errors.As(err, &unknown) {
		var names []string
		command.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
		if nearest := text.Nearest(unknown.GetSpecifiedName(), names); nearest != "" {
			return fmt.Errorf("%w (did you mean --%s?)", err, nearest)
		}
	}
	return fmt.Errorf("%w (see %s --help)", err, command.CommandPath())
}

func version() string {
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

// standsAlone marks a command that needs no hub.
const standsAlone = "stands alone"

func group(use, short string, commands ...*cobra.Command) *cobra.Command {
	parent := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	parent.Annotations = map[string]string{standsAlone: "yes"}
	parent.AddCommand(commands...)
	return parent
}

// say tells the user something on standard error. Any part of it may come from a task.
func say(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "hutch: %s%s", text.Line(fmt.Sprintf(format, args...)), lineEnd())
}
