package queue

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/bits"
	"path/filepath"
	"slices"

	"github.com/hutch/hutch/agent/internal/errkind"
	"github.com/hutch/hutch/agent/internal/inference"
	"github.com/hutch/hutch/agent/internal/runner"
	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/task"
	"github.com/hutch/hutch/internal/units"
)

// Origin is what the node itself adds to a task that it submits for an operator or for a parent. Either field may be nil.
type Origin struct {
	Adjust func(*taskstore.Record)
	Along  func(*audit.Tx) error // commits with the task, or stops it
}

// Submit queues a task. A nil error means that it is on disk, with its inputs.
// A schedule is installed or replaced. The task is then its first run, or has no id if that is not to start at once.
func (q *Queue) Submit(ctx context.Context, by taskstore.Principal, s api.Submission, inputs io.Reader) (api.Task, error) {
	return q.SubmitFor(ctx, by, s, inputs, Origin{})
}

// SubmitFor is Submit for a task that comes from elsewhere.
func (q *Queue) SubmitFor(ctx context.Context, by taskstore.Principal, s api.Submission, inputs io.Reader, from Origin) (api.Task, error) {
	cfg, err := q.Config.Current()
	if err != nil {
		return api.Task{}, err
	}
	spec := &s.Spec
	if err := cmp.Or(spec.Validate(), spec.CheckNamed()); err != nil {
		return api.Task{}, errkind.Invalid(err)
	}
	spec.SetDefaults()
	spec.Memory, spec.Disk = sizeClass(spec.Memory, cfg.MemoryBudget()), sizeClass(spec.Disk, cfg.Limits.Disk)
	if _, err := q.Runner.Image(spec.Image); err != nil {
		return api.Task{}, err
	}
	r := taskstore.NewRecord(cfg, by, spec)
	r.Terminal, r.Project = s.Terminal, s.Workspace
	if s.Workspace != nil {
		r.Workspace = s.Workspace.Dir
	}
	if from.Adjust != nil {
		from.Adjust(&r)
	}
	for i := range s.Secrets {
		if err := s.Secrets[i].Normalize(); err != nil {
			return api.Task{}, errkind.Invalid(err)
		}
		r.Lent = append(r.Lent, s.Secrets[i].Name)
	}
	rules, err := spec.Rules()
	err = cmp.Or(errkind.Invalid(err), checkLasting(&r, spec), q.CheckRoom(cfg, spec), q.checkSecrets(cfg, rules, r.Lent), q.checkNames(cfg, rules))
	if err != nil {
		return api.Task{}, err
	}
	account := q.Budget.Account("")
	if err := q.Budget.Admit(ctx, account); err != nil {
		return api.Task{}, err
	}
	inputs, stored := account.Spool(inputs, space.Half)
	defer stored()
	staged, err := q.Tasks.Stage(spec, func(dir string) error {
		sum := durable.NewSummer()
		err := keepInputs(dir, io.TeeReader(inputs, sum), cfg.Limits.Inputs)
		r.InputsSum = sum.Checksum()
		return errors.Join(err, context.Cause(ctx))
	})
	if err != nil {
		return api.Task{}, err
	}
	defer staged.Discard()
	staged.Along = from.Along
	if spec.Scheduled() || spec.State > 0 {
		err = q.Sequence(cfg, by, &r, staged, s.Secrets)
	} else {
		err = q.Add(&r, staged, s.Secrets)
	}
	if err == nil {
		q.lendAgain(by, s.Secrets)
	}
	return r.Task, err
}

// Add stores a task that has been checked, and queues it.
func (q *Queue) Add(r *taskstore.Record, staged *taskstore.Staged, lent []api.Secret) error {
	h, err := q.Tasks.Add(r, staged)
	if err == nil {
		q.Enqueue(h, lent)
	}
	return err
}

