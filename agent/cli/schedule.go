package cli

import (
	"cmp"
	"fmt"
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
		list, removing("Stop repeating tasks; a run that has begun goes on", "/schedules/%s"))
}

func scheduleRow(s api.Schedule) []string {
	problems := slices.DeleteFunc([]string{s.LastError, s.LastSkip}, func(problem string) bool { return problem == "" })
	return []string{
		s.Name, s.Every.String(), roughly(time.Duration(s.NextIn)), cmp.Or(s.LastRun, "-"), string(s.LastState),
		fmt.Sprint(s.Runs), fmt.Sprint(s.Failures), fmt.Sprint(s.Skips), strings.Join(problems, "; "),
	}
}
