package node

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/hutch/hutch/agent/internal/space"
)

// recordMeter counts a run's audit records until its watcher charges them to the task.
type recordMeter struct {
	records, bytes atomic.Int64
	left           atomic.Int64 // of the task's budget
	due            chan struct{}
}

// overLimit stops a run that has used up its audit records or its share of the disk.
type overLimit struct{ error }

// countRecord is called for each audit record, perhaps within a commit.
func (n *Node) countRecord(task string, bytes int64) {
	found, running := n.recordMeters.Load(task)
	if !running {
		return
	}
	m := found.(*recordMeter)
	spent := m.records.Add(1) >= m.left.Load()
	if m.bytes.Add(bytes) >= space.Step || spent {
		select {
		case m.due <- struct{}{}:
		default:
		}
	}
}

// meterRecords counts the run's records until done is called.
func (r *run) meterRecords() (done func()) {
	r.bookRecords()
	r.node.recordMeters.Store(r.id, &r.records)
	return func() {
		r.node.recordMeters.Delete(r.id)
		r.bookRecords()
	}
}

// bookRecords moves what has been counted to the task's record, and returns its bytes.
func (r *run) bookRecords() (bytes int64) {
	limit := int64(r.node.Settings().Limits.Records)
	r.node.mu.Lock()
	defer r.node.mu.Unlock()
	bytes = r.records.bytes.Swap(0)
	r.job.Records += r.records.records.Swap(0)
	r.job.RecordBytes += bytes
	r.records.left.Store(limit - r.job.Records)
	return bytes
}

// chargeRecords says why the task has to end, or returns nil.
func (r *run) chargeRecords() error {
	bytes := r.bookRecords()
	if r.records.left.Load() <= 0 {
		return overLimit{fmt.Errorf("used up its %d audit records (limits.records in hutch.yaml)", r.node.Settings().Limits.Records)}
	}
	// On a disk that is full for all, requests are refused until there is room, and the task is not to blame.
	for _, account := range []*space.Account{r.shares.log, r.shares.disk} {
		if err := account.Claim(bytes, space.Half); errors.Is(err, space.ErrShare) {
			return overLimit{fmt.Errorf("its audit records: %w", err)}
		}
	}
	return nil
}
