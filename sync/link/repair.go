package link

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/hutch/hutch/sync/message"
)

const repairPrefix = "repair-"

// ownCommand is one that the node gives itself, for what an operator has signed before.
func ownCommand(l *Link, id, signer string, kind message.Kind, body json.RawMessage, data *message.Blob) Command {
	const life = 30 * secondsInDay
	l.mu.Lock()
	defer l.mu.Unlock()
	m := message.Message{Fleet: l.fleet, To: l.address, Kind: kind, ID: id, Expires: l.now() + life, Body: body, Data: data}
	return l.command(&message.Opened{Message: m, Signer: signer})
}

// Repair queues a push that the node has carried out before, unless its data is being fetched already.
// As for any push, the signer must still have the role, and the data must have the digest that was signed.
func (l *Link) Repair(signer string, body json.RawMessage, data message.Blob) {
	if slices.ContainsFunc(l.pendingCommands(), func(c pendingCommand) bool { return c.Message.Data != nil && *c.Message.Data == data }) {
		return
	}
	l.accept(ownCommand(l, repairPrefix+message.NewID(), signer, message.KindPush, body, &data), true)
}

// IsRepair reports whether the command comes from Repair.
func (c Command) IsRepair() bool { return strings.HasPrefix(c.ID, repairPrefix) }
