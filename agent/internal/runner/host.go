package runner

import (
	"context"
	"net/http"
	"reflect"
	"slices"
	"syscall"
	"time"

	"github.com/hutch/hutch/accel"
	"github.com/hutch/hutch/agent/internal/gate"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/errno"
	"github.com/hutch/hutch/vm/channel"
)

// Task implements gate.Host.
func (r *Run) Task() *gate.Task {
	var stored taskstore.Record
	r.task.Adjust(func(current *taskstore.Record) { stored = *current }) // cheaper than Snapshot, and this is called for each request
	now := time.Now()
	holding := slices.DeleteFunc(slices.Clone(stored.Added), func(a taskstore.AddedGrant) bool { return !a.Holds(now) })
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(holding)+len(r.added) > 0 && !reflect.DeepEqual(holding, r.added) {
		// The grants compiled at the start, and the added ones were checked.
		if granted, err := stored.GateTask(r.spec, holding); err == nil {
			granted.Space = r.quota.Disk
			r.granted, r.added = granted, holding
		}
	}
	return r.granted
}

// Refused implements gate.Host.
func (r *Run) Refused(hint api.Refusal) {
	const maxHints, maxLine = 50, 1024
	line := hint.Grant.YAML()
	same := func(old api.Refusal) bool { return old.Policy == hint.Policy && old.Grant.YAML() == line }
	r.task.Adjust(func(stored *taskstore.Record) {
		if len(stored.Refusals) < maxHints && len(line) <= maxLine && !slices.ContainsFunc(stored.Refusals, same) {
			stored.Refusals = append(stored.Refusals, hint)
		}
	})
}

// Service implements gate.Services.
func (r *Run) Service(host string) gate.Service {
	switch host {
	case channel.InferHost:
		return r.serveInference
	case channel.SelfHost:
		return r.self
	}
	return nil
}

// Stream implements gate.Services.
func (r *Run) Stream(kind channel.Kind) func(*channel.Stream) error {
	if kind == channel.KindVaccel {
		return r.serveVaccel
	}
	return nil
}

func (r *Run) serveVaccel(stream *channel.Stream) error {
	if err := stream.Receive(&struct{}{}); err != nil {
		return err
	}
	return r.models().ServeVaccel(stream.Context(), stream)
}

func (r *Run) serveInference(ctx context.Context, call gate.ServiceCall) *http.Response {
	if call.BodyLost {
		return accel.ErrorReply(call.HTTP, errno.New(syscall.EAGAIN, "a restore of the VM cut this request off: send it again"))
	}
	return r.models().ServeHTTP(ctx, call.HTTP)
}

// Charge implements inference.Caller.
func (r *Run) Charge(pid int, used time.Duration) { r.account.ChargeInference(pid, used) }

// Count implements inference.Caller.
func (r *Run) Count(op accel.Op, answer accel.Answer) {
	r.task.Adjust(func(stored *taskstore.Record) {
		if op != accel.Describe {
			stored.InferCalls++
		}
		stored.InferInputTokens += answer.Tokens.Input
		stored.InferOutputTokens += answer.Tokens.Output
		stored.InferSeconds += answer.Took.Seconds()
		stored.InferCPUSeconds += answer.CPU.Seconds()
	})
}
