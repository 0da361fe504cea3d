// Package visit lets a person work in a task's VM: run commands, copy files, and take checkpoints. Each visit is audited.
package visit

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/hutch/hutch/agent/internal/errkind"
	"github.com/hutch/hutch/agent/internal/events"
	"github.com/hutch/hutch/agent/internal/queue"
	"github.com/hutch/hutch/agent/internal/quota"
	"github.com/hutch/hutch/agent/internal/runner"
	"github.com/hutch/hutch/agent/internal/secret"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/notify"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/vm/channel"
	"github.com/hutch/hutch/vm/image"
)

// Visitor is safe for concurrent use.
type Visitor struct {
	Config  *config.File
	DB      *audit.DB
	Tasks   *taskstore.Store
	Secrets *secret.Store
	Images  *image.Store
	Budget  *quota.Budget
	Events  *events.Feed
	Queue   *queue.Queue
	Runner  *runner.Runner
}

// running waits for a queued task's VM, and for its inputs.
func (v *Visitor) running(ctx context.Context, id string) (guest runner.Guest, _ error) {
	h, err := v.Tasks.Get(id)
	if err != nil {
		return guest, err
	}
	for {
		changed := v.Tasks.Changed()
		state := h.Snapshot().State
		r := v.Queue.RunOf(h)
		var prepared <-chan struct{}
		if r != nil {
			prepared = r.Guest().Prepared()
		}
		if state.Ended() || state == api.Parked && r == nil {
			return guest, errkind.Conflict("task %s is %s, not running", id, state)
		}
		select {
		case <-prepared:
			return r.Guest(), nil
		case <-changed:
		case <-ctx.Done():
			return guest, context.Cause(ctx)
		}
	}
}

func (v *Visitor) auditVisit(principal, id, what string) error {
	return v.DB.Append(audit.Record{Kind: audit.Exec, Task: id, Principal: principal, Detail: text.Clip(what, 2048)})
}

// visit lets a person work in a running task, which is not parked meanwhile.
func (v *Visitor) visit(ctx context.Context, principal, id, what string, use func(runner.Guest) error) error {
	guest, err := v.running(ctx, id)
	if err != nil {
		return err
	}
	defer guest.Visit()()
	if err := v.auditVisit(principal, id, what); err != nil {
		return err
	}
	if err = use(guest); err != nil && guest.Context().Err() != nil {
		return context.Cause(guest.Context())
	}
	return err
}

// lookInto gives use a task's VM or, if it has none, a copy from its last checkpoint that can reach nothing.
func (v *Visitor) lookInto(ctx context.Context, principal string, h *taskstore.Handle, what string, use func(*channel.Session) error) error {
	const timeout = time.Hour
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("the VM did not finish in %v", timeout))
	defer cancel()
	stored := h.Snapshot()
	if stored.State == api.Running || stored.State == api.Queued {
		return v.visit(ctx, principal, stored.ID, what, func(guest runner.Guest) error { return use(guest.Session()) })
	}
	if err := v.auditVisit(principal, stored.ID, what); err != nil {
		return err
	}
	return v.Runner.InCheckpoint(ctx, stored.ID, "", use)
}

// outdatedNote says that an ended task's last checkpoint lacks its later work, or returns "".
func (v *Visitor) outdatedNote(task api.Task) string {
	all, _ := v.Tasks.Checkpoints(task.ID) // a look into them reports the failure
	return api.OutdatedNote(task, all)
}

