package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hutch/hutch/agent/internal/gate"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/task"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/channel"
)

// run is a task's time in one VM.
type run struct {
	// Set by newRun.
	node       *Node
	job        *job
	id         string
	cfg        *config.Config // as the run began; the gate always reads the latest
	ctx        context.Context
	stop       context.CancelCauseFunc
	up, done   chan struct{}
	input      chan channel.Record
	inputEnded chan struct{}
	endInput   func()
	describing chan struct{}
	shares     *shares
	ending     chan struct{} // closed when a person ends the task
	end        func()
	records    recordMeter
	cutting    atomic.Bool // it is being cut short, so no step may follow

	// Set before up is closed.
	spec    *task.Spec
	machine vm.Machine
	session *channel.Session
	gate    *gate.Session
	started time.Time
	elapsed time.Duration // running time before that

	saver saver

	account account       // under Node.mu
	ordered chan struct{} // the governor wants it parked or ended

	mu       sync.Mutex
	position position
	visitors int // commands and copies under way, which keep it from being parked
	added    []addedGrant
	granted  *gate.Task // with those added grants
}

// Why a run stops before its steps are done.
var (
	errHalted   = errors.New("the task was stopped")
	errStopping = errors.New("the node is stopping")
	errTimeout  = errors.New("timed out")
)

// parked stops a run whose VM is saved.
type parked struct {
	waitingFor []string
	reason     string // where it waits for none
}

func (parked) Error() string { return "the task was parked" }

// newRun needs n.mu.
func (n *Node) newRun(j *job, cfg *config.Config) *run {
	r := &run{node: n, job: j, id: j.ID, cfg: cfg, up: make(chan struct{}), done: make(chan struct{}), input: make(chan channel.Record)}
	r.ctx, r.stop = context.WithCancelCause(vm.WithProcesses(context.Background(), r.adopt))
	r.inputEnded, r.ordered = make(chan struct{}), make(chan struct{}, 1)
	r.describing, r.records.due = make(chan struct{}, 1), make(chan struct{}, 1)
	r.shares, r.ending = n.sharesOf(&j.record), make(chan struct{})
	r.end = sync.OnceFunc(func() { close(r.ending) })
	r.endInput = sync.OnceFunc(func() { close(r.inputEnded) })
	return r
}

// live takes the task as far as it gets in one VM. The node stops when stopping ends.
func (r *run) live(stopping context.Context) {
	defer close(r.done)
	defer r.node.note(r.job, func(*record) { r.job.run = nil })
	giveUp := context.AfterFunc(stopping, func() { r.stop(errStopping) })
	stopCounting := r.meterRecords()
	err := r.start()
	giveUp()
	if err == nil {
		r.applyCap()
		close(r.up)
		err = r.work(stopping)
	}
	if r.ctx.Err() != nil {
		err = context.Cause(r.ctx)
	}
	r.stop(errors.New("the task has ended"))
	r.unthrottle(true) // even dying takes processor time
	r.closeVM()
	stopCounting()
	r.settle()
	if err := r.conclude(r.blameImage(err)); err != nil {
		slog.Error("store a task's state", "task", r.id, "error", err)
	}
}

// askToEnd has the run keep what it can, and stop.
func (r *run) askToEnd() {
	select {
	case <-r.up:
		r.end()
	default:
		r.stop(errHalted)
	}
}

func (r *run) closeVM() {
	if r.machine != nil {
		r.machine.Close()
	}
	if r.gate != nil {
		r.gate.Close()
	}
}

func (r *run) work(stopping context.Context) error {
	// Closing the channel frees whatever is blocked on a guest that has stopped reading.
	context.AfterFunc(r.ctx, r.session.Close)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	watching, stopWatching := context.WithCancel(r.ctx)
	defer stopWatching()
	watcher.Go(func() { r.watch(watching, stopping) })

	err := r.runSteps()
	if err == nil {
		err = r.collect(r.ctx)
	}
	return r.diagnose(err)
}

// diagnose prefers the reason that a VM died to the broken channel that showed it.
func (r *run) diagnose(err error) error {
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

// conclude stores where the run has left its task.
func (r *run) conclude(err error) error {
	n, j := r.node, r.job
	var saved parked
	switch {
	case errors.Is(err, errHalted), errors.Is(err, errStopping):
		return j.log.Sync() // whoever halted it says what follows; after a stop, the next start does
	case errors.As(err, &saved):
		reason := saved.reason
		if len(saved.waitingFor) > 0 {
			reason = n.waitReason(saved.waitingFor)
		}
		r.saver.Lock()
		last := r.saver.last
		r.saver.Unlock()
		return errors.Join(j.log.Sync(), n.storeOrRetry(j, "it is parked", func() error {
			return n.update(j, audit.Record{Kind: audit.Task}, func(stored *record) {
				stored.State, stored.Reason, stored.WaitingFor, stored.ResumeAt = api.Parked, reason, saved.waitingFor, &last
			})
		}))
	}
	if n.snapshot(j).InspectOnly {
		defer os.RemoveAll(string(n.chain(r.id)))
	}
	exit := r.where().Exit
	switch {
	case errors.Is(err, errTimeout):
		return n.end(j, api.Failed, api.ExitTimeout, fmt.Sprintf("timed out after %v (raise timeout:)", r.spec.Timeout), "")
	case errors.As(err, new(overCap)):
		return n.end(j, api.Failed, api.ExitTimeout, err.Error(), "")
	case err != nil:
		return n.end(j, api.Failed, api.ExitHutch, err.Error(), "")
	case exit.Code != 0:
		return n.end(j, api.Failed, exit.Code, exit.Reason, "")
	}
	return n.end(j, api.Succeeded, 0, "", "")
}

// say adds a line from hutch to the task's log.
func (r *run) say(format string, args ...any) { r.node.say(r.job, format, args...) }

func (n *Node) say(j *job, format string, args ...any) {
	line := text.Clip(fmt.Sprintf(format, args...), 2048)
	if err := j.log.Append(channel.Record{Type: channel.Message, Data: []byte(line)}, int64(n.Settings().Limits.Log)); err != nil {
		slog.Error("write a task's log", "task", j.ID, "line", line, "error", err)
	}
}

// Task implements gate.Host.
func (r *run) Task() *gate.Task {
	r.node.mu.Lock()
	stored := r.job.record
	r.node.mu.Unlock()
	now := time.Now()
	holding := slices.DeleteFunc(slices.Clone(stored.Added), func(a addedGrant) bool { return !a.holds(now) })
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(holding)+len(r.added) > 0 && !reflect.DeepEqual(holding, r.added) {
		// The grants compiled at the start, and the added ones were checked.
		if granted, err := gateTask(&stored, r.spec, holding); err == nil {
			granted.Space = r.shares.disk
			r.granted, r.added = granted, holding
		}
	}
	return r.granted
}

// Refused implements gate.Host.
func (r *run) Refused(hint api.Refusal) {
	const maxHints, maxLine = 50, 1024
	line := hint.Grant.YAML()
	r.node.mu.Lock()
	defer r.node.mu.Unlock()
	hints := &r.job.Refusals
	if len(*hints) < maxHints && len(line) <= maxLine &&
		!slices.ContainsFunc(*hints, func(old api.Refusal) bool { return old.Policy == hint.Policy && old.Grant.YAML() == line }) {
		*hints = append(*hints, hint)
	}
}
