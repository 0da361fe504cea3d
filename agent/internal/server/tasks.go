package server

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"

	"github.com/hutch/hutch/agent/internal/errkind"
	"github.com/hutch/hutch/agent/internal/events"
	"github.com/hutch/hutch/agent/internal/node"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/internal/transfer"
)

// taskHandlers start, show and steer tasks.
type taskHandlers struct{ node.Parts }

func (h taskHandlers) routes() []route {
	return []route{
		{"POST /v1/tasks", roleRun, h.submit},
		{"GET /v1/tasks", anyRole, h.list},
		{"GET /v1/tasks/{task}", anyRole, h.seen(func(_ *call, task api.Task) (any, error) { return h.Tasks.WithResult(task), nil })},
		{"GET /v1/tasks/{task}/events", anyRole, h.seen(h.events)},
		{"GET /v1/tasks/{task}/outputs", anyRole, h.seen(h.outputs)},
		{"GET /v1/tasks/{task}/checkpoints", anyRole, h.seen(h.checkpoints)},
		{"POST /v1/tasks/{task}/cancel", anyRole, h.owned(h.cancel)},
		{"POST /v1/tasks/{task}/rewind", roleRun, h.owned(andJSON(h.rewind))},
		{"POST /v1/tasks/{task}/fork", roleRun, h.owned(andJSON(h.fork))},
		{"POST /v1/tasks/{task}/exec", roleRun, h.owned(andJSON(h.exec))},
		{"POST /v1/tasks/{task}/input", roleRun, h.owned(h.input)},
		{"GET /v1/tasks/{task}/files", roleRun, h.owned(h.copyFrom)},
		{"PUT /v1/tasks/{task}/files", roleRun, h.owned(h.copyTo)},
		{"POST /v1/tasks/{task}/secrets", roleRun, h.owned(andJSON(h.lend))},
		{"POST /v1/tasks/{task}/grants", roleAdmin, h.owned(andJSON(h.grant))},
		{"POST /v1/tasks/{task}/commit", roleAdmin, h.owned(h.commitImage)},
		{"POST /v1/prune", roleAdmin, withJSON(h.prune)},

		// These are for programs that drive a sandbox from outside.
		{"GET /v1/tasks/{task}/children", anyRole, h.seen(h.children)},
		{"GET /v1/tasks/{task}/proposals", anyRole, h.seen(h.proposals)},
		{"POST /v1/tasks/{task}/checkpoints", roleRun, h.owned(h.takeCheckpoint)},
		{"GET /v1/tasks/{task}/file", roleRun, h.owned(h.readFile)},
		{"PUT /v1/tasks/{task}/file", roleRun, h.owned(h.writeFile)},
		{"POST /v1/tasks/{task}/close", roleRun, h.owned(h.close)},
		{"POST /v1/tasks/{task}/end", roleRun, h.owned(h.dismiss)},
		{"POST /v1/tasks/{task}/tether", roleRun, h.owned(h.tether)},
	}
}

// taskHandler is a handler that is given the task which its route names.
type taskHandler func(*call, api.Task) (any, error)

// seen finds the route's task, if the caller may see it.
func (h taskHandlers) seen(next taskHandler) handler { return h.onTask(false, next) }

// owned finds the route's task, if the caller may act in it.
func (h taskHandlers) owned(next taskHandler) handler { return h.onTask(true, next) }

func (h taskHandlers) onTask(acts bool, next taskHandler) handler {
	return func(c *call) (any, error) {
		task, owner, err := h.Tasks.Find(c.Path("task"), c.sees)
		if err != nil {
			return nil, err
		}
		mayAct := c.Admin || owner == c.UID && c.has(roleRun)
		if acts && !mayAct {
			return nil, fmt.Errorf("%w: task %s is %s's", errForbidden, task.ID, task.Owner)
		}
		return next(c, task)
	}
}

// andJSON gives a task's handler the request's JSON too.
func andJSON[Request any](next func(*call, api.Task, Request) (any, error)) taskHandler {
	return func(c *call, task api.Task) (any, error) {
		return withJSON(func(c *call, request Request) (any, error) { return next(c, task, request) })(c)
	}
}

func (h taskHandlers) submit(c *call) (any, error) {
	cfg, err := h.Config.Current()
	if err != nil {
		return nil, err
	}
	var submission api.Submission
	if err := c.decode(&submission, 2*int64(cfg.Limits.TaskFile)+maxMessage); err != nil {
		return nil, err
	}
	return h.Queue.Submit(c.Context(), c.Principal, submission, c.body)
}

func (h taskHandlers) list(c *call) (any, error) {
	tasks, err := h.Tasks.List(c.sees, c.last())
	if err != nil {
		return nil, err
	}
	return nil, sendEach(c, tasks, h.Tasks.WithResult)
}

func (h taskHandlers) events(c *call, task api.Task) (any, error) {
	// An attached client can make the task wait for it, so only the owner may attach.
	watch := events.Watch{Log: c.Flag("log"), Follow: c.Flag("follow"), Attached: c.Flag("attach") && task.Owner == c.Name}
	return nil, h.Events.Follow(c.Context(), task.ID, watch, c.emit)
}

func (h taskHandlers) checkpoints(c *call, task api.Task) (any, error) {
	return h.Tasks.Checkpoints(task.ID)
}

