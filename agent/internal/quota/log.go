package quota

import (
	"fmt"

	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/internal/audit"
)

// logShare is how much of the budget the database can take. No record is dropped to stay within it: new work is refused.
func (b *Budget) logShare() int64 { return b.Disk.Size() / 4 }

// logRoom is the space.Pool of that share. The log measures itself at each commit.
type logRoom struct{ budget *Budget }

func (l logRoom) Free() int64 { return l.budget.logShare() - l.budget.DB.Bytes() }

func (logRoom) Take(int64) {}

func (logRoom) Remeasure() {}

const logRemedy = "take hutch audit export and set retention.records, or raise limits.space; in a fleet, it shrinks once the hub has it"

func (b *Budget) roomForLog(bytes int64) error {
	if share := b.logShare(); bytes > share {
		return fmt.Errorf("the audit log has filled its share of %v, so no new work is taken (%s)", space.Rounded(share), logRemedy)
	}
	if b.Disk.Free() > 0 {
		return nil
	}
	b.Disk.Recheck()
	if b.Disk.Free() > 0 {
		return nil
	}
	b.Pruner.DiskIsFull()
	return fmt.Errorf("the node's disk is full, so no new work is taken (%s)", diskRemedy)
}

// LogIsLarge reports whether the audit log has used half of the room that it can get.
func (b *Budget) LogIsLarge() bool {
	bytes := b.DB.Bytes()
	return bytes > b.logShare()/2 || bytes > max(b.Disk.Free(), audit.Reserve)
}
