package runner

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
)

const (
	// quietTime is how long a VM must have done nothing else before it is parked.
	quietTime = 500 * time.Millisecond
	// parkRetry spaces out attempts that failed, as on a full disk.
	parkRetry = 5 * time.Minute
)

// watch ends a run from outside its steps: at its timeout, when its VM fails,
// when it only waits for a person, at the governor's order, or when the node stops.
func (r *Run) watch(ctx, nodeStops context.Context) {
	timeout := time.NewTimer(time.Duration(r.spec.Timeout) - r.runningTime())
	defer timeout.Stop()
	var tick <-chan time.Time
	var before activity
	var parkFailed time.Time
	for {
		waiting, changed := r.gate.Waiting()
		if tick == nil && len(waiting.Proposals) > 0 {
			hold := time.Duration(r.runner.Config.OrDefault().Approvals.Hold) - time.Since(waiting.Since)
			tick = time.After(min(max(hold-quietTime, quietTime), 10*time.Second))
		}
		if tick != nil {
			changed = nil
		}
		select {
		case <-changed:
		case <-tick:
			tick = nil
			if r.onlyWaits(&before) {
				waiting, _ = r.gate.Waiting()
				if err := r.park("parked", "", slices.Compact(waiting.Proposals)); err != nil && ctx.Err() == nil {
					r.task.Say("not parked, so the VM waits: %v", err)
					tick = time.After(parkRetry)
				}
			}
		case <-r.account.Ordered():
			why, spent := r.account.Orders()
			if spent != nil {
				r.cutShort(failed(api.ExitTimeout, spent.Error()), spent, taskstore.CauseEnergy, "out-of-energy")
				return
			}
			if why == "" || time.Since(parkFailed) < parkRetry {
				continue
			}
			if err := r.park("parked", why, nil); err != nil && ctx.Err() == nil {
				r.task.Say("not parked, so the VM crawls while it %s: %v", why, err)
				parkFailed = time.Now()
			}
		case <-r.quota.Due():
			if spent := r.quota.ChargeRecords(); spent != nil {
				r.cutShort(failed(api.ExitHutch, spent.Error()), spent, taskstore.CauseLimit, "over-limit")
				return
			}
		case <-r.ending:
			name := "cancelled"
			if r.spec.Sandbox { // it may yet succeed
				name = "ended"
			}
			r.cutShort(Outcome{}, errHalted, taskstore.CauseCancel, name)
			return
		case <-timeout.C:
			if left := time.Duration(r.spec.Timeout) - r.runningTime(); left > 0 {
				timeout.Reset(left)
				continue
			}
			timedOut := failed(api.ExitTimeout, fmt.Sprintf("timed out after %v (raise timeout:)", r.spec.Timeout))
			r.cutShort(timedOut, errTimeout, taskstore.CauseTimeout, "timed-out")
			return
		case <-nodeStops.Done():
			if err := r.park("stopped", "the node stopped", nil); err != nil {
				slog.Warn("the task is not parked, and will go on from its last checkpoint", "task", r.task.ID, "error", err)
				r.stop(Outcome{}, errStopping)
			}
			return
		case <-r.machine.Context().Done():
			r.fail(context.Cause(r.machine.Context()))
			return
		case <-ctx.Done():
			return
		}
	}
}

// activity is how much a VM had done at some time.
type activity struct {
	at     time.Time
	cpu    time.Duration
	output int64
}

// onlyWaits reports whether the task has waited for approvals.hold, and has done nothing else since before. It updates before.
func (r *Run) onlyWaits(before *activity) bool {
	waiting, _ := r.gate.Waiting()
	now := activity{time.Now(), r.machine.CPUTime(), r.task.Log.End()}
	defer func() { *before = now }()
	hold := time.Duration(r.runner.Config.OrDefault().Approvals.Hold)
	waitedLong := len(waiting.Proposals) > 0 && !waiting.Idle.IsZero() && time.Since(waiting.Since) >= hold
	quiet := waiting.Idle.Before(before.at) && now.output == before.output && now.cpu-before.cpu < now.at.Sub(before.at)/8
	// A throttled VM may be quiet only because it gets no processor time.
	return waitedLong && quiet && !r.account.Throttled() && !r.Guest().Attached()
}

// park saves the VM at full speed, since that is the quickest way to have it draw nothing.
func (r *Run) park(name, reason string, waitingFor []string) error {
	r.account.Unthrottle(true)
	err := r.save(taskstore.CausePark, name, &Outcome{State: api.Parked, Reason: reason, WaitingFor: waitingFor})
	if err != nil {
		r.account.Unthrottle(false)
	}
	return err
}

// cutShort keeps what it can of a task that has to end now. From here on the task reaches nothing.
func (r *Run) cutShort(outcome Outcome, why error, cause, name string) {
	defer r.stop(outcome, why)
	r.cutting.Store(true)
	r.gate.RejectNewStreams()
	r.account.Unthrottle(true)
	if r.task.Snapshot().InspectOnly {
		return
	}
	r.saveOptional(cause, name)
	if err := r.runner.collectInTime(r.ctx, r.task, r.session, r.where(), r.quota.Disk, true); err != nil {
		r.task.Say("%v", err)
	}
}
