package quota

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/agent/internal/taskstore"
)

// Run is what one run of a task may take.
type Run struct {
	*Shares
	budget *Budget
	task   *taskstore.Handle

	// Its audit records are counted here until they are charged to the task.
	records, bytes atomic.Int64
	left           atomic.Int64 // of limits.records
	due            chan struct{}
}

// Begin starts to count a task's audit records. End must follow.
func (b *Budget) Begin(h *taskstore.Handle) *Run {
	b.mu.Lock()
	defer b.mu.Unlock()
	r := &Run{Shares: b.SharesOf(h.Snapshot()), budget: b, task: h, due: make(chan struct{}, 1)}
	r.bookRecords()
	b.runs.Store(h.ID, r)
	return r
}

// End leaves the final count in the task's record, for its next commit.
func (r *Run) End() {
	r.budget.runs.Delete(r.task.ID)
	r.bookRecords()
}

// countRecord is called for each audit record, perhaps within a commit.
func (b *Budget) countRecord(task string, bytes int64) {
	found, running := b.runs.Load(task)
	if !running {
		return
	}
	m := found.(*Run)
	spent := m.records.Add(1) >= m.left.Load()
	if m.bytes.Add(bytes) >= space.Step || spent {
		select {
		case m.due <- struct{}{}:
		default:
		}
	}
}

// bookRecords moves what has been counted to the task's record, and returns its bytes.
func (r *Run) bookRecords() (bytes int64) {
	limit := int64(r.budget.Config.OrDefault().Limits.Records)
	r.task.Adjust(func(stored *taskstore.Record) {
		bytes = r.bytes.Swap(0)
		stored.Records += r.records.Swap(0)
		stored.RecordBytes += bytes
		r.left.Store(limit - stored.Records)
	})
	return bytes
}

// Due gets a value when it is time to call ChargeRecords.
func (r *Run) Due() <-chan struct{} { return r.due }

// ChargeRecords claims room for the audit records so far. An error says why the task has to end.
func (r *Run) ChargeRecords() error {
	bytes := r.bookRecords()
	if r.left.Load() <= 0 {
		return fmt.Errorf("used up its %d audit records (limits.records in hutch.yaml)", r.budget.Config.OrDefault().Limits.Records)
	}
	// On a disk that is full for all, requests are refused until there is room, and the task is not to blame.
	for _, account := range []*space.Account{r.log, r.Disk} {
		if err := account.Claim(bytes, space.Half); errors.Is(err, space.ErrShare) {
			return fmt.Errorf("its audit records: %w", err)
		}
	}
	return nil
}

// CheckpointMeter returns the function that claims room for one checkpoint. Parking gets more than the checkpoints
// that a task can do without, so that neither its own nor another task's stand in the way of that.
func (r *Run) CheckpointMeter(cause string) func(bytes int64) error {
	ofQuota, ofDisk := space.Half, space.Third
	if cause == taskstore.CausePark {
		ofQuota, ofDisk = space.Most, space.Most
	}
	meters := []func(int64) error{r.checkpoints.Meter(ofQuota, 0), r.budget.reserver(), r.Disk.Meter(ofDisk, 0)}
	return func(bytes int64) error {
		for _, meter := range meters {
			if err := meter(bytes); err != nil {
				return err
			}
		}
		return nil
	}
}

// ClaimTemplate is called before a template is booted. A child's counts against its tree, since a guest chose its size.
func (r *Run) ClaimTemplate(bytes int64) error {
	b := r.budget
	if len(r.task.Snapshot().Ancestors) == 0 {
		account := b.Account("")
		account.Reclaim = func(short, _ int64) { b.Pruner.Reclaim(short, func(*taskstore.Record) bool { return true }) } // nothing runs without it
		return account.Claim(bytes, space.All)
	}
	if err := r.Disk.Claim(bytes, space.Half); err != nil {
		return err
	}
	r.task.Note(func(stored *taskstore.Record) { stored.TemplateBytes += bytes })
	return nil
}
