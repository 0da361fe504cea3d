package quota

import (
	"fmt"
	"sync"

	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/units"
)

// Shares are the accounts of a task together with all below it, so that children bring no more room.
type Shares struct {
	Disk             *space.Account
	checkpoints, log *space.Account
	top              string
}

// SharesOf returns the shares of a task's tree: those of a run in it, if there is one.
func (b *Budget) SharesOf(r taskstore.Record) *Shares {
	top, schedule := r.Top(), r.TopSchedule()
	for _, run := range b.runs.Range {
		if shares := run.(*Run).Shares; shares.top == top {
			return shares
		}
	}
	s := &Shares{top: top, Disk: b.Account(schedule)}
	s.Disk.Measure = func() int64 { return b.holdings(top, schedule) }
	s.checkpoints = &space.Account{
		Pool: &b.liveCheckpoints, Name: "the quota for checkpoints", Remedy: "limits.checkpoints in hutch.yaml",
		Measure: func() int64 { return b.checkpointSpace(func(r *taskstore.Record) bool { return r.Top() == top }) },
	}
	s.log = &space.Account{
		Pool: logRoom{b}, Name: "the audit log's room", Remedy: "a quarter of limits.space in hutch.yaml, by default of the disk",
		Measure: func() int64 { return b.usageOf(b.Tasks.WithDescendants(top)).RecordBytes },
	}
	return s
}

// checkpointSpace measures the checkpoints of the live tasks that match.
func (b *Budget) checkpointSpace(match func(*taskstore.Record) bool) (total int64) {
	for _, h := range b.Tasks.Handles(match) {
		total += space.Shared(string(b.Tasks.Chain(h.ID)))
	}
	return total
}

// holdings is the space of a tree of tasks. A scheduled run also answers for the earlier runs that cannot be removed yet,
// or each run could take half of what the one before has left.
func (b *Budget) holdings(top, schedule string) (total int64) {
	tops := []string{top}
	if schedule != "" {
		for id := range b.Tasks.InUse() {
			if h, err := b.Tasks.Get(id); err == nil && h.Snapshot().Schedule == schedule {
				tops = append(tops, id)
			}
		}
	}
	ids := b.Tasks.WithDescendants(tops...)
	for _, id := range ids {
		total += space.Shared(b.Tasks.Dir(id)) + b.Proposals.SpaceOf(id)
	}
	used := b.usageOf(ids)
	return total + used.RecordBytes + used.TemplateBytes
}

func (b *Budget) usageOf(ids []string) (total taskstore.Usage) {
	for _, id := range ids {
		if h, err := b.Tasks.Get(id); err == nil {
			r := h.Snapshot()
			total.RecordBytes += r.RecordBytes
			total.TemplateBytes += r.TemplateBytes
		}
	}
	return total
}

// checkpointEstimate is the space of all checkpoints. It ignores removals, and is measured anew when it reaches the limit.
type checkpointEstimate struct {
	sync.Mutex
	used  int64
	limit int64 // 0 until it is first measured
}

// reserver returns the function that charges one checkpoint's bytes to the quota.
func (b *Budget) reserver() func(int64) error {
	limit, q := int64(b.Config.OrDefault().Limits.Checkpoints), &b.allCheckpoints
	return func(bytes int64) error {
		q.Lock()
		q.used += bytes
		fits := q.used <= limit && q.limit == limit
		q.Unlock()
		if fits {
			return nil
		}
		used, err := b.Pruner.TrimCheckpoints(limit - bytes)
		q.Lock()
		defer q.Unlock()
		q.used, q.limit = used+bytes, limit
		if err == nil && q.used > limit {
			err = fmt.Errorf("live tasks' checkpoints fill the quota of %v (limits.checkpoints in hutch.yaml); the earlier ones are kept", units.Size(limit))
		}
		return err
	}
}
