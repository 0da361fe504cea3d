package node

import (
	"fmt"
	"io"
	"maps"
	"slices"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
)

const (
	diskName   = "the node's space budget"
	diskRemedy = "limits.space in hutch.yaml, by default the free disk; hutch deny and hutch prune make room"
)

// usage is what a task has cost the node beyond its own files.
type usage struct {
	Records       int64 `json:"records,omitempty"`
	RecordBytes   int64 `json:"record_bytes,omitempty"`
	TemplateBytes int64 `json:"template_bytes,omitempty"` // of those that were booted for it as a child
}

// shares are the accounts of a task together with all below it, so that children bring no more room.
type shares struct {
	disk, checkpoints, log *space.Account
}

func (n *Node) openSpace() error {
	n.disk = &space.Disk{Dir: string(n.home), Limit: func() int64 { return int64(n.Settings().Limits.Space) }}
	n.liveCheckpoints = &space.Quota{
		Limit: func() int64 { return int64(n.Settings().Limits.Checkpoints) },
		Measure: func() int64 {
			n.mu.Lock()
			ids := slices.Collect(maps.Keys(n.live))
			n.mu.Unlock()
			return n.checkpointSpace(ids)
		},
	}
	n.DB.Watch(audit.Watcher{Recorded: n.countRecord, Room: n.roomForLog})
	return nil
}

// diskAccount returns an account of the disk for a holder that has nothing yet. The schedule is the one that it is a run of, or "".
func (n *Node) diskAccount(schedule string) *space.Account {
	return &space.Account{Pool: n.disk, Name: diskName, Remedy: diskRemedy, Reclaim: func(short, holding int64) {
		n.reclaim(short, func(r *record) bool { return holding <= n.workingRoom() || schedule != "" && r.Schedule == schedule })
	}}
}

// workingRoom is how much a task can have at the cost of others' results. One that wants more can only push out caches.
func (n *Node) workingRoom() int64 { return min(n.disk.Size()/16, 64<<20) }

// Store claims room for all that is read from an image or a model that is being added. Call done once that is over.
func (n *Node) Store(content io.Reader) (_ io.Reader, done func()) {
	return n.diskAccount("").Spool(content, space.All)
}

// CheckSpace says why the owner cannot store so many more bytes, or returns nil.
func (n *Node) CheckSpace(bytes int64) error { return n.diskAccount("").Check(bytes, space.All) }

// top is the task that started the tree which this one is in.
func (r *record) top() string {
	if len(r.Ancestors) == 0 {
		return r.ID
	}
	return r.Ancestors[len(r.Ancestors)-1]
}

// sharesOf needs n.mu.
func (n *Node) sharesOf(r *record) *shares {
	top, schedule := r.top(), r.topSchedule()
	for _, j := range n.live {
		if j.run != nil && j.top() == top {
			return j.run.shares
		}
	}
	s := &shares{disk: n.diskAccount(schedule), checkpoints: &space.Account{
		Pool: n.liveCheckpoints, Name: "the quota for checkpoints", Remedy: "limits.checkpoints in hutch.yaml",
		Measure: func() int64 { return n.checkpointSpace(n.liveIn(top)) },
	}}
	s.disk.Measure = func() int64 { return n.holdings(top, schedule) }
	s.log = &space.Account{Pool: logRoom{n}, Name: "the audit log's room", Remedy: "a quarter of limits.space in hutch.yaml, by default of the disk",
		Measure: func() int64 { return n.usageOf(n.withDescendants(top)).RecordBytes }}
	return s
}

func (n *Node) liveIn(top string) (ids []string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for id, j := range n.live {
		if j.top() == top {
			ids = append(ids, id)
		}
	}
	return ids
}

func (n *Node) checkpointSpace(ids []string) (total int64) {
	for _, id := range ids {
		total += space.Shared(string(n.chain(id)))
	}
	return total
}

// holdings is the space of a tree of tasks. A scheduled run also answers for the earlier runs that cannot be removed yet,
// or each run could take half of what the one before has left.
func (n *Node) holdings(top, schedule string) (total int64) {
	tops := []string{top}
	if schedule != "" {
		for id := range n.inUse() {
			if j, err := n.job(id); err == nil && n.snapshot(j).Schedule == schedule {
				tops = append(tops, id)
			}
		}
	}
	ids := n.withDescendants(tops...)
	for _, id := range ids {
		total += space.Shared(n.dir(id)) + n.Proposals.SpaceOf(id)
	}
	used := n.usageOf(ids)
	return total + used.RecordBytes + used.TemplateBytes
}

func (n *Node) withDescendants(tops ...string) []string {
	ids := slices.Clone(tops)
	_ = n.DB.View(func(tx *bolt.Tx) error {
		for _, top := range tops {
			ids = append(ids, idsBelow(tx, top)...)
		}
		return nil
	})
	slices.Sort(ids)
	return slices.Compact(ids)
}

func (n *Node) usageOf(ids []string) (total usage) {
	for _, id := range ids {
		if j, err := n.job(id); err == nil {
			r := n.snapshot(j)
			total = usage{total.Records + r.Records, total.RecordBytes + r.RecordBytes, total.TemplateBytes + r.TemplateBytes}
		}
	}
	return total
}

// logShare is how much of the budget the database can take. No record is dropped to stay within it: new work is refused.
func (n *Node) logShare() int64 { return n.disk.Size() / 4 }

// logRoom is the space.Pool of that share. The log measures itself at each commit.
type logRoom struct{ node *Node }

func (l logRoom) Free() int64 { return l.node.logShare() - l.node.DB.Bytes() }
func (logRoom) Take(int64)    {}
func (logRoom) Remeasure()    {}

const logRemedy = "take hutch audit export and set retention.records, or raise limits.space; in a fleet, it shrinks once the hub has it"

func (n *Node) roomForLog(bytes int64) error {
	if share := n.logShare(); bytes > share {
		return fmt.Errorf("the audit log has filled its share of %v, so no new work is taken (%s)", space.Rounded(share), logRemedy)
	}
	if n.disk.Free() > 0 {
		return nil
	}
	n.disk.Recheck()
	if n.disk.Free() > 0 {
		return nil
	}
	n.crowded.Raise()
	return fmt.Errorf("the node's disk is full, so no new work is taken (%s)", diskRemedy)
}

// LogIsLarge reports whether the audit log has used half of the room that it can get.
func (n *Node) LogIsLarge() bool {
	bytes := n.DB.Bytes()
	return bytes > n.logShare()/2 || bytes > max(n.disk.Free(), audit.Reserve)
}

func (n *Node) diskStatus() api.Disk {
	return api.Disk{Free: max(n.disk.Free(), 0), Log: n.DB.Bytes(), LogShare: n.logShare()}
}

// spaceProblem gives no figure that changes all the time, since each change is sent to the hub.
func (n *Node) spaceProblem() error {
	switch working := n.DB.Err() == nil; { // else the log's error says more
	case working && n.LogIsLarge():
		return fmt.Errorf("the audit log has used over half of its room on the disk, and no new work is taken once that is gone (%s)", logRemedy)
	case working && n.disk.Low():
		return fmt.Errorf("the node's disk is nearly full (%s)", diskRemedy)
	}
	return nil
}