// Exec runs a command in a running task, under that task's grants. It also emits the proposals that hold the command up.
func (v *Visitor) Exec(ctx context.Context, principal, id string, request api.Exec, inputs iter.Seq[api.Input], emit func(api.Event) error) error {
	if err := request.Validate(); err != nil {
		return errkind.Invalid(err)
	}
	return v.visit(ctx, principal, id, "exec "+v.Secrets.BlankCommand(v.Config.OrDefault(), request.Described()), func(guest runner.Guest) error {
		before, _ := guest.Gate().Waiting()
		running, stop := withTimeout(ctx, time.Duration(request.Timeout))
		defer stop()
		stream, err := guest.Exec(running, request) // the guest kills a command whose stream is closed
		if err != nil {
			return err
		}
		defer stream.Close()
		go func() {
			for record := range records(inputs) {
				if _, err := stream.Write(record.Append(nil)); err != nil {
					return
				}
			}
		}()
		var emitting sync.Mutex
		inTurn := func(event api.Event) error {
			emitting.Lock()
			defer emitting.Unlock()
			return emit(event)
		}
		var watcher sync.WaitGroup
		watching, stopWatching := context.WithCancel(ctx)
		watcher.Go(func() { v.Events.Awaited(watching, guest.Gate(), before, inTurn) })
		exit, err := stream.Output(func(record channel.Record) error { return inTurn(events.Of(record)) })
		stopWatching()
		watcher.Wait()
		if errors.Is(err, errTimedOut) {
			exit, err = channel.Exit{Code: api.ExitTimeout, Reason: fmt.Sprint("timed out after ", request.Timeout)}, nil
		}
		if err == nil && exit.Reason != "" {
			err = emit(api.Event{Stream: api.Note, Data: []byte(exit.Reason)})
		}
		if err != nil {
			return err
		}
		return emit(api.Event{ExitCode: &exit.Code})
	})
}

var errTimedOut = errors.New("the command timed out")

// withTimeout takes 0 for none.
func withTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, timeout, errTimedOut)
}

// Checkpoint saves a running task under a name.
func (v *Visitor) Checkpoint(ctx context.Context, principal, id, name string) error {
	return v.visit(ctx, principal, id, "checkpoint "+name, func(guest runner.Guest) error {
		if err := guest.Host().Checkpoint(ctx, name); err != nil {
			return errkind.Conflict("no checkpoint was taken: %w", err)
		}
		return nil
	})
}

// Tether stores that a live task is to end with its client's connection, so that a crash of the node does not leave it running.
func (v *Visitor) Tether(principal, id string) error {
	defer v.Tasks.Exclusive()()
	h := v.Tasks.Live(id)
	if h == nil {
		return nil
	}
	return h.Update(audit.Record{Kind: audit.Exec, Principal: principal, Detail: "tether"}, func(r *taskstore.Record) { r.Tethered = !r.State.Ended() })
}

// Attend keeps a task from being parked for its waits, so that it takes commands. It returns when ctx or the task ends.
func (v *Visitor) Attend(ctx context.Context, id string) {
	var attended *runner.Run
	leave := func() {}
	defer func() { leave() }()
	for ctx.Err() == nil {
		changed := v.Tasks.Changed()
		h := v.Tasks.Live(id)
		if h == nil {
			return
		}
		if r := v.Queue.RunOf(h); r != nil && r != attended {
			leave()
			attended, leave = r, r.Guest().Visit()
		}
		_ = notify.Wait(ctx, changed)
	}
}

// Input passes a client's input to the steps of a task that was started for it.
func (v *Visitor) Input(ctx context.Context, id string, inputs iter.Seq[api.Input]) error {
	guest, err := v.running(ctx, id)
	if err != nil {
		return err
	}
	if !guest.Handle().Snapshot().Stdin {
		return errkind.Conflict("task %s takes no input (run it with -i)", id)
	}
	guest.Input(records(inputs))
	return nil
}

func records(inputs iter.Seq[api.Input]) iter.Seq[channel.Record] {
	return func(yield func(channel.Record) bool) {
		for input := range inputs {
			size := binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint16(nil, input.Rows), input.Columns)
			if input.Rows > 0 && !yield(channel.Record{Type: channel.Resize, Data: size}) {
				return
			}
			for data := range slices.Chunk(input.Data, channel.MaxRecord) {
				if !yield(channel.Record{Type: channel.Stdin, Data: data}) {
					return
				}
			}
			if input.End && !yield(channel.Record{Type: channel.Stdin}) {
				return
			}
		}
	}
}
