package node

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/task"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/channel"
)

// running waits for a queued task's VM.
func (n *Node) running(ctx context.Context, id string) (*run, error) {
	j, err := n.job(id)
	if err != nil {
		return nil, err
	}
	for {
		n.mu.Lock()
		r, state, changed := j.run, j.State, n.changed.Next()
		n.mu.Unlock()
		var up <-chan struct{}
		if r != nil {
			up = r.up
		}
		if state.Ended() || state == api.Parked && r == nil {
			return nil, conflict("task %s is %s, not running", id, state)
		}
		select {
		case <-up:
			return r, nil
		case <-changed:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (n *Node) auditVisit(by Principal, id, what string) error {
	return n.DB.Append(audit.Record{Kind: audit.Exec, Task: id, Principal: by.Name, Detail: text.Clip(what, 2048)})
}

// visit lets a person work in a running task, which is not parked meanwhile.
func (n *Node) visit(ctx context.Context, by Principal, id, what string, use func(*run) error) error {
	r, err := n.running(ctx, id)
	if err != nil {
		return err
	}
	r.advance(func(*position) { r.visitors++ })
	defer r.advance(func(*position) { r.visitors-- })
	if err := n.auditVisit(by, id, what); err != nil {
		return err
	}
	if err = use(r); err != nil && r.ctx.Err() != nil {
		return context.Cause(r.ctx)
	}
	return err
}

// lookInto gives use a task's VM or, if it has none, a copy from its last checkpoint that can reach nothing.
func (n *Node) lookInto(ctx context.Context, by Principal, j *job, what string, use func(*channel.Session) error) error {
	const patience = time.Hour
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("the VM did not finish in %v", patience))
	defer cancel()
	stored := n.snapshot(j)
	if stored.State == api.Running || stored.State == api.Queued {
		return n.visit(ctx, by, stored.ID, what, func(r *run) error { return use(r.session) })
	}
	if err := n.auditVisit(by, stored.ID, what); err != nil {
		return err
	}
	return n.inLastCheckpoint(ctx, stored.ID, use)
}

// inLastCheckpoint gives use a copy of a task's VM that can reach nothing. The copy ends when ctx does, at the latest.
func (n *Node) inLastCheckpoint(ctx context.Context, id string, use func(*channel.Session) error) error {
	select {
	case n.visits <- struct{}{}:
		defer func() { <-n.visits }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	machine, err := n.reviveLast(ctx, id)
	if err != nil {
		return err
	}
	defer machine.Close()
	guest, err := greet(ctx, machine, 64, func(stream *channel.Stream) { stream.Finish(errors.New("this VM is only being looked at")) })
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, guest.Close)
	return use(guest)
}

func (n *Node) reviveLast(ctx context.Context, id string) (vm.Machine, error) {
	cfg, err := n.Config.Current()
	if err != nil {
		return nil, err
	}
	n.history.Lock()
	defer n.history.Unlock()
	info, _, err := n.findCheckpoint(id, "")
	if err != nil {
		return nil, err
	}
	return n.revive(ctx, cfg.VM.Accel, n.chain(id), info)
}

// Exec runs a command in a running task, under that task's grants. It also emits the proposals that hold the command up.
func (n *Node) Exec(ctx context.Context, by Principal, id string, request api.Exec, inputs iter.Seq[api.Input], emit func(api.Event) error) error {
	if len(request.Args) == 0 {
		return Invalid(errors.New("give a command to run"))
	}
	return n.visit(ctx, by, id, "exec "+n.commandLine(request.Args), func(r *run) error {
		before, _ := r.gate.Waiting()
		stream, err := r.session.Open(ctx, channel.KindExec, r.command(task.Command{Args: request.Args}, request.Terminal, false))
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
		var teller sync.WaitGroup
		telling, stopTelling := context.WithCancel(ctx)
		teller.Go(func() { r.tellAwaited(telling, before, inTurn) })
		exit, err := stream.Output(func(record channel.Record) error { return inTurn(EventOf(record)) })
		stopTelling()
		teller.Wait()
		if err == nil && exit.Reason != "" {
			err = emit(api.Event{Stream: api.Note, Data: []byte(exit.Reason)})
		}
		if err != nil {
			return err
		}
		return emit(api.Event{ExitCode: &exit.Code})
	})
}

// Checkpoint saves a running task under a name.
func (n *Node) Checkpoint(ctx context.Context, by Principal, id, name string) error {
	return n.visit(ctx, by, id, "checkpoint "+name, func(r *run) error {
		if err := r.Checkpoint(ctx, name); err != nil {
			return conflict("no checkpoint was taken: %w", err)
		}
		return nil
	})
}

// Attend keeps a task from being parked for its waits, so that it takes commands. It returns when ctx or the task ends.
func (n *Node) Attend(ctx context.Context, id string) {
	var attended *run
	leave := func() {
		if attended != nil {
			attended.advance(func(*position) { attended.visitors-- })
		}
	}
	defer leave()
	for ctx.Err() == nil {
		n.mu.Lock()
		j, changed := n.live[id], n.changed.Next()
		if j == nil {
			n.mu.Unlock()
			return
		}
		r := j.run
		n.mu.Unlock()
		if r != nil && r != attended {
			leave()
			attended = r
			r.advance(func(*position) { r.visitors++ })
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// Input passes a client's input to the steps of a task that was started for it.
func (n *Node) Input(ctx context.Context, id string, inputs iter.Seq[api.Input]) error {
	r, err := n.running(ctx, id)
	if err != nil {
		return err
	}
	if !n.snapshot(r.job).Stdin {
		return conflict("task %s takes no input (run it with -i)", id)
	}
	defer r.endInput()
	for record := range records(inputs) {
		if len(record.Data) == 0 {
			break
		}
		select {
		case r.input <- record:
		case <-r.ctx.Done():
			return nil
		}
	}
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
