package inference

import (
	"context"
	"errors"
	"slices"
	"syscall"
	"time"

	"github.com/hutch/hutch/accel"
	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/agent/internal/gate"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/errno"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/text"
)

// Caller is the running task that makes calls.
type Caller interface {
	// Task returns the task with the grants that hold now.
	Task() *gate.Task
	// Refused notes a call that some grant line would have allowed.
	Refused(api.Refusal)
	// Charge is told of the processor time that its calls take, as they go on.
	Charge(pid int, used time.Duration)
	// Count is told of each call that reached a model.
	Count(accel.Op, accel.Answer)
}

// NewSession serves the calls of one run of a task.
func (s *Models) NewSession(caller Caller) *accel.TaskSession {
	return accel.NewTaskSession(&modelUser{Caller: caller, models: s})
}

// modelUser implements accel.Host: it judges, audits and meters a task's calls.
type modelUser struct {
	Caller
	models  *Models
	account accel.Account
}

var errBrokenConfig = errno.New(syscall.EAGAIN, "the node's hutch.yaml has an error, so nothing is allowed (see hutch status)")

func (u *modelUser) MaxCall() int64 { return int64(u.models.Config.OrDefault().Limits.InferCall) }

func (u *modelUser) Granted() []string {
	cfg, err := u.models.Config.Current()
	if err != nil {
		return nil
	}
	task := u.Task()
	return slices.DeleteFunc(u.models.registry.Names(cfg.Models), func(name string) bool { return task.CheckNamed(cfg, grant.Rule{Infer: name}) != nil })
}

func (u *modelUser) Check(ctx context.Context, reference string) error {
	_, _, err := u.find(ctx, "select", reference)
	return err
}

func (u *modelUser) Do(ctx context.Context, reference string, call accel.Call) (accel.Answer, error) {
	cfg, m, err := u.find(ctx, string(call.Op), reference)
	if err != nil {
		return accel.Answer{}, err
	}
	task := u.Task()
	answer, err := u.models.call(ctx, cfg, payer{task.Owner, &u.account, u.Charge}, audit.Record{Task: task.ID}, m, call)
	u.Count(call.Op, answer)
	return answer, err
}

// find returns a model that the task is granted now. For any other, the error does not tell whether the node has it.
func (u *modelUser) find(ctx context.Context, op, reference string) (cfg *config.Config, m *model.Model, err error) {
	defer func() {
		if err != nil {
			u.audit(ctx, op, reference, err)
		}
	}()
	if cfg, err = u.models.Config.Current(); err != nil {
		return nil, nil, errBrokenConfig
	}
	models := u.models.registry
	if model.IsDigest(reference) {
		for _, name := range u.Granted() {
			if m, err := models.Get(cfg.Models, name); err == nil && m.Digest == reference {
				return cfg, m, nil
			}
		}
		return nil, nil, errno.New(syscall.EACCES, "the task is granted no model with the digest %s (a task cannot bring its own: hutch model add)", reference)
	}
	if err := model.CheckName(reference); err != nil {
		return nil, nil, errno.Invalid("%w", err)
	}
	if err := u.Task().CheckNamed(cfg, grant.Rule{Infer: reference}); err != nil {
		return nil, nil, errno.New(syscall.EACCES, "model %s: %w", reference, err)
	}
	m, err = models.Get(cfg.Models, reference)
	return cfg, m, err
}

func (u *modelUser) Refuse(ctx context.Context, what string, why error) { u.audit(ctx, what, "", why) }

func (u *modelUser) audit(ctx context.Context, op, reference string, why error) {
	record := audit.Record{
		Kind: audit.Infer, Task: u.Task().ID, Verdict: string(grant.Deny), Method: op, URL: text.Clip(reference, 80),
		Status: accel.HTTPStatus(why), Detail: text.Clip(why.Error(), 1024),
	}
	if refusal, ok := errors.AsType[*gate.NotGranted](why); ok && refusal.Hint != nil {
		u.Refused(*refusal.Hint)
		record.RefusedBy = audit.ByGrants
		if refusal.Hint.Policy {
			record.RefusedBy = audit.ByPolicy
		}
	}
	if u.models.DB.Admit(ctx) == nil {
		u.models.DB.Queue(record)
	}
}
