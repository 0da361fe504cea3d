package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/internal/units"
)

const (
	standingShort   = "List and remove the approvals and denials that were given with --for"
	standingLsShort = "List the standing approvals and denials"
	standingRmShort = "End standing approvals and denials; unsent writes that one has approved ask again"
)

func standingCommand() *cobra.Command {
	ls := showing("ls", standingLsShort, 0, "/standing", func(all []api.Standing) { listStanding(all, false) })
	ls.Aliases = []string{"list"}
	rm := removing(standingRmShort, "/standing/%s")
	rm.Use = "rm ID..."
	return group("standing", standingShort, ls, rm)
}

func listStanding(all []api.Standing, fleet bool) {
	rows := [][]string{strings.Fields("ID NODE VERDICT BY LEFT USED OWNER TASK METHOD URL")}
	for _, s := range all {
		verdict, used := string(s.Verdict), fmt.Sprint(s.Used)
		if s.Verdict == api.Deny { // the writes that it refuses are counted only in the audit log
			used = "-"
		}
		if s.Suspended != "" {
			verdict += " (suspended)"
			defer say("%s does not count on %s: %s", s.ID, s.Node, s.Suspended)
		}
		task := standingTask(s.IdenticalWrites)
		rows = append(rows, []string{s.ID, s.Node, verdict, s.By, s.Left.String(), used, s.Owner, task, s.Method, text.Clip(s.URL, 120)})
	}
	for i := 0; i < len(rows) && !fleet; i++ {
		rows[i] = slices.Delete(rows[i], 1, 2)
	}
	table(rows...)
}

func standingTask(w api.IdenticalWrites) string {
	if w.Root != "" {
		return cmp.Or(w.TaskName, "children") + " under " + w.Root
	}
	return cmp.Or(w.TaskName, w.Task)
}

var standingNouns = map[api.Verdict]string{api.Approve: "standing approval", api.Deny: "standing denial"}

// addFor gives approve and deny the flag that makes their decisions stand.
func (r *decider) addFor(cmd *cobra.Command, verdict api.Verdict) {
	usage := fmt.Sprintf("also %s identical writes of the same owner and task name for this `long`, such as 1h", verdict)
	cmd.Flags().Func("for", usage, func(given string) (err error) {
		if r.length, err = units.ParseDuration(given); err != nil {
			return err
		}
		return api.CheckStandingTime(r.length)
	})
}

// sayStanding tells what a decision with --for has left in force, if its node has answered.
func (r *decider) sayStanding(ctx context.Context, p *api.Proposal, verdict api.Verdict) {
	if r.length == 0 || slices.ContainsFunc(p.Decisions, api.RelayedDecision.Waits) {
		return
	}
	for _, v := range slices.Backward(p.Standing) {
		if v.For == 0 || r.fleet && v.By != fleetPrincipal(fleetOf(ctx)) {
			continue
		}
		line := fmt.Sprintf("%s %s covers identical writes of task %s for %v", standingNouns[verdict], v.ID, standingTask(p.Identical()), v.For)
		if v.Also > 0 {
			line += fmt.Sprintf(", and %d more that waited", v.Also)
		}
		rm := map[bool]string{true: "hutch fleet standing rm", false: "hutch standing rm"}[r.fleet]
		fmt.Println(text.Line(fmt.Sprintf("%s (%s %s ends it)", line, rm, v.ID)))
		return
	}
}
