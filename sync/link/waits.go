package link

import (
	"fmt"
	"slices"
	"time"

	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/sync/report"
)

const (
	secondsInDay = 24 * 60 * 60
	resumeLayout = "2006-01-02 15:04 MST"
)

// explainWaits has the answer of each accepted command say what holds it up. It commits only where that has changed.
func explainWaits(l *Link, pending []pendingCommand) {
	for i, c := range pending {
		answer, told := whyWaiting(l, c, pending[:i]), l.answered(c.Message.ID)
		if answer.Reason == told.Reason {
			continue
		}
		l.commit(func(tx *audit.Tx) error {
			if accepted.In(tx.Tx).Get([]byte(c.Message.ID)) == nil {
				return nil // it has its final answer by now
			}
			return l.answer(tx, l.command(c.opened()), answer)
		})
	}
}

func whyWaiting(l *Link, c pendingCommand, earlier []pendingCommand) report.Answer {
	answer, data, daily := report.Answer{State: report.Accepted, Reason: c.Later.Reason}, c.Message.Data, l.host.Settings().PushDaily
	if isRationed(c.Message.Kind) && data != nil && l.blobs.size(*data) < data.Size && l.pushedToday(0) >= daily {
		l.mu.Lock()
		answer.Resumes = time.Unix((l.state.PushDay+1)*secondsInDay, 0).UTC()
		l.mu.Unlock()
		answer.Reason = fmt.Sprintf("paused at %d%% by fleet.push_daily (%v); it goes on at %s",
			100*l.blobs.size(*data)/data.Size, units.Size(daily), answer.Resumes.Format(resumeLayout))
		return answer
	}
	if at := slices.IndexFunc(earlier, func(other pendingCommand) bool { return needs(c.Message, other.Message) }); at >= 0 {
		first := earlier[at].Message
		answer.Reason = fmt.Sprintf("waits for the %s %s", first.Kind, first.ID)
		if ahead := l.answered(first.ID); ahead.Paused() {
			answer.Reason, answer.Resumes = answer.Reason+", which goes on at "+ahead.Resumes.Format(resumeLayout), ahead.Resumes
		}
	}
	return answer
}

// pausedPush describes the oldest push or upgrade that is paused, or returns "".
func pausedPush(l *Link) string {
	for _, c := range l.pendingCommands() {
		if answer := l.answered(c.Message.ID); isRationed(c.Message.Kind) && answer.Paused() {
			return fmt.Sprintf("%s %s: %s", c.Message.Kind, c.Message.ID, answer.Reason)
		}
	}
	return ""
}
