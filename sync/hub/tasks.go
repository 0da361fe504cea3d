package hub

import (
	"archive/tar"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/notify"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/sync/report"
	"github.com/hutch/hutch/sync/view"
)

// A task whose Seq is 0 is a placeholder for a dispatch that its node has not yet reported.
var taskTable = table[report.Task]{"task"}

// Tasks shows the nodes' tasks, with their logs and outputs.
type Tasks struct {
	db        *database
	proposals *Proposals
}

func taskKey(t view.Task) string { return keyOf(t.ID, t.Address) }

func showTask(_ *bolt.Tx, r *row[report.Task]) (view.Task, bool) {
	return view.Task{Task: r.Value, Address: addressIn(r.Key)}, true
}

func takeTask(tx *bolt.Tx, m *member, part report.Part, content []byte) error {
	var task report.Task
	r, err := taskTable.get(tx, keyOf(part.ID, m.Address()))
	if err != nil || part.Seq < r.Seq || part.ID == "" || !decodes(content, &task) {
		return err
	}
	was := endMark(r)
	task.ID, task.Node = part.ID, m.Name
	task.CheckResult()
	r.Value, r.Seq, r.Open = task, part.Seq, !task.State.Ended()
	r.Value.Repeats = nil
	return errors.Join(putTask(tx, r, was), takeRun(tx, m.Address(), part.Seq, task))
}

func endTask(t *report.Task, state api.State, code int, reason string) {
	t.State, t.ExitCode, t.Reason, t.Ended = state, &code, reason, time.Now().UTC()
}

// putPlaceholder shows a dispatch as a task until the node reports the real one.
func putPlaceholder(tx *bolt.Tx, key string, c view.Command, spec json.RawMessage) error {
	r, err := taskTable.get(tx, key)
	if err != nil || r.Seq != 0 {
		return err
	}
	var installed report.Installed
	if c.State == report.Done && json.Unmarshal(c.Result, &installed) == nil && installed.Schedule != "" {
		return errors.Join(setCharged(tx, taskTable.rows(), []byte(key), nil), taskTable.order().Index(tx, r.Number, "", false),
			taskTable.open().Index(tx, r.Number, "", false))
	}
	if r.Number == 0 {
		var named struct{ Name, Image string }
		_ = json.Unmarshal(spec, &named)
		r.Value.Task = api.Task{
			ID: c.ID, Name: named.Name, Image: named.Image, Node: c.Node, Owner: "fleet:" + c.Signer, Created: time.Now().UTC(), Steps: []api.Step{},
		}
	}
	was := endMark(r)
	switch t := &r.Value; c.State {
	case report.Waiting:
		t.State, t.Reason = api.Queued, view.WaitsForNode
	case report.Accepted:
		t.State, t.Reason = api.Queued, cmp.Or(c.Reason, "its node is fetching the inputs")
	case report.Done:
		t.State, t.Reason, t.ExitCode, t.Ended = api.Queued, "", nil, time.Time{}
	case report.Cancelled:
		endTask(t, api.Cancelled, api.ExitCancelled, c.Reason)
	default:
		endTask(t, api.Failed, api.ExitHutch, fmt.Sprint(c.Node, " did not run it: ", c.Reason))
	}
	r.Open = !r.Value.State.Ended()
	return putTask(tx, r, was)
}

// List returns the live ones, or all.
func (ts *Tasks) List(f Filter) (view.Page[view.Task], error) {
	return list(ts.db, taskTable, f, showTask)
}

// Find returns a task by its id, the start of that, or the name of the latest.
func (ts *Tasks) Find(name string) (view.Task, error) {
	r, err := taskTable.find(ts.db, name)
	task, _ := showTask(nil, &r)
	if task.ID == name || taskKey(task) == name {
		return task, nil
	}
	// A name wins over the start of an id.
	named, _ := list(ts.db, taskTable, Filter{All: true, Limit: 1}, func(tx *bolt.Tx, r *row[report.Task]) (view.Task, bool) {
		task, _ := showTask(tx, r)
		return task, task.Name == name
	})
	if len(named.Items) > 0 {
		return named.Items[0], nil
	}
	if errors.Is(err, store.ErrNotFound) {
		err = fmt.Errorf("%w (see hutch fleet ps --all)", err)
	}
	return task, err
}

// Events writes a task's states and, if asked, its log: api.Events, one a line. The last is
// the task. With follow, that comes once it has ended and its log and outputs are here.
func (ts *Tasks) Events(ctx context.Context, task view.Task, log, follow bool, to io.Writer) (err error) {
	emit := json.NewEncoder(to).Encode
	logName, announced, version, offset := fileName(report.KindLog, taskKey(task)), map[string]bool{}, task.Version, int64(0)
	for state := ""; ; {
		changed := ts.db.changed.Next()
		if task, err = ts.Find(taskKey(task)); err != nil {
			return err
		}
		if task.Version != version {
			version, offset = task.Version, 0
		}
		logHeld := ts.db.held(logName, version)
		if log && logHeld > offset {
			if offset, err = ts.db.copyFile(logName, version, offset, to); err != nil && !errors.Is(err, errReplaced) {
				return err
			}
		}
		whole := logHeld >= task.LogEnd && ts.db.held(fileName(report.KindOutputs, taskKey(task)), version) >= task.OutputsSize
		if now := string(task.State) + task.Reason; now != state && (whole || !task.State.Ended() || !follow) {
			state, err = now, emit(api.Event{Task: &task.Task.Task})
			if err != nil {
				return err
			}
		}
		if !follow || task.State.Ended() && whole {
			return nil
		}
		if log {
			if err := ts.announceProposals(task, announced, emit); err != nil {
				return err
			}
		}
		if err := notify.Wait(ctx, changed); err != nil {
			return err
		}
	}
}

func (ts *Tasks) announceProposals(task view.Task, announced map[string]bool, emit func(any) error) error {
	made, err := ts.proposals.Of(task)
	for _, p := range made {
		if p.State.Asks() && !announced[p.ID] && err == nil {
			note := fmt.Sprintf("proposal %s waits for approval: %s %s (see hutch fleet proposals %[1]s)", p.ID, p.Method, text.Clip(p.URL, 200))
			announced[p.ID], err = true, emit(api.Event{Stream: api.Note, Data: []byte(note)})
		}
	}
	return err
}

// Outputs writes a tar of what was in a task's /out. The node wrote it, so unpack it with care.
func (ts *Tasks) Outputs(task view.Task, to io.Writer) error {
	if task.Dropped {
		return fmt.Errorf("the outputs of task %s: %w (%s)", task.ID, store.ErrNotFound, api.DroppedNote)
	}
	if task.OutputsSize == 0 {
		return tar.NewWriter(to).Close()
	}
	name := fileName(report.KindOutputs, taskKey(task))
	if held := ts.db.held(name, task.Version); held < task.OutputsSize {
		return fmt.Errorf("only %d of the outputs' %d bytes have arrived from %s (hutch fleet wait waits for the rest)", held, task.OutputsSize, task.Node)
	}
	_, err := ts.db.copyFile(name, task.Version, 0, to)
	return err
}
