package converge

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/sync/desired"
	"github.com/hutch/hutch/sync/report"
)

// Progress describes each deployment that the node has, by name.
func (c *Converger) Progress() (all []report.Progress) {
	for _, r := range *c.shown.Load() {
		p := report.Progress{Name: r.Name, Serial: r.Serial, State: cmp.Or(r.state, report.Pending), Reason: r.reason}
		if r.Good != nil {
			p.Version = r.Good.Number
		}
		switch {
		case r.Failure != "":
			p.State, p.Reason = report.Failed, r.Failure
		case r.Running != nil:
			answer := c.link.Answer(r.Running.ID)
			p.Reason, p.Paused = r.Running.Name+": "+cmp.Or(answer.Reason, "under way"), answer.Paused()
		case r.state == "" && r.Reached: // the first pass has yet to end
			p.State = report.Converged
		}
		if p.State == report.Converged {
			p.Reason, p.Untried = c.judgeRuns(r)
			if impaired, doubtful := c.judgeReadiness(r); p.Reason == "" {
				p.Reason, p.Untried = impaired, impaired == "" && (p.Untried || doubtful)
			}
		} else {
			c.doubts.note(r, false, c.now())
		}
		for claim := range r.Holds {
			s, _ := c.schedule(claim)
			p.Restored = p.Restored || s.Restored
		}
		p.Reason = text.Clip(p.Reason, 600)
		all = append(all, p)
	}
	return all
}

// judgeRuns looks at the runs that the deployment's schedules have made under this version. It names no
// run, since each change of the text costs a status.
func (c *Converger) judgeRuns(r record) (trouble string, untried bool) {
	for _, claim := range slices.Sorted(maps.Keys(r.Holds)) {
		s, known := c.schedule(claim)
		before := r.Holds[claim].Runs
		if !known || before == nil {
			continue
		}
		begun := s.Runs - *before
		switch underWay := s.LastState == api.Queued || s.LastState == api.Running; {
		case s.Restored:
			return restoredReason(claim), false
		case begun <= 1 && underWay, begun < 1 && s.LastError != "":
			untried = true
		case begun < 1, begun == 1 && s.LastState != api.Failed: // any error is from before this version
		case s.LastError != "":
			return fmt.Sprintf("%s fails (hutch fleet schedule ls says why)", claim), false
		}
	}
	return "", untried
}

// schedule returns the one that a claim names, if the node has it.
func (c *Converger) schedule(claim desired.Claim) (api.Schedule, bool) {
	kind, name := claim.Split()
	if kind != desired.Schedule {
		return api.Schedule{}, false
	}
	s, err := c.node.Schedule(name)
	return s, err == nil
}

// Problems has a line for each deployment that needs a person.
func Problems(all []report.Progress) (problems []string) {
	for _, p := range all {
		if p.State == report.Failed || p.Reason == LacksSecrets {
			problems = append(problems, text.Clip(fmt.Sprintf("deployment %s: %s", p.Name, p.Reason), 300))
		}
	}
	return problems
}
