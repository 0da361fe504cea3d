package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/sync/view"
)

// describe is all that a person needs to decide. What the task wrote is behind a
// margin, and the request comes again last, where a long body cannot push it out of sight.
func describe(p *api.Proposal) string {
	var out strings.Builder
	line := func(format string, args ...any) { out.WriteString(text.Line(fmt.Sprintf(format, args...)) + "\n") }
	line("Proposal %s from task %s is %s", p.ID, strings.TrimSpace(p.Task+" "+p.TaskName), stateInWords(p))
	line("  %s %s", p.Method, p.URL)
	for _, name := range slices.Sorted(maps.Keys(p.Header)) {
		line("  %s: %s", name, strings.Join(p.Header[name], ", "))
	}
	for i, w := range p.Plan {
		line("  %d. %s", i+1, plannedWrite(w))
	}
	if p.Preview != "" {
		out.WriteString(text.Indent(text.Block(p.Preview), "  | "))
	}
	if len(p.Attachments) > 0 {
		line("Attached by the task itself, unchecked and not sent (read one with --attachment NAME):")
		for _, a := range p.Attachments {
			line("  %s (%s, sha256:%s)", a.Name, byteCount(a.Size), a.Digest)
		}
	}
	if len(p.AlreadySent) > 0 {
		line("The task was taken back to an earlier state.")
		out.WriteString(describeEarlier(p.AlreadySent, "It has already sent:"))
	}
	if p.MayRepeat && len(p.AlreadySent) > 0 {
		line("THIS MAY REPEAT ONE OF THOSE WRITES.")
	} else if p.MayRepeat {
		line("THIS MAY REPEAT AN EARLIER WRITE.")
	}
	if p.Reason != "" {
		line("Note: %s", p.Reason)
	}
	if p.Missed != "" {
		line("Outside the bounds of auto: %s", p.Missed)
	}
	if p.ApprovedBy != nil && p.ApprovedBy.Kind == api.AdvanceAuto {
		line("Approved by %s", p.ApprovedBy)
	}
	for _, v := range p.Standing {
		if v.For == 0 {
			line("Voted on by standing decision %s of %s", v.ID, v.By)
		}
	}
	for _, d := range p.Decisions {
		line("Decision %s: %s", d.Command, relayed(d))
	}
	facts := []string{"body " + byteCount(p.BodySize)}
	if len(p.Supersede) > 0 {
		facts = append(facts, "supersede key "+strings.Join(p.Supersede, " and "))
	}
	if p.Secret != "" {
		facts = append(facts, "with secret "+p.Secret)
	}
	if p.State.Asks() {
		facts = append(facts, fmt.Sprintf("%d of %d approvals", len(p.Votes), p.Approvers), "expires in "+roughly(time.Until(p.Expires)))
	}
	line("%s %s (%s)", p.Method, text.Clip(p.URL, 200), strings.Join(facts, ", "))
	return out.String()
}

func plannedWrite(w api.PlannedWrite) string {
	var notes []string
	note := func(applies bool, words string) {
		if applies {
			notes = append(notes, words)
		}
	}
	note(w.Unchanged, "changes nothing")
	note(w.NoDryRun != "", "not rehearsed")
	note(w.Secret != "", "with secret "+w.Secret)
	note(w.State == api.Unknown, "sent, with no answer")
	note(w.Done(), "done")
	note(w.State == api.Sent && !w.Done(), fmt.Sprint("FAILED with ", w.Status))
	return strings.TrimSuffix(w.Method+" "+w.URL+" ("+strings.Join(notes, ", ")+")", " ()")
}

// describeEarlier keeps the writes that were only approved apart from those that went out, which come under the heading.
func describeEarlier(writes []api.EarlierWrite, heading string) string {
	var left, others string
	for _, w := range writes {
		state := stateInBrief(w.State, w.Sending)
		if w.Stopped {
			state = "stopped"
		} else if w.Status != 0 {
			state += fmt.Sprint(" ", w.Status)
		}
		row := fmt.Sprintf("  %s  %s  %s %s", w.ID, state, w.Method, w.URL)
		if w.Reason != "" {
			row += " (" + w.Reason + ")"
		}
		if w.Left() {
			left += text.Line(row) + "\n"
		} else {
			others += text.Line(row) + "\n"
		}
	}
	if left != "" {
		left = heading + "\n" + left
	}
	if others != "" {
		others = "Approved, but not sent:\n" + others
	}
	return left + others
}

// stateInWords completes "the proposal is".
func stateInWords(p *api.Proposal) string {
	switch underWay := p.EarlierWrite().Sending; {
	case underWay && p.Plan != nil:
		return "being sent"
	case underWay:
		return "sent, and waiting for the answer"
	}
	return string(p.State)
}

// stateInBrief is one word, for a table.
func stateInBrief(state api.ProposalState, sending bool) string {
	if sending {
		return "sending"
	}
	return string(state)
}

func outcome(p *api.Proposal) string {
	summary := fmt.Sprintf("proposal %s is %s", p.ID, stateInWords(p))
	switch {
	case p.Plan != nil && p.State == api.Sent:
		if p.Reason == "" {
			summary += fmt.Sprintf(": its %d writes are done", len(p.Plan))
		}
	case p.Status != 0 && isPublish(p):
		summary += ": the broker has acknowledged " + text.Clip(p.URL, 200)
	case p.Status != 0 && p.Method == grant.MethodTransaction:
		if p.Reason == "" {
			summary += ": it is committed on " + text.Clip(p.URL, 200)
		}
	case p.Status != 0:
		summary += fmt.Sprintf(": %s %s answered %d", p.Method, text.Clip(p.URL, 200), p.Status)
	case p.State == api.Pending:
		summary += fmt.Sprintf(", with %d of %d approvals", len(p.Votes), p.Approvers)
	}
	if p.Reason != "" {
		summary += ": " + p.Reason
	}
	for _, d := range p.Decisions {
		if p.State.Unsent() && (d.Waits() || strings.HasSuffix(d.Reason, view.MayHaveArrived)) {
			summary += "; " + relayed(d)
		}
	}
	return summary
}

func relayed(d api.RelayedDecision) string {
	return strings.TrimSuffix(fmt.Sprintf("%s by %s is %s: %s", d.Verdict, d.By, d.State, d.Reason), ": ")
}

func isPublish(p *api.Proposal) bool { return strings.HasPrefix(p.URL, grant.MQTT+"://") }
