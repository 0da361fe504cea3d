// Package quota decides how much of the disk, of the room for checkpoints and of the audit log each task may take.
package quota

import (
	"context"
	"fmt"
	"io"
	"sync"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/agent/internal/retention"
	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
)

const (
	diskName   = "the node's space budget"
	diskRemedy = "limits.space in hutch.yaml, by default the free disk; hutch deny and hutch prune make room"
)

// Budget is safe for concurrent use. Set the exported fields, and call Open.
type Budget struct {
	Config    *config.File
	DB        *audit.DB
	Tasks     *taskstore.Store
	Proposals *approval.Store
	Disk      *space.Disk
	Pruner    *retention.Pruner

	liveCheckpoints space.Quota
	allCheckpoints  checkpointEstimate
	runs            sync.Map // task id: *Run

	mu sync.Mutex // one Begin at a time, so that the runs of a tree share their accounts
}

// Open begins to watch the audit log.
func (b *Budget) Open() {
	b.liveCheckpoints.Limit = func() int64 { return int64(b.Config.OrDefault().Limits.Checkpoints) }
	b.liveCheckpoints.Measure = func() int64 { return b.checkpointSpace(taskstore.All) }
	b.DB.Watch(audit.Watcher{Recorded: b.countRecord, Room: b.roomForLog})
}

// Account returns an account of the disk for a holder that has nothing yet. The schedule is the one that it is a run of, or "".
func (b *Budget) Account(schedule string) *space.Account {
	return &space.Account{Pool: b.Disk, Name: diskName, Remedy: diskRemedy, Reclaim: func(short, holding int64) {
		b.Pruner.Reclaim(short, func(r *taskstore.Record) bool {
			return holding <= b.Pruner.WorkingRoom() || schedule != "" && r.Schedule == schedule
		})
	}}
}

// Admit makes room for a new task, or says why there is none.
func (b *Budget) Admit(ctx context.Context, account *space.Account) error {
	const leastRoom = 1 << 20
	if err := account.Check(leastRoom, space.All); err != nil {
		return err
	}
	return b.DB.Admit(ctx)
}

// Spool claims room for all that is read from an image or a model that is being added. Call done once that is over.
func (b *Budget) Spool(content io.Reader) (_ io.Reader, done func()) {
	return b.Account("").Spool(content, space.All)
}

// Check says why the owner cannot store so many more bytes, or returns nil.
func (b *Budget) Check(bytes int64) error { return b.Account("").Check(bytes, space.All) }

// Status is how full the disk and the audit log are.
func (b *Budget) Status() api.Disk {
	return api.Disk{Free: max(b.Disk.Free(), 0), Log: b.DB.Bytes(), LogShare: b.logShare()}
}

// Problem warns of a disk or a log that is filling up. It gives no figure that changes all the time, since each change is sent to the hub.
func (b *Budget) Problem() error {
	switch working := b.DB.Err() == nil; { // else the log's error says more
	case working && b.LogIsLarge():
		return fmt.Errorf("the audit log has used over half of its room on the disk, and no new work is taken once that is gone (%s)", logRemedy)
	case working && b.Disk.Low():
		return fmt.Errorf("the node's disk is nearly full (%s)", diskRemedy)
	}
	return nil
}
