package node

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"syscall"

	"github.com/hutch/hutch/accel"
	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/agent/internal/gate"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/errno"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/vm/channel"
)

func (r *run) serveVaccel(stream *channel.Stream) error {
	if err := stream.Receive(&struct{}{}); err != nil {
		return err
	}
	return r.desk().ServeVaccel(stream.Context(), stream)
}

func (r *run) serveInference(ctx context.Context, call gate.ServiceCall) *http.Response {
	if call.BodyLost {
		return accel.ErrorReply(errno.New(syscall.EAGAIN, "a restore of the VM cut this request off: send it again"))
	}
	return r.desk().ServeHTTP(ctx, call.HTTP)
}

// desk is made at a run's first call, and ends with the run.
func (r *run) desk() *accel.TaskSession {
	desks := &r.node.inference.desks
	desk, known := desks.LoadOrStore(r, accel.NewTaskSession(&modelUser{run: r}))
	if !known {
		context.AfterFunc(r.ctx, func() { desks.Delete(r) })
	}
	return desk.(*accel.TaskSession)
}

// modelUser implements accel.Host: it judges, audits and meters a task's calls.
type modelUser struct {
	*run
	account accel.Account
}

var errBrokenConfig = errno.New(syscall.EAGAIN, "the node's hutch.yaml has an error, so nothing is allowed (see hutch status)")

func (u *modelUser) MaxCall() int64 { return int64(u.node.Settings().Limits.InferCall) }

func (u *modelUser) Granted() []string {
	cfg, err := u.node.Config.Current()
	if err != nil {
		return nil
	}
	task := u.Task()
	return slices.DeleteFunc(u.node.inference.models.Names(cfg.Models), func(name string) bool { return task.CheckNamed(cfg, grant.Rule{Infer: name}) != nil })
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
	answer, err := u.node.callModel(ctx, cfg, &u.account, audit.Record{Task: u.id}, m, call)
	u.chargeInference(answer.CPU)
	u.node.mu.Lock()
	defer u.node.mu.Unlock()
	used := &u.job.Inference
	if call.Op != accel.Describe {
		used.InferCalls++
	}
	used.InferSeconds += answer.Took.Seconds()
	used.InferCPUSeconds += answer.CPU.Seconds()
	return answer, err
}

// find returns a model that the task is granted now. Of any other it does not tell whether the node has it.
func (u *modelUser) find(ctx context.Context, op, reference string) (cfg *config.Config, m *model.Model, err error) {
	defer func() {
		if err != nil {
			u.audit(ctx, op, reference, err)
		}
	}()
	if cfg, err = u.node.Config.Current(); err != nil {
		return nil, nil, errBrokenConfig
	}
	models := u.node.inference.models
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
		Kind: audit.Infer, Task: u.id, Verdict: string(grant.Deny), Method: op, URL: text.Clip(reference, 80),
		Status: accel.HTTPStatus(why), Detail: text.Clip(why.Error(), 1024),
	}
	if refusal, ok := errors.AsType[*gate.NotGranted](why); ok && refusal.Hint != nil {
		u.Refused(*refusal.Hint)
		record.RefusedBy = audit.ByGrants
		if refusal.Hint.Policy {
			record.RefusedBy = audit.ByPolicy
		}
	}
	if u.node.DB.Admit(ctx) == nil {
		u.node.DB.Queue(record)
	}
}
