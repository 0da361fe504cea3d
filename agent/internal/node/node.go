// Package node runs tasks: it queues them, gives each a VM behind the gate, and
// carries them through checkpoints, parking and restarts.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/agent/internal/gate"
	"github.com/hutch/hutch/agent/internal/secret"
	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/internal/notify"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/image"
)

// Node is safe for concurrent use. Its locks are taken in the order that they are declared.
type Node struct {
	// Set by Open.
	Config    *config.File
	DB        *audit.DB
	Proposals *approval.Store
	Secrets   *secret.Store
	Images    *image.Store
	home      home.Dir
	db        *bolt.DB
	driver    vm.Driver
	gate      *gate.Gate
	changed   notify.Signal // a task has

	disk            *space.Disk
	liveCheckpoints *space.Quota
	crowded         notify.Signal // the disk was found full
	repaired        string        // the folder of what a repair has set aside, while the node starts after one

	dispatchers  atomic.Pointer[Dispatchers]
	recordMeters sync.Map // task id: *recordMeter
	unheard      sync.Map // a notice's topic: when the hub was last seen to lack it

	inference inference
	governor  governor
	timetable timetable
	standby   standby

	control sync.Mutex // one cancel, rewind or fork at a time
	history sync.Mutex // the files of tasks that have ended
	quota   quota
	visits  chan struct{} // one token per VM that is only looked into

	mu   sync.Mutex
	live map[string]*job
}

// Open takes up the node in dir, whose lock the caller holds, as its last run left it. It repairs a database that is damaged or outdated.
func Open(dir home.Dir, file *config.File, driver vm.Driver, builtInImages string) (*Node, error) {
	if err := dir.CheckRestored(); err != nil {
		return nil, err
	}
	n, err := open(dir, file, driver, builtInImages)
	if !errors.Is(err, store.ErrDamaged) && !errors.Is(err, audit.ErrOutdated) {
		return n, err
	}
	if failure := Repair(dir); failure != nil {
		return nil, fmt.Errorf("%w, and could not be repaired: %w", err, failure)
	}
	return open(dir, file, driver, builtInImages)
}

func open(dir home.Dir, file *config.File, driver vm.Driver, builtInImages string) (_ *Node, err error) {
	n := &Node{
		Config: file, Images: image.NewStore(dir.Path("images"), builtInImages),
		home: dir, driver: driver, live: map[string]*job{}, visits: make(chan struct{}, 1),
	}
	durable.Sweep(string(dir))
	durable.Sweep(n.spoolDir())
	if err := os.MkdirAll(n.spoolDir(), 0o700); err != nil {
		return nil, err
	}
	if n.Secrets, err = secret.Open(dir.Path("secrets.json")); err != nil {
		return nil, err
	}
	if err := store.Repage(dir.Path(databaseFile)); errors.Is(err, store.ErrDamaged) {
		return nil, err
	} else if err != nil {
		slog.Warn("the database keeps its large pages until the next start", "error", err)
	}
	if n.db, err = store.Open(dir.Path(databaseFile)); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			go n.db.Close() // after a panic in bbolt, this may never return
		}
	}()
	if n.DB, err = audit.Open(n.db, string(dir), n.Settings().Name); err != nil {
		return nil, err
	}
	if n.Proposals, err = approval.Open(n.DB, dir.Path("proposals"), time.Now); err != nil {
		return nil, err
	}
	n.gate = &gate.Gate{Config: n.Config.Current, DB: n.DB, Proposals: n.Proposals, Secrets: n.Secrets, LookupTask: n.proposer}
	for _, step := range []func() error{
		n.indexOlderTasks, n.openSpace, n.finishRepair, n.sweepStrays, n.openInference, n.openGovernor, n.recover, n.openTimetable,
	} {
		if err := cmp.Or(step(), n.DB.Damage()); err != nil {
			return nil, err
		}
	}
	return n, nil
}

// Settings is for what must go on while hutch.yaml is broken. Allow nothing by it.
func (n *Node) Settings() *config.Config { return n.Config.OrDefault() }

// Home is the node's state folder.
func (n *Node) Home() home.Dir { return n.home }

// Driver runs the node's VMs.
func (n *Node) Driver() vm.Driver { return n.driver }

// Changed is closed at the next change to any task.
func (n *Node) Changed() <-chan struct{} { return n.changed.Next() }

// Run works until ctx ends, and then parks what is running.
func (n *Node) Run(ctx context.Context) {
	n.endOrphans() // a crash may have come between a task's end and its children's
	var work sync.WaitGroup
	work.Go(func() { n.Proposals.Run(ctx, n.gate) })
	work.Go(func() { n.govern(ctx) })
	work.Go(func() { n.repeat(ctx) })
	work.Go(func() { n.keepStandby(ctx) })
	work.Go(func() { n.retain(ctx) })
	work.Go(func() { n.retryUnsaved(ctx) })
	work.Go(func() { n.scrub(ctx) })
	work.Go(n.tidyTemplates) // which ends any VM that has outlived the last run
	n.schedule(ctx, &work)
	work.Wait()
}

// Close is for after Run, and after the last call.
func (n *Node) Close() error {
	n.inference.engine.Close()
	if damage := n.DB.Damage(); damage != nil { // nothing can be stored, and bbolt may not even close
		return damage
	}
	return errors.Join(n.closeGovernor(), n.DB.Close(), n.db.Close())
}

// Status describes the node. The first call after a reboot has to try KVM.
func (n *Node) Status(ctx context.Context) (api.Status, error) {
	cfg := n.Settings()
	status := api.Status{
		Node: cfg.Name, PID: os.Getpid(), Home: string(n.home), Arch: runtime.GOARCH, Policy: cfg.Ceiling() != nil,
		Memory: memoryBudget(cfg), Tasks: map[api.State]int{api.Queued: 0, api.Running: 0, api.Parked: 0}, Problems: n.Problems(),
	}
	accel, why, probeErr := n.driver.Probe(ctx, vm.Accel(cfg.VM.Accel))
	status.Accel, status.AccelWhy = string(accel), why
	_, status.Standby = n.standby.state()
	if probeErr != nil {
		status.Problems = append(status.Problems, probeErr.Error())
	}
	status.Disk = n.diskStatus()
	open, err := n.Proposals.ListOpen()
	for _, row := range open {
		if row.State != api.Approved {
			status.Proposals++
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, j := range n.live {
		status.Tasks[j.State]++
		if j.run != nil {
			status.MemoryUsed += j.Memory
		}
	}
	return status, err
}
