package link

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/sync/report"
)

// ErrLater is in the error of a command that an outage has stopped. The command stays accepted, and is tried again once the hub answers.
var ErrLater = errors.New("it is tried again once the hub answers")

// postponement is why an accepted command is to be tried again.
type postponement struct {
	Reason string `json:"reason"`
	Count  int    `json:"count"`
}

// postponed has, by id, when this run of the link put off each command. Only the worker uses it.
type postponed map[string]time.Time

// add stores why a command has been put off.
func (p postponed) add(l *Link, c pendingCommand, cause error) {
	p[c.Message.ID] = time.Now()
	c.Later = postponement{text.Clip(cause.Error(), 2048), c.Later.Count + 1}
	l.starting.Lock()
	defer l.starting.Unlock()
	l.begun = "" // so that it can be recalled
	l.commit(func(tx *audit.Tx) error {
		if accepted.In(tx.Tx).Get([]byte(c.Message.ID)) == nil {
			return nil // it has its final answer by now
		}
		answer := report.Answer{State: report.Accepted, Reason: c.Later.Reason}
		return errors.Join(accepted.Put(tx.Tx, c.Message.ID, c), l.answer(tx, l.command(c.opened()), answer))
	})
}

// holds reports whether a command still has to wait. The hub is sure to be heard from, since the node has the reason to tell it.
// The pause grows with each further try, in case it is the command that takes the link down.
func (p postponed) holds(l *Link, c pendingCommand) bool {
	if c.Later.Count == 0 {
		return false
	}
	const freeTries, mostDoublings = 2, 8
	since, pause := p[c.Message.ID], time.Duration(0)
	if c.Later.Count > freeTries {
		pause = time.Minute << min(c.Later.Count-freeTries, mostDoublings)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return !l.lastContact.After(since) || time.Since(since) < pause
}

// keep forgets the commands that are no longer pending, and reports whether any of the rest was put off.
func (p postponed) keep(pending []pendingCommand) bool {
	maps.DeleteFunc(p, func(id string, _ time.Time) bool {
		return !slices.ContainsFunc(pending, func(c pendingCommand) bool { return c.Message.ID == id })
	})
	return slices.ContainsFunc(pending, func(c pendingCommand) bool { return c.Later.Count > 0 })
}
