package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/hutch/hutch/agent/internal/bridge"
	"github.com/hutch/hutch/agent/internal/node"
	"github.com/hutch/hutch/agent/internal/notice"
	"github.com/hutch/hutch/agent/internal/repair"
	"github.com/hutch/hutch/agent/internal/secret"
	"github.com/hutch/hutch/agent/internal/server"
	"github.com/hutch/hutch/agent/internal/upgrade"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/internal/retry"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/vm"
)

// How long a release on trial has for its steps. They bound a hang, and allow for a slow card and an emulated VM.
const (
	openTimeout = 10 * time.Minute
	vmTimeout   = 10 * time.Minute
	stepGrace   = time.Minute // in which a step that has timed out can say why
	// settleTime is how long the whole node must have run, so that a crash in a part that starts late is still on trial.
	settleTime = 2 * time.Second
)

// launch returns if this program is to run the node. lost is as for upgrade.Launcher.
func launch(ctx context.Context, dir home.Dir, lock *os.File, version string) (lost string, err error) {
	return upgrade.Launcher{
		Store: upgrade.Store{Home: dir}, Version: version,
		Readable: func() error { return checkFormats(dir) },
		Exec:     func(program string) error { return upgrade.Exec(program, lock) },
		OnTrial: func() func() {
			feedWatchdog() // the node may not have for some time
			return extendStartup()
		},
	}.Launch(ctx)
}

// probation outlasts systemd's limits for a start and for the watchdog.
const probation = 10 * time.Minute

// confirmRelease keeps the release that the node runs for good, once that has run for its probation.
func confirmRelease(ctx context.Context, dir home.Dir) {
	if retry.Sleep(ctx, probation) {
		if err := (upgrade.Store{Home: dir}).Confirm(); err != nil {
			slog.Error("keep the node's release", "error", err)
		}
	}
}

// forgiveStart is for a node that has stopped as it was told to.
func forgiveStart(dir home.Dir, failure error) error {
	if failure != nil {
		return failure
	}
	return upgrade.Store{Home: dir}.ForgiveStart()
}

// checkFormats says why this program cannot open the node's data, or returns nil.
func checkFormats(dir home.Dir) error {
	file, err := store.Open(dir.Path(repair.DatabaseFile))
	if err != nil {
		return err
	}
	_, err = secret.Open(dir.Path("secrets.json"))
	return errors.Join(err, bridge.Hub(dir).CheckFormat(), file.Close())
}

// noteLostRelease puts it among the node's problems.
func noteLostRelease(db *audit.DB, lost string) {
	if lost == "" {
		return
	}
	slog.Error("the node's release did not start", "cause", lost)
	_ = db.Commit(func(tx *audit.Tx) error { // the log reports its own failures
		tx.Record(audit.Record{Kind: audit.Node, State: "fell-back", Detail: lost})
		return notice.Post(tx, "release", lost)
	})
}

// standTrial is the life of a release on trial. It returns nil if that has passed the phase.
func standTrial(ctx context.Context, c *upgrade.Candidate, dir home.Dir, version string) (err error) {
	c.Begin("open the node's data", openTimeout)
	own := startJournal(dir, version+" (on trial)")
	defer func() { endJournal(own, err) }()
	n, err := openNode(dir, own)
	if err != nil {
		return err
	}
	timeout := time.Duration(n.Config.OrDefault().Fleet.Trial)
	c.Begin("reach the hub", timeout+stepGrace)
	reaching, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if c.Phase == upgrade.Working {
		return workOnTrial(ctx, reaching, c, n, version)
	}
	if err = bridge.ProbeHub(reaching, n.Parts); err == nil {
		c.Begin("run a VM", vmTimeout+stepGrace)
		err = runTestVM(ctx, n.Parts)
	}
	return errors.Join(err, n.Close())
}

// workOnTrial runs the whole node until the hub has answered its link, or reaching has ended.
func workOnTrial(ctx, reaching context.Context, c *upgrade.Candidate, n *node.Node, version string) error {
	outcome := upgrade.ErrStopped // unless it stops by itself
	_, err := runNode(ctx, n, version, func(running context.Context, s *server.Server, membership *bridge.Fleet) {
		proving, cancel := context.WithCancel(reaching)
		defer cancel()
		defer context.AfterFunc(running, cancel)()
		if err := membership.Prove(proving); retry.Sleep(running, settleTime) {
			outcome = err
		}
		c.Begin("stop", upgrade.StopTimeout)
		s.Stop()
	})
	return cmp.Or(err, n.DB.Damage(), outcome)
}

// runTestVM uses the size of most tasks, so that they find its template.
func runTestVM(ctx context.Context, n node.Parts) error {
	ctx, cancel := context.WithTimeout(ctx, vmTimeout)
	defer cancel()
	base, err := n.Images.Get("base")
	if err != nil {
		return err
	}
	spec := vm.Spec{Image: base, CPUs: 1, Memory: 256 << 20, Accel: vm.Accel(n.Config.OrDefault().VM.Accel)}
	// Nothing is pruned to make room: the snapshot holds on to the files, and a fall-back would miss the templates.
	hasRoom := func(bytes int64) error {
		if n.Budget.Disk.Free() < bytes {
			return fmt.Errorf("its template needs %d MiB of the space budget", bytes>>20+1)
		}
		return nil
	}
	machine, err := n.Driver.Start(vm.WithSpace(ctx, hasRoom), spec)
	if err != nil {
		return err
	}
	defer machine.Close()
	return machine.WarmUp(ctx)
}
