package link

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"

	"github.com/hutch/hutch/sync/message"
)

// behind reports whether a command has to wait for an earlier one. A node that was away gets a
// config, a model and the task that needs both all at once, and must not refuse the task.
func (l *Link) behind(m message.Message) bool {
	chores := l.chores()
	if at := slices.IndexFunc(chores, func(c chore) bool { return c.Message.ID == m.ID }); at >= 0 {
		chores = chores[:at]
	}
	return slices.ContainsFunc(chores, func(earlier chore) bool { return needs(m, earlier.Message) })
}

func needs(later, earlier message.Message) bool {
	var push message.Push
	switch {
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