func (h taskHandlers) cancel(c *call, task api.Task) (any, error) {
	ended, err := h.Queue.Cancel(c.Principal, task.ID)
	return h.Tasks.WithResult(ended), err
}

func (h taskHandlers) prune(c *call, request api.Prune) (any, error) {
	return h.Pruner.Prune(c.Name, request)
}

func (h taskHandlers) rewind(c *call, task api.Task, request api.Restore) (any, error) {
	return h.Queue.Rewind(c.Principal, task.ID, request, nil)
}

func (h taskHandlers) fork(c *call, task api.Task, request api.Restore) (any, error) {
	return h.Queue.Fork(c.Principal, task.ID, request)
}

func (h taskHandlers) exec(c *call, task api.Task, request api.Exec) (any, error) {
	err := h.Visits.Exec(c.Context(), c.Name, task.ID, request, c.inputs(), c.emit)
	if err != nil && c.Streaming {
		_ = c.emit(api.Event{Error: text.Line(err.Error())}) // many clients cannot read the trailer
	}
	return nil, err
}

func (h taskHandlers) input(c *call, task api.Task) (any, error) {
	return nil, h.Visits.Input(c.Context(), task.ID, c.inputs())
}

func (h taskHandlers) outputs(c *call, task api.Task) (any, error) {
	return nil, transfer.Send(c, "", func(w io.Writer, _ transfer.Dropped) error { return h.Tasks.Outputs(task.ID, w) })
}

func (h taskHandlers) copyFrom(c *call, task api.Task) (any, error) {
	source := c.Query("path")
	return nil, transfer.Send(c, source, func(w io.Writer, dropped transfer.Dropped) error {
		return h.Visits.CopyFrom(c.Context(), c.Name, task.ID, source, w, dropped)
	})
}

func (h taskHandlers) copyTo(c *call, task api.Task) (any, error) {
	return nil, h.Visits.CopyTo(c.Context(), c.Name, task.ID, c.Query("path"), c.Flag("rename"), c.body)
}

// readFile announces the size, so that every client can tell a file that was cut off.
func (h taskHandlers) readFile(c *call, task api.Task) (any, error) {
	return nil, h.Visits.ReadFile(c.Context(), c.Name, task.ID, c.Query("path"), func(size int64, content io.Reader) error {
		c.SetType("application/octet-stream")
		c.Response.Header().Set("Content-Length", strconv.FormatInt(size, 10))
		c.Streaming = true
		_, err := io.Copy(c, content)
		return err
	})
}

func (h taskHandlers) writeFile(c *call, task api.Task) (any, error) {
	mode, err := strconv.ParseUint(cmp.Or(c.Query("mode"), "644"), 8, 9)
	if err != nil {
		return nil, errkind.Invalid(fmt.Errorf("%q is not a mode (use octal, up to 777)", c.Query("mode")))
	}
	if c.Request.ContentLength < 0 {
		return nil, errkind.Invalid(errors.New("the file's size is not known (send Content-Length)"))
	}
	return nil, h.Visits.WriteFile(c.Context(), c.Name, task.ID, c.Query("path"), fs.FileMode(mode), c.Request.ContentLength, c.body)
}

func (h taskHandlers) lend(c *call, task api.Task, secrets []api.Secret) (any, error) {
	return nil, h.Queue.Lend(task.ID, secrets)
}

func (h taskHandlers) grant(c *call, task api.Task, request api.AddedGrant) (any, error) {
	return nil, h.Queue.Grant(c.Principal, task.ID, request)
}

func (h taskHandlers) commitImage(c *call, task api.Task) (any, error) {
	return h.Visits.CommitImage(c.Context(), c.Name, task.ID, c.Query("name"))
}

func (h taskHandlers) children(c *call, task api.Task) (any, error) {
	tasks, err := h.Tasks.Descendants(task.ID)
	if err != nil {
		return nil, err
	}
	return nil, sendEach(c, tasks, h.Tasks.WithResult)
}

func (h taskHandlers) proposals(c *call, task api.Task) (any, error) {
	return h.Tasks.ProposalsUnder(task.ID)
}

func (h taskHandlers) dismiss(c *call, task api.Task) (any, error) {
	ended, err := h.Queue.Dismiss(c.Principal, task.ID)
	return h.Tasks.WithResult(ended), err
}

func (h taskHandlers) close(c *call, task api.Task) (any, error) {
	ended, err := h.Queue.Close(c.Principal, task.ID)
	return h.Tasks.WithResult(ended), err
}

func (h taskHandlers) takeCheckpoint(c *call, task api.Task) (any, error) {
	return nil, h.Visits.Checkpoint(c.Context(), c.Name, task.ID, c.Query("name"))
}

// tether keeps a task ready for commands, and ends it when the caller goes, however that happens.
func (h taskHandlers) tether(c *call, task api.Task) (any, error) {
	if err := h.Visits.Tether(c.Name, task.ID); err != nil {
		return nil, err
	}
	if _, err := c.Write([]byte("{}\n")); err == nil {
		h.Visits.Attend(c.Context(), task.ID)
	}
	return h.Queue.DismissFor(c.Principal, task.ID, "its tether is gone: its client or the node has stopped")
}
