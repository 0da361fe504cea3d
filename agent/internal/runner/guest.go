package runner

import (
	"context"
	"io"
	"iter"
	"maps"
	"path"
	"slices"

	"github.com/hutch/hutch/agent/internal/gate"
	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/task"
	"github.com/hutch/hutch/vm/channel"
)

// Guest is a run as a person's commands, and the task's own calls to self.hutch, use it. Apart from Prepared and Visit,
// its methods are for a VM that is up.
type Guest struct{ run *Run }

// Guest returns that view of the run.
func (r *Run) Guest() Guest { return Guest{r} }

// Prepared is closed once the VM is up and has the task's inputs.
func (g Guest) Prepared() <-chan struct{} { return g.run.prepared }

// Context ends when the run stops, and its cause says why.
func (g Guest) Context() context.Context { return g.run.ctx }

// Handle is the task.
func (g Guest) Handle() *taskstore.Handle { return g.run.task }

// Spec is what the task was asked to do.
func (g Guest) Spec() *task.Spec { return g.run.spec }

// Host is the task as the gate sees it.
func (g Guest) Host() gate.Host { return g.run }

// Gate serves the VM's requests.
func (g Guest) Gate() *gate.Session { return g.run.gate }

// Session is the channel to the VM.
func (g Guest) Session() *channel.Session { return g.run.session }

// Disk is the account of the task's tree.
func (g Guest) Disk() *space.Account { return g.run.quota.Disk }

// Position is how far the task has got.
func (g Guest) Position() taskstore.Position { return g.run.where() }

// Visit keeps the run from being parked for its waits, until leave is called.
func (g Guest) Visit() (leave func()) {
	g.run.visitors.Add(1)
	return func() { g.run.visitors.Add(-1) }
}

// Attached reports whether a terminal or a command keeps the run from being parked.
func (g Guest) Attached() bool { return g.run.visitors.Load() > 0 || g.run.task.Snapshot().Stdin }

// Exec starts a person's command.
func (g Guest) Exec(ctx context.Context, request api.Exec) (*channel.Stream, error) {
	command := g.run.command(task.Command{Args: request.Args}, request.Terminal, false)
	if request.Cwd != "" {
		command.Dir = InTask(request.Cwd)
	}
	for _, name := range slices.Sorted(maps.Keys(request.Env)) {
		command.Env = append(command.Env, name+"="+request.Env[name])
	}
	return g.run.session.Open(ctx, channel.KindExec, command)
}

// InTask makes a relative name start from /task.
func InTask(name string) string {
	if path.IsAbs(name) {
		return name
	}
	return path.Join(channel.TaskDir, name)
}

// Put unpacks a tar in a folder, as the task's user.
func (g Guest) Put(ctx context.Context, dir string, rename bool, tar io.Reader) error {
	return g.run.session.Put(ctx, channel.Files{Path: dir, Rename: rename, User: g.run.user()}, tar)
}

// Input passes records to the task's steps, up to the first empty one, and then ends their input.
func (g Guest) Input(records iter.Seq[channel.Record]) {
	defer g.run.endInput()
	for record := range records {
		if len(record.Data) == 0 {
			return
		}
		select {
		case g.run.input <- record:
		case <-g.run.ctx.Done():
			return
		}
	}
}

// ClaimChild ties a child to one of the VM's requests, unless the VM knows of that child already.
func (g Guest) ClaimChild(request uint64, child string) (claimed bool) {
	g.run.advance(func(at *taskstore.Position) {
		if claimed = !at.Knows(child); claimed {
			known := map[uint64]string{}
			maps.Copy(known, at.Children)
			known[request], at.Children = child, known
		}
	})
	return claimed
}

// UnclaimChild takes that back.
func (g Guest) UnclaimChild(request uint64) {
	g.run.advance(func(at *taskstore.Position) {
		at.Children = maps.Clone(at.Children)
		delete(at.Children, request)
	})
}
