package retention

import (
	"errors"
	"slices"

	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/audit"
)

// TrimCheckpoints returns the space of all checkpoints. If that is close to limit, it
// first removes those of the oldest tasks that have ended.
func (p *Pruner) TrimCheckpoints(limit int64) (int64, error) {
	defer p.Tasks.ReserveFiles()()
	chains, err := p.Tasks.Chains()
	used, target := space.Shared(chains...), limit/8*7
	if err != nil || used <= target {
		return used, err
	}
	freed, err := p.evictCheckpoints(used - target)
	return used - freed, err
}

// evictCheckpoints removes those of the oldest tasks that have ended, until some bytes are free. Reserve the files first.
func (p *Pruner) evictCheckpoints(bytes int64) (freed int64, err error) {
	ended, err := p.endedBefore(taskstore.Checkpointed, 0)
	var emptied []taskstore.Record
	for _, r := range slices.Backward(ended) {
		if freed >= bytes {
			break
		}
		freed += space.Own(string(p.Tasks.Chain(r.ID)))
		emptied, err = append(emptied, r), errors.Join(err, p.Tasks.DropCheckpoints(r.ID))
	}
	if err == nil {
		p.unlistCheckpoints(emptied)
	}
	return freed, err
}

// unlistCheckpoints is for tasks that have none left. Reserve the files first.
func (p *Pruner) unlistCheckpoints(emptied []taskstore.Record) {
	if len(emptied) == 0 {
		return
	}
	_ = p.DB.Commit(func(tx *audit.Tx) (err error) { // a row that stays only costs a look into an empty folder
		for _, r := range emptied {
			err = errors.Join(err, taskstore.Checkpointed.Index(tx.Tx, r.Number, "", false))
		}
		return err
	})
}
