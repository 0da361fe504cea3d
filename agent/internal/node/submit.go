package node

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"runtime"
	"time"

	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/task"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/vm/image"
)

// Principal is who makes a call.
type Principal struct {
	UID   uint32
	Name  string
	Admin bool
}

// origin is what the node itself adds to a task that it submits for another.
type origin struct {
	adjust func(*record)
	along  func(*audit.Tx) error // commits with the task, or stops it
}

// Submit queues a task. A nil error means that it is on disk, with its inputs.
// With every:, it installs or replaces a schedule, and the task is its first run.
func (n *Node) Submit(ctx context.Context, by Principal, s api.Submission, inputs io.Reader) (api.Task, error) {
	return n.submit(ctx, by, s, inputs, origin{})
}

// Dispatch is Submit for a task whose id was chosen elsewhere. along commits with it.
func (n *Node) Dispatch(ctx context.Context, by Principal, id string, s api.Submission, inputs io.Reader, along func(*audit.Tx) error) (api.Task, error) {
	return n.submit(ctx, by, s, inputs, origin{func(r *record) { r.ID = id }, along})
}

func (n *Node) submit(ctx context.Context, by Principal, s api.Submission, inputs io.Reader, from origin) (api.Task, error) {
	cfg, err := n.Config.Current()
	if err != nil {
		return api.Task{}, err
	}
	spec := &s.Spec
	if err := cmp.Or(spec.Validate(), spec.CheckNamed()); err != nil {
		return api.Task{}, Invalid(err)
	}
	spec.SetDefaults()
	spec.Memory, spec.Disk = sizeClass(spec.Memory, memoryBudget(cfg)), sizeClass(spec.Disk, cfg.Limits.Disk)
	if _, err := n.image(spec.Image); err != nil {
		return api.Task{}, err
	}
	r := newRecord(cfg, by, spec)
	r.Terminal = s.Terminal
	if from.adjust != nil {
		from.adjust(&r)
	}
	for i := range s.Secrets {
		if err := s.Secrets[i].Normalize(); err != nil {
			return api.Task{}, Invalid(err)
		}
		r.Lent = append(r.Lent, s.Secrets[i].Name)
	}
	rules, err := spec.Rules()
	if err := cmp.Or(Invalid(err), checkLasting(&r, spec), n.checkRoom(cfg, spec), n.checkSecrets(cfg, rules, r.Lent), n.checkNames(cfg, rules)); err != nil {
		return api.Task{}, err
	}
	account := n.diskAccount("")
	if err := n.admitWork(ctx, account); err != nil {
		return api.Task{}, err
	}
	inputs, stored := account.Spool(inputs, space.Half)
	defer stored()
	a, err := n.prepare(spec, func(dir string) error {
		sum := durable.NewSummer()
		err := keepInputs(dir, io.TeeReader(inputs, sum), cfg.Limits.Inputs)
		r.InputsSum = sum.Checksum()
		return errors.Join(err, context.Cause(ctx))
	})
	if err != nil {
		return api.Task{}, err
	}
	defer a.discard()
	a.along, a.lent = from.along, s.Secrets
	switch {
	case spec.Every > 0:
		err = n.install(cfg, by, &r, a)
	case spec.State > 0:
		err = n.enterInTurn(&r, a)
	default:
		err = n.enter(&r, a)
	}
	if err == nil {
		n.lendAgain(by, s.Secrets)
	}
	return r.Task, err
}

// admitWork makes room for a new task, or says why there is none.
func (n *Node) admitWork(ctx context.Context, account *space.Account) error {
	const leastRoom = 1 << 20
	if err := account.Check(leastRoom, space.All); err != nil {
		return err
	}
	return n.DB.Admit(ctx)
}

// checkLasting refuses what cannot go with a schedule or a state, which outlast the task.
func checkLasting(r *record, spec *task.Spec) error {
	switch {
	case len(r.forebears()) > 0 && (spec.Every > 0 || spec.State > 0):
		return Invalid(errors.New("a child task can have neither every nor state: they belong to its owner"))
	case spec.Every > 0 && (r.Stdin || r.TTY):
		return Invalid(errors.New("every: nobody is attached to a scheduled run (leave out -i and -t)"))
	case spec.Every > 0 && len(r.Lent) > 0:
		return Invalid(fmt.Errorf("every: secret %s is only lent, and would not outlast a restart (store it with hutch secret set)", r.Lent[0]))
	}
	return nil
}

func (n *Node) image(name string) (image.Image, error) {
	found, err := n.Images.Get(name)
	if err == nil && found.Arch != runtime.GOARCH {
		err = Invalid(fmt.Errorf("image %s is for %s, and this node is %s", name, found.Arch, runtime.GOARCH))
	}
	return found, err
}

func newRecord(cfg *config.Config, by Principal, spec *task.Spec) record {
	r := record{OwnerUID: by.UID, Trusted: by.Admin, Task: api.Task{
		ID: store.NewID(), Name: spec.Name, Node: cfg.Name, State: api.Queued, Owner: by.Name,
		Image: spec.Image, Memory: spec.Memory, Priority: spec.Priority, Created: time.Now().UTC(),
	}}
	for _, step := range spec.Steps {
		r.Steps = append(r.Steps, api.Step{Name: step.Name, State: api.Queued})
	}
	return r
}

func (n *Node) checkRoom(cfg *config.Config, spec *task.Spec) error {
	if err := cfg.Limits.Check(spec); err != nil {
		return Invalid(err)
	}
	if spec.State > cfg.Limits.State {
		return Invalid(fmt.Errorf("state: the task has %v, and this node allows %v (raise limits.state in hutch.yaml)", spec.State, cfg.Limits.State))
	}
	if budget := memoryBudget(cfg); spec.Memory > budget {
		return Invalid(fmt.Errorf("memory: %v is more than this node's %v for all VMs (limits.memory in hutch.yaml)", spec.Memory, budget))
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	queued := 0
	for _, j := range n.live {
		if j.run == nil {
			queued++
		}
	}
	if queued >= cfg.Limits.Queued {
		return conflict("%d tasks are queued or parked already (limits.queued in hutch.yaml)", queued)
	}
	return nil
}

// enliven hands a task to the scheduler, together with its secrets, which that would else sweep away.
func (n *Node) enliven(j *job, lent []api.Secret) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, s := range lent {
		n.Secrets.Lend(j.ID, s)
	}
	n.live[j.ID] = j
	n.changed.Raise()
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
		return Invalid(fmt.Errorf("the inputs are larger than %v (limits.inputs in hutch.yaml)", limit))
	}
	return file.Commit(filepath.Join(dir, inputsFile))
}
