package link

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"

	"github.com/hutch/hutch/sync/message"
)

// mustWait reports whether a command has to wait for an earlier one. A node that was away gets a
// config, a model and the task that needs both all at once, and must not refuse the task.
func (l *Link) mustWait(m message.Message) bool {
	pending := l.pendingCommands()
	if at := slices.IndexFunc(pending, func(c pendingCommand) bool { return c.Message.ID == m.ID }); at >= 0 {
		pending = pending[:at]
	}
	return slices.ContainsFunc(pending, func(earlier pendingCommand) bool { return needs(m, earlier.Message) })
}

func needs(later, earlier message.Message) bool {
	var push message.Push
	switch {
	case later.Kind == message.KindApply:
		return earlier.Kind == message.KindApply
	case later.Kind != message.KindDispatch && later.Kind != message.KindPush:
		return false
	case earlier.Kind == message.KindApply:
		return true
	case earlier.Kind != message.KindPush || json.Unmarshal(earlier.Body, &push) != nil:
		return false
	}
	// A push can take days, so only what names its image or model waits.
	return bytes.Contains(later.Body, []byte(strconv.Quote(push.Name)))
}

// screenLate is for a command that may have waited, and so was not screened as it came.
func (l *Link) screenLate(c Command) (err error) {
	if c.Kind == message.KindDispatch {
		_, err = l.host.Screen(c)
	}
	return err
}
