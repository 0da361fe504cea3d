package node

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/hutch/hutch/agent/internal/gate"
)

const (
	// quietTime is how long a VM must have done nothing else before it is parked.
	quietTime = 500 * time.Millisecond
	// parkRetry spaces out attempts that failed, as on a full disk.
	parkRetry = 5 * time.Minute
)

// watch ends a run from outside its steps: at its timeout, when its VM fails,
// when it only waits for a person, at the governor's order, or when the node stops.
func (r *run) watch(ctx, stopping context.Context) {
	timeout := time.NewTimer(time.Duration(r.spec.Timeout) - r.runningTime())
	defer timeout.Stop()
	var tick <-chan time.Time
	var before activity
	var parkFailed time.Time
	for {
		waiting, changed := r.gate.Waiting()
		if tick == nil && len(waiting.Proposals) > 0 {
			hold := time.Duration(r.node.Settings().Approvals.Hold) - time.Since(waiting.Since)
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
				if err := r.park("parked", parked{waitingFor: slices.Compact(waiting.Proposals)}); err != nil && ctx.Err() == nil {
					r.say("not parked, so the VM waits: %v", err)
					tick = time.After(parkRetry)
				}
			}
		case <-r.ordered:
			why, spent := r.orders()
			if spent != nil {
				r.cutShort(spent, causeEnergy, "out-of-energy")
				return
			}
			if why == "" || time.Since(parkFailed) < parkRetry {
				continue
			}
			if err := r.park("parked", parked{reason: why}); err != nil && ctx.Err() == nil {
				r.say("not parked, so the VM crawls while it %s: %v", why, err)
				parkFailed = time.Now()
			}
		case <-r.records.due:
			if spent := r.chargeRecords(); spent != nil {
				r.cutShort(spent, causeLimit, "over-limit")
				return
			}
		case <-r.ending:
			r.cutShort(errHalted, causeCancel, "cancelled")
			return
		case <-timeout.C:
			if left := time.Duration(r.spec.Timeout) - r.runningTime(); left > 0 {
				timeout.Reset(left)
				continue
			}
			r.cutShort(errTimeout, causeTimeout, "timed-out")
			return
		case <-stopping.Done():
			if err := r.park("stopped", parked{reason: "the node stopped"}); err != nil {
				slog.Warn("the task is not parked, and will go on from its last checkpoint", "task", r.id, "error", err)
				r.stop(errStopping)
			}
			return
		case <-r.machine.Context().Done():
			r.stop(context.Cause(r.machine.Context()))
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

// onlyWaits reports whether the task has waited its hold, and done nothing else since before.
func (r *run) onlyWaits(before *activity) bool {
	waiting, _ := r.gate.Waiting()
	now := activity{time.Now(), r.machine.CPUTime(), r.job.log.End()}
	defer func() { *before = now }()
	r.mu.Lock()
	visited := r.visitors > 0
	r.mu.Unlock()
	return !visited && !r.starved() && !r.node.snapshot(r.job).Stdin && held(waiting, time.Duration(r.node.Settings().Approvals.Hold)) &&
		waiting.Idle.Before(before.at) && now.output == before.output && now.cpu-before.cpu < now.at.Sub(before.at)/8
}

func held(waiting gate.Waiting, hold time.Duration) bool {
	return len(waiting.Proposals) > 0 && !waiting.Idle.IsZero() && time.Since(waiting.Since) >= hold
}

// park saves the VM at full speed, since that is the quickest way to have it draw nothing.
func (r *run) park(name string, why parked) error {
	r.unthrottle(true)
	err := r.save(causePark, name, why)
	if err != nil {
		r.unthrottle(false)
	}
	return err
}

// cutShort keeps what it can of a task that has to end now. From here on the task reaches nothing.
func (r *run) cutShort(why error, cause, name string) {
	defer r.stop(why)
	r.cutting.Store(true)
	r.gate.RejectNewStreams()
	r.unthrottle(true)
	if r.node.snapshot(r.job).InspectOnly {
		return
	}
	r.keep(cause, name)
	if err := r.node.collectInTime(r.ctx, r.job, r.session, r.shares.disk); err != nil {
		r.say("%v", err)
	}
}
