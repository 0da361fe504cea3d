package gate

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/internal/grant"
)

// life is how long the call's proposal may wait. No line can make that longer than the node does.
func (c *call) life() time.Duration {
	usual := time.Duration(c.cfg.Approvals.Expire)
	return min(usual, cmp.Or(c.verdict.Expire, usual))
}

// claimSlots gives a proposal its supersede keys, each within the tasks that may share it.
func (t *Task) claimSlots(e *approval.Entry, keys []grant.Supersede) {
	if t.InspectOnly { // it is only there to be looked at, and must not disturb what its parent has proposed
		return
	}
	root := len(t.Ancestors)
	for _, key := range keys {
		// A child's lines are written by a guest, so their keys reach no further than its own tree.
		scope := "tree " + t.idOf(root)
		if t.Owner != "" && (key.Policy || key.Generation == root) {
			scope = "owner " + t.Owner
		}
		if slot := fmt.Sprintf("%q %s", scope, key.Key); !slices.Contains(e.ScopedKeys, slot) {
			e.ScopedKeys = append(e.ScopedKeys, slot)
		}
		if !slices.Contains(e.Supersede, key.Key) {
			e.Supersede = append(e.Supersede, key.Key)
		}
	}
}