// sizeClass rounds up to one of four sizes in each doubling, so that tasks of about one size share a template.
// It goes no higher than most, unless size does.
func sizeClass(size, most units.Size) units.Size {
	step := units.Size(1) << max(bits.Len64(uint64(size))-3, 0)
	return max(size, min((size+step-1)/step*step, most))
}

// checkLasting refuses what cannot go with a schedule or a state, which outlast the task.
func checkLasting(r *taskstore.Record, spec *task.Spec) error {
	switch {
	case len(r.Ancestors) > 0 && (spec.Scheduled() || spec.State > 0):
		return errkind.Invalid(errors.New("a child task can have none of every, at, on and state: they belong to its owner"))
	case spec.Scheduled() && (r.Stdin || r.TTY):
		return errkind.Invalid(errors.New("nobody is attached to a scheduled run (leave out -i and -t)"))
	case spec.Scheduled() && r.Project != nil:
		return errkind.Invalid(errors.New("a schedule has no workspace (copy its files with inputs:, and keep its own with state:)"))
	case spec.Scheduled() && len(r.Lent) > 0:
		return errkind.Invalid(fmt.Errorf("secret %s is only lent, and a schedule outlasts a restart (store it with hutch secret set)", r.Lent[0]))
	}
	return nil
}

// CheckRoom refuses a task that is past the node's limits, or for which the queue is too long.
func (q *Queue) CheckRoom(cfg *config.Config, spec *task.Spec) error {
	if err := cfg.Limits.Check(spec); err != nil {
		return errkind.Invalid(err)
	}
	if spec.State > cfg.Limits.State {
		return errkind.Invalid(fmt.Errorf("state: the task has %v, and this node allows %v (raise limits.state in hutch.yaml)", spec.State, cfg.Limits.State))
	}
	if budget := cfg.MemoryBudget(); spec.Memory > budget {
		return errkind.Invalid(fmt.Errorf("memory: %v is more than this node's %v for all VMs (limits.memory in hutch.yaml)", spec.Memory, budget))
	}
	if models := q.Models.LanguageMemory(cfg, inference.Use{Patterns: spec.Models()}); spec.Memory+models > cfg.MemoryBudget() {
		return errkind.Invalid(fmt.Errorf("the task needs %v and its language models %v, and this node has %v for all (limits.memory in hutch.yaml)",
			spec.Memory, models, cfg.MemoryBudget()))
	}
	if queued := q.Tasks.Count(func(r *taskstore.Record) bool { return !r.HasVM }); queued >= cfg.Limits.Queued {
		return errkind.Conflict("%d tasks are queued or parked already (limits.queued in hutch.yaml)", queued)
	}
	return nil
}

// checkNames refuses, before a VM starts, a grant of a model or a source that the node lacks.
func (q *Queue) checkNames(cfg *config.Config, rules []grant.Rule) error {
	for _, rule := range rules {
		var err error
		if rule.Infer != "" {
			_, err = runner.Matching(rule.Infer, "model", q.Models.Names())
		} else if rule.Source != "" {
			_, err = runner.Matching(rule.Source, "source", slices.Sorted(maps.Keys(cfg.Sources)))
		}
		if err != nil {
			return errkind.Invalid(fmt.Errorf("%s: %w", rule, err))
		}
	}
	return nil
}

func keepInputs(dir string, tar io.Reader, limit units.Size) error {
	inputs := bufio.NewReader(tar)
	if _, err := inputs.Peek(1); errors.Is(err, io.EOF) {
		return nil
	}
	file, err := durable.Create(dir)
	if err != nil {
		return err
	}
	defer file.Discard()
	size, err := io.Copy(file, io.LimitReader(inputs, int64(limit)+1))
	if err != nil {
		return fmt.Errorf("store the inputs: %w", err)
	}
	if size > int64(limit) {
		return errkind.Invalid(fmt.Errorf("the inputs are larger than %v (limits.inputs in hutch.yaml)", limit))
	}
	return file.Commit(filepath.Join(dir, taskstore.InputsFile))
}
