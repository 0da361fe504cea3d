package bridge

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/hutch/hutch/agent/internal/diagnosis"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/sync/link"
	"github.com/hutch/hutch/sync/message"
)

func (h *host) subject() diagnosis.Subject {
	return diagnosis.Subject{Parts: h.Parts, Broker: h.reach().Broker}
}

// inquire carries out a command that looks into the node. The link has audited it, and encrypts the result.
func (h *host) inquire(ctx context.Context, c link.Command) (any, error) {
	subject := h.subject()
	switch c.Kind {
	case message.KindDoctor:
		if _, err := decodeOptions[struct{}](c); err != nil {
			return nil, err
		}
		return resultOf(subject.Doctor(ctx, func() *api.Link { return new(h.link.Status()) }))
	case message.KindStandingList:
		return h.listStanding(c)
	case message.KindInventory:
		if _, err := decodeOptions[struct{}](c); err != nil {
			return nil, err
		}
		return subject.TakeInventory(ctx), nil
	case message.KindJournal:
		asked, err := decodeOptions[message.Journal](c)
		if err != nil {
			return nil, err
		}
		return subject.ReadJournal(asked.Lines, seconds(asked.Since)), nil
	case message.KindConfig:
		asked, err := decodeOptions[message.Config](c)
		if err != nil {
			return nil, err
		}
		config, err := subject.ReadConfig(asked.Defaults)
		config.Version = h.Status().ConfigVersion
		return resultOf(config, err)
	}
	asked, err := decode[message.Exec](c.Body)
	if err != nil {
		return nil, err
	}
	task, err := h.fleetTask(asked.Task)
	if err != nil {
		return nil, err
	}
	ran, err := subject.Exec(ctx, principal(c), task, asked.Args, seconds(asked.Timeout))
	if ran == nil {
		return nil, err
	}
	return ran, err
}

// decodeOptions is decode for a body that may be left out.
func decodeOptions[Body any](c link.Command) (body Body, err error) {
	if len(c.Body) == 0 {
		return body, nil
	}
	return decode[Body](c.Body)
}

func resultOf[Result any](result Result, err error) (any, error) {
	if err != nil {
		return nil, err
	}
	return result, nil
}

// seconds does not overflow.
func seconds(count int64) time.Duration {
	const century = 100 * 365 * 24 * 60 * 60
	return time.Duration(max(min(count, century), -century)) * time.Second
}

// fleetTask finds a task by its whole id. The owner's tasks may be trusted with more than the policy allows, so they are not the fleet's to steer.
func (h *host) fleetTask(id string) (api.Task, error) {
	found, _, err := h.Tasks.Find(id, func(owner uint32) bool { return owner == taskstore.FleetUID })
	if err != nil || found.ID != id {
		return api.Task{}, fmt.Errorf("the node has no task %.40s from the fleet", id)
	}
	return found, nil
}

// runSchedule stores the command's answer in one commit with the run, so no redelivery starts a second.
func (h *host) runSchedule(ctx context.Context, c link.Command) error {
	target, err := decode[message.Target](c.Body)
	if err == nil {
		done := func(tx *audit.Tx, task string) error { return c.DoneWith(tx, message.Scheduled{Task: task}) }
		_, err = h.Schedules.RunNow(ctx, principal(c), target.Schedule, done)
	}
	return err
}

// problemLog logs each of the node's problems as it comes and goes. The hub keeps only the present ones.
type problemLog struct {
	mu   sync.Mutex
	last []string
}

func (p *problemLog) note(problems []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, problem := range p.last {
		if !slices.Contains(problems, problem) {
			slog.Info("a problem is over", "problem", problem)
		}
	}
	for _, problem := range problems {
		if !slices.Contains(p.last, problem) {
			slog.Warn("the node has a problem", "problem", problem)
		}
	}
	p.last = slices.Clone(problems)
}
