package bridge

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/hutch/hutch/agent/internal/gate"
	"github.com/hutch/hutch/agent/internal/queue"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/task"
	"github.com/hutch/hutch/sync/desired"
	"github.com/hutch/hutch/sync/link"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/report"
)

// decode refuses a key that it does not know, since that might have been a restriction.
func decode[Body any](encoded []byte) (body Body, err error) {
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&body); err != nil {
		return body, fmt.Errorf("the command's body: %w (is it for a newer hutch?)", err)
	}
	return body, nil
}

func principal(c link.Command) taskstore.Principal {
	return taskstore.Principal{UID: taskstore.FleetUID, Name: c.Principal()}
}

func (h *host) Screen(c link.Command) (needsData bool, err error) {
	switch c.Kind {
	case message.KindApply:
		return false, h.screenApply(c)
	case message.KindPush:
		if err := h.checkPushUnclaimed(c); err != nil {
			return false, err
		}
		return h.screenPush(c)
	case message.KindUpgrade:
		return false, unlessNewer(c, screenUpgrade(h, c))
	case message.KindDispatch:
		return true, h.screenDispatch(c)
	}
	return false, nil
}

func (h *host) Obey(ctx context.Context, c link.Command) (result any, err error) {
	if c.Kind.IsInquiry() {
		return h.inquire(ctx, c)
	}
	switch c.Kind {
	case message.KindRunSchedule:
		return nil, h.runSchedule(ctx, c)
	case message.KindDispatch:
		return nil, h.dispatch(ctx, c)
	case message.KindDecide:
		return nil, h.decide(c)
	case message.KindStandingAdd:
		return nil, h.addStanding(c)
	case message.KindStandingRemove:
		return nil, h.removeStanding(c)
	case message.KindApply:
		return nil, h.apply(ctx, c)
	case message.KindRemove:
		return nil, h.remove(ctx, c)
	case message.KindBroker:
		return nil, h.rotateBroker(ctx, c)
	case message.KindPush:
		return h.push(ctx, c)
	case message.KindUpgrade:
		result, err = obeyUpgrade(ctx, h, c)
		return result, unlessNewer(c, err)
	case message.KindPower:
		defer h.link.Restate()
		change, err := decode[api.PowerChange](c.Body)
		if err != nil {
			return nil, err
		}
		return nil, h.Energy.SetLimits(c.Principal(), change, c.Done)
	}
	target, err := decode[message.Target](c.Body)
	if err != nil {
		return nil, err
	}
	if c.Kind == message.KindUnschedule {
		if err := h.checkUnclaimed(c, desired.Schedule, target.Schedule); err != nil {
			return nil, err
		}
		return nil, h.Schedules.Remove(principal(c), target.Schedule, c.Done)
	}
	found, err := h.fleetTask(target.Task)
	switch {
	case err != nil:
		return nil, err
	case c.Kind == message.KindCancel:
		_, err = h.Queue.Cancel(principal(c), found.ID)
		return nil, err
	}
	done := func(tx *audit.Tx, sent []api.EarlierWrite) error { return c.DoneWith(tx, sent) }
	_, err = h.Queue.Rewind(principal(c), found.ID, api.Restore{Checkpoint: target.Checkpoint, Skip: target.Skip}, done)
	return nil, err
}

func (h *host) screenDispatch(c link.Command) error {
	if !message.IsTaskID(c.ID) {
		return errors.New("the id of a dispatch becomes the task's, so it must be 12 small hexadecimal digits")
	}
	if _, err := h.Tasks.Report(c.ID); !errors.Is(err, store.ErrNotFound) {
		return cmp.Or(err, link.ErrTaskExists)
	}
	cfg, err := h.Config.Current()
	if err != nil {
		return err
	}
	if c.Data != nil && c.Data.Size > int64(cfg.Limits.Inputs+cfg.Limits.TaskFile) {
		return fmt.Errorf("the inputs are larger than %v (limits.inputs in hutch.yaml)", cfg.Limits.Inputs)
	}
	if c.Data != nil && len(c.Bytes) == 0 {
		if err := h.Budget.Check(2 * c.Data.Size); err != nil { // it is fetched, and then copied
			return err
		}
	}
	dispatch, err := decode[message.Dispatch](c.Body)
	if err == nil && dispatch.Task != nil {
		_, err = h.readTask(dispatch.Task)
	}
	return err
}

// readTask refuses a task that asks for more than the policy allows, rather than let it fail halfway.
func (h *host) readTask(encoded []byte) (task.Spec, error) {
	spec, err := decode[task.Spec](encoded)
	cfg, configErr := h.Config.Current()
	if err := cmp.Or(err, configErr); err != nil {
		return spec, err
	}
	if err := spec.Validate(); err != nil {
		return spec, err
	}
	rules, err := spec.Rules()
	for _, rule := range rules {
		if err == nil && rule.Allows() {
			err = grant.Within(new(gate.Task).Ceiling(cfg), rule)
		}
	}
	if err != nil && cfg.Ceiling() == nil {
		err = fmt.Errorf("the node has no policy, so tasks from the fleet reach nothing: %w", err)
	}
	return spec, err
}

func (h *host) dispatch(ctx context.Context, c link.Command) error {
	dispatch, err := decode[message.Dispatch](c.Body)
	inputs := c.Content
	if err == nil && dispatch.Task == nil {
		limit := h.Config.OrDefault().Limits.TaskFile
		head := bufio.NewReader(io.LimitReader(c.Content, 2*int64(limit)))
		if dispatch.Task, err = head.ReadBytes('\n'); err != nil {
			err = fmt.Errorf("the dispatch has no task, or one larger than %v (limits.task_file in hutch.yaml)", limit)
		}
		inputs = io.MultiReader(head, c.Content)
	}
	if err != nil {
		return err
	}
	spec, err := h.readTask(dispatch.Task)
	if err == nil && spec.Scheduled() {
		err = h.checkUnclaimed(c, desired.Schedule, spec.Name)
	}
	if err == nil {
		origin := queue.Origin{Adjust: func(r *taskstore.Record) { r.ID = c.ID }, Along: c.Done}
		if !spec.StartsAtOnce() {
			origin.Along = func(tx *audit.Tx) error { return c.DoneWith(tx, report.Installed{Schedule: spec.Name}) }
		}
		_, err = h.Queue.SubmitFor(ctx, principal(c), api.Submission{Spec: spec}, inputs, origin)
	}
	return err
}

// decide may race with a decision at the board. The proposal store takes whichever comes first.
func (h *host) decide(c link.Command) error {
	decision, err := decode[api.SignedDecision](c.Body)
	if err != nil {
		return err
	}
	if len(decision.Reason) > maxReason || decision.Node != h.member.Name {
		return fmt.Errorf("a decision must name the node %s, and give a reason of at most %d bytes", h.member.Name, maxReason)
	}
	e, err := h.Proposals.Get(decision.Proposal)
	if err != nil {
		return err
	}
	decision.Node = e.Node // hutch.yaml may call the node something else
	if decision.For != 0 || !decision.Until.IsZero() {
		return h.decideForATime(c, decision)
	}
	_, err = h.Proposals.DecideWith(decision.Decision, c.Principal(), c.Done)
	return err
}
