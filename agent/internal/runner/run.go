package runner

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hutch/hutch/accel"
	"github.com/hutch/hutch/agent/internal/energy"
	"github.com/hutch/hutch/agent/internal/gate"
	"github.com/hutch/hutch/agent/internal/plan"
	"github.com/hutch/hutch/agent/internal/quota"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/task"
	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/channel"
)

// Run is a task's time in one VM.
type Run struct {
	// Set by NewRun.
	runner     *Runner
	task       *taskstore.Handle
	cfg        *config.Config // as the run began; the gate always reads the latest
	account    *energy.Account
	quota      *quota.Run
	ctx        context.Context
	cancel     context.CancelCauseFunc
	up         chan struct{}
	prepared   chan struct{} // closed once the inputs are in the VM
	input      chan channel.Record
	inputEnded chan struct{}
	endInput   func()
	ending     chan struct{} // closed when a person ends the task
	end        func()
	models     func() *accel.TaskSession

	// Set before up is closed.
	spec    *task.Spec
	machine vm.Machine
	session *channel.Session
	gate    *gate.Session
	self    gate.Service
	started time.Time
	elapsed time.Duration // running time before that

	sources  []sourceCopy // copied, and not yet in the VM; only for the goroutine of Execute
	draft    plan.Draft   // the checkpoint's, until the gate has it; likewise
	saver    saver
	cutting  atomic.Bool  // it is being cut short, so no step may follow
	visitors atomic.Int32 // commands and copies under way, which keep it from being parked
	stopping sync.Once
	outcome  Outcome // set within stopping

	mu       sync.Mutex
	position taskstore.Position
	added    []taskstore.AddedGrant
	granted  *gate.Task // with those added grants
}

// NewRun prepares a run of a task that has been admitted. Execute must follow.
func (rn *Runner) NewRun(h *taskstore.Handle, cfg *config.Config, account *energy.Account) *Run {
	r := &Run{
		runner: rn, task: h, cfg: cfg, account: account, quota: rn.Budget.Begin(h),
		up: make(chan struct{}), prepared: make(chan struct{}),
		input: make(chan channel.Record), inputEnded: make(chan struct{}), ending: make(chan struct{}),
	}
	r.ctx, r.cancel = context.WithCancelCause(vm.WithProcesses(context.Background(), account.Adopt))
	r.end = sync.OnceFunc(func() { close(r.ending) })
	r.endInput = sync.OnceFunc(func() { close(r.inputEnded) })
	r.models = sync.OnceValue(func() *accel.TaskSession { return rn.Models.NewSession(r) })
	return r
}

// Execute takes the task as far as it gets in one VM, and returns once that VM is gone. It parks the task if nodeStops ends.
func (r *Run) Execute(nodeStops context.Context) Outcome {
	started := context.AfterFunc(nodeStops, func() { r.stop(Outcome{}, errStopping) })
	err := r.start()
	started()
	if err == nil {
		r.account.Started(r.spec)
		close(r.up)
		err = r.work(nodeStops)
	}
	r.stop(r.outcomeOfSteps(err), errEnded)
	r.account.Unthrottle(true) // even ending a VM takes processor time
	r.closeVM()
	r.quota.End()
	r.account.Settle()
	return r.blameImage(r.outcome)
}

// Halt ends the VM at once. The task stays as it is stored, for the caller to change.
func (r *Run) Halt() { r.stop(Outcome{}, errHalted) }

// WindDown is Halt that first takes a checkpoint and collects /out.
func (r *Run) WindDown() {
	select {
	case <-r.up:
		r.end()
	default:
		r.Halt()
	}
}

func (r *Run) closeVM() {
	if r.machine != nil {
		r.machine.Close()
	}
	if r.gate != nil {
		r.gate.Close()
	}
}

func (r *Run) work(nodeStops context.Context) error {
	// Closing the channel frees whatever is blocked on a guest that has stopped reading.
	context.AfterFunc(r.ctx, r.session.Close)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	watching, stopWatching := context.WithCancel(r.ctx)
	defer stopWatching()
	watcher.Go(func() { r.watch(watching, nodeStops) })

	err := r.runSteps()
	if err == nil {
		err = r.collect(r.ctx)
	}
	return r.diagnose(err)
}

// diagnose prefers the reason that a VM died to the broken channel that showed it.
func (r *Run) diagnose(err error) error {
	if err == nil || r.ctx.Err() != nil {
		return err
	}
	select {
	case <-r.machine.Context().Done():
		return context.Cause(r.machine.Context())
	case <-time.After(300 * time.Millisecond):
		return err
	}
}
