package link

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/report"
)

// takeBack obeys a recall. A command that has not arrived gets its answer now, so it will count as a replay.
func takeBack(l *Link, recall Command) error {
	var w message.Recall
	if json.Unmarshal(recall.Body, &w) != nil || !w.Valid() || w.Command == recall.ID {
		return errors.New("a recall must give the id, the kind and the signer of another command")
	}
	if begun := l.answered(w.Command); begun.State == report.Accepted && begun.Kind.IsInquiry() {
		if err := l.Keys.Roster().Operator(recall.Signer).MayCancel(begun.Kind, begun.Signer); err != nil {
			return err
		}
		return l.inquiries.stop(w.Command, recall.Principal())
	}
	l.starting.Lock()
	defer l.starting.Unlock()
	target := &message.Opened{Message: message.Message{Kind: w.Kind, ID: w.Command, Expires: recall.Expires}, Signer: w.Signer}
	for _, c := range l.pendingCommands() {
		if c.Message.ID == w.Command {
			target = c.opened()
		}
	}
	if err := l.Keys.Roster().Operator(recall.Signer).MayCancel(target.Kind, target.Signer); err != nil {
		return err
	}
	switch state := l.answered(w.Command).State; {
	case state == report.Cancelled:
		return nil
	case state.Final():
		return fmt.Errorf("too late: command %s is %s", w.Command, state)
	case l.begun == w.Command:
		return fmt.Errorf("too late: the node is carrying out command %s", w.Command)
	}
	defer l.queued.Raise()
	return l.log.Commit(func(tx *audit.Tx) error {
		cancelled := report.Answer{State: report.Cancelled, Reason: "cancelled by " + recall.Principal()}
		return errors.Join(l.answer(tx, l.command(target), cancelled), recall.Done(tx))
	})
}
