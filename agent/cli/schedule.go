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
	"github.com/hutch/hutch/internal/task"
	"github.com/hutch/hutch/internal/text"
)

const scheduleHeading = "NAME WHEN NEXT LAST STATE RUNS FAILED SKIPPED PROBLEM"

func scheduleCommand() *cobra.Command {
	list := showing("ls", "List the schedules, and what troubles them", 0, "/schedules", listing(scheduleHeading, scheduleRow))
	list.Aliases = []string{"list"}
	return group("schedule", "Tasks that the node repeats; hutch run installs one that has every:, at: or on:",
		list, scheduleRunCommand(), removing("Stop repeating tasks; a run that has begun goes on", "/schedules/%s"))
}

func scheduleRunCommand() *cobra.Command {
	const short = "Start a run now, and print its id; the next turn stays when it was"
	return printing("run NAME", short, 1, func(ctx context.Context, node *api.Client, args []string) (api.Task, error) {
		return call[api.Task](ctx, node, http.MethodPost, api.Path("/schedules/%s/run", args[0]), nil)
	}, func(run api.Task) { fmt.Println(run.ID) })
}

func scheduleRow(s api.Schedule) []string {
	problems := slices.DeleteFunc([]string{s.LastError, s.LastSkip, s.Problem}, func(problem string) bool { return problem == "" })
	next := roughly(time.Duration(s.NextIn))
	if s.Every == 0 && s.NextIn == 0 {
		next = "-"
	}
	return []string{
		s.Name, strings.TrimPrefix(s.When(), "every "), next, cmp.Or(s.LastRun, "-"), cmp.Or(string(s.LastState), "-"),
		fmt.Sprint(s.Runs), fmt.Sprint(s.Failures), fmt.Sprint(s.Skips), strings.Join(problems, "; "),
	}
}

// announceSchedule says when a schedule that was just installed runs, and what stands in its way. first is its first run, if it has one.
func announceSchedule(ctx context.Context, node *api.Client, spec *task.Spec, first string) {
	s := api.Schedule{Name: spec.Name, Every: spec.Every, At: spec.At, Timezone: spec.Timezone, On: spec.On}
	all, _ := call[[]api.Schedule](ctx, node, http.MethodGet, "/schedules", nil) // it is installed, even if the node cannot say more
	if at := slices.IndexFunc(all, func(listed api.Schedule) bool { return listed.Name == spec.Name }); at >= 0 {
		s = all[at]
	}
	line := s.Name + " runs " + s.When()
	if first != "" {
		line += ", first as task " + first
	} else if s.NextIn > 0 {
		line += ", next in " + roughly(time.Duration(s.NextIn))
	}
	fmt.Println(text.Line(line), "(see hutch schedule ls)")
	if s.Problem != "" {
		say("%s", text.Line(s.Problem))
	}
}
