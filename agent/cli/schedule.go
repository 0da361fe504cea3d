package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/internal/api"
)

const scheduleHeading = "NAME EVERY NEXT LAST STATE RUNS FAILED SKIPPED PROBLEM"

func scheduleCommand() *cobra.Command {
	list := showing("ls", "List the schedules, and what troubles them", 0, "/schedules", listing(scheduleHeading, scheduleRow))
	list.Aliases = []string{"list"}
	return group("schedule", "Tasks that the node repeats; hutch run installs one that has every:",
		list, scheduleRunCommand(), removing("Stop repeating tasks; a run that has begun goes on", "/schedules/%s"))
}

func scheduleRunCommand() *cobra.Command {
	const short = "Start a run now, and print its id; the next turn stays when it was"
	return printing("run NAME", short, 1, func(ctx context.Context, node *api.Client, args []string) (api.Task, error) {
		return call[api.Task](ctx, node, http.MethodPost, api.Path("/schedules/%s/run", args[0]), nil)
	}, func(run api.Task) { fmt.Println(run.ID) })
}

func scheduleRow(s api.Schedule) []string {
	problems := slices.DeleteFunc([]string{s.LastError, s.LastSkip}, func(problem string) bool { return problem == "" })
	return []string{
		s.Name, s.Every.String(), roughly(time.Duration(s.NextIn)), cmp.Or(s.LastRun, "-"), string(s.LastState),
		fmt.Sprint(s.Runs), fmt.Sprint(s.Failures), fmt.Sprint(s.Skips), strings.Join(problems, "; "),
	}
}
