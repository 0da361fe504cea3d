package taskstore

import (
	"fmt"
	"slices"
	"time"

	"github.com/hutch/hutch/agent/internal/gate"
	"github.com/hutch/hutch/agent/internal/source"
	"github.com/hutch/hutch/agent/internal/state"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/task"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/vm/image"
)

// Record is a task as it is stored. Its spec, which can be large, is kept apart.
type Record struct {
	api.Task
	api.Terminal
	Ancestry
	energyUse
	succession
	diskUsage
	Usage
	Activity `json:"-"`

	Number      uint64       `json:"number"`
	OwnerUID    uint32       `json:"owner_uid"`
	Trusted     bool         `json:"trusted,omitempty"`
	ImageConfig image.Config `json:"image_config"`
	Lent        []string     `json:"lent,omitempty"`
	Added       []AddedGrant `json:"added,omitempty"`
	Models      []string     `json:"model_grants,omitempty"` // the patterns of its infer grants, for admission

	InputsSum  durable.Checksum `json:"inputs_sum,omitempty"`
	OutputsSum durable.Checksum `json:"outputs_sum,omitempty"`
	ChangesSum durable.Checksum `json:"changes_sum,omitempty"`
	Project    *api.Workspace   `json:"project,omitempty"` // set if the inputs are a workspace
	ResultAt   *ResultPlace     `json:"result_at,omitempty"`

	Attempt     int                `json:"life,omitempty"`
	Inherited   []api.EarlierWrite `json:"inherited,omitempty"`
	InspectOnly bool               `json:"onlooker,omitempty"`
	Cwd         string             `json:"cwd,omitempty"` // of the command of a task that is InspectOnly
	// Tethered is set on a task that ends with a client's connection, which no restart of the node can keep.
	Tethered bool `json:"tethered,omitempty"`
	// Restored is set where a restore may have made the node forget writes that this task would repeat.
	Restored bool `json:"restored,omitempty"`
	// Chosen is the checkpoint that a person rewound or forked to. The task goes on from it even if its step failed.
	Chosen int `json:"chosen,omitempty"`
	// ResumeAt is the checkpoint that it was parked at or rewound to, until it runs again.
	ResumeAt *int `json:"resume_at,omitempty"`
	// Remembered is what a fork's ancestors sent before checkpoint ForkedAt, so that its VM knows of it.
	Remembered []api.EarlierWrite `json:"remembered,omitempty"`
	ForkedAt   int                `json:"forked_at,omitempty"`
	// Change is the message or file that started it, so that it has that after a restart too, as does a fork.
	Change *source.Change `json:"change,omitempty"`
	// WaitingFor are the proposals of a parked task. With none, it goes on as soon as it can.
	WaitingFor []string `json:"waiting_for,omitempty"`
}

// Activity is what is going on with a task now. It is never stored.
type Activity struct {
	HasVM      bool // or is getting one
	Holds      int  // people's commands that are working on it
	Cancelling bool // none of its writes may go out
	// OldOutputs is set if its /out had to be taken from a checkpoint that lacks its later work.
	OldOutputs bool
	LeftState  *state.Left // its new /state, until the commit that ends it
	// Unsaved commits its end or its parking, where that has failed so far.
	Unsaved func() error
}

// Usage is what a task has cost the node beyond its own files.
type Usage struct {
	Records       int64 `json:"records,omitempty"`
	RecordBytes   int64 `json:"record_bytes,omitempty"`
	TemplateBytes int64 `json:"template_bytes,omitempty"` // of those that were booted for it as a child
}

// energyUse is what a record holds for the governor, beside the task's own joules.
type energyUse struct {
	EnergyCap   units.Energy `json:"energy_cap,omitempty"`
	JoulesBelow float64      `json:"joules_below,omitempty"` // of the tasks that descend from it
}

// succession keeps apart the runs of one schedule, and the tasks that carry one state.
type succession struct {
	Carries string `json:"carries,omitempty"` // the key of its state; a fork carries none
	// StepsAside lets the next run start while this one is parked, since that can supersede whatever it waits for.
	StepsAside bool `json:"steps_aside,omitempty"`
}

// AddedGrant holds between two dates, so a clock that is set back ends it too.
type AddedGrant struct {
	Grant grant.Rule `json:"grant"`
	From  time.Time  `json:"from"`
	Until time.Time  `json:"until"`
}

// Holds reports whether the grant is in force.
func (a AddedGrant) Holds(now time.Time) bool { return !now.Before(a.From) && now.Before(a.Until) }

// NewRecord describes a task that is about to be queued.
func NewRecord(cfg *config.Config, by Principal, spec *task.Spec) Record {
	r := Record{OwnerUID: by.UID, Trusted: by.Admin, Task: api.Task{
		ID: store.NewID(), Name: spec.Name, Node: cfg.Name, State: api.Queued, Owner: by.Name,
		Image: spec.Image, Memory: spec.Memory, Priority: spec.Priority, Sandbox: spec.Sandbox, Steps: []api.Step{}, Created: time.Now().UTC(),
	}}
	for _, step := range spec.Steps {
		r.Steps = append(r.Steps, api.Step{Name: step.Name, State: api.Queued})
	}
	r.Models = spec.Models()
	return r
}

// OwnerKey is the same for the tasks of one owner.
func (r *Record) OwnerKey() string { return fmt.Sprint(r.OwnerUID, "/", r.Owner) }

func (r Record) clone() Record {
	r.Steps, r.Refusals = slices.Clone(r.Steps), slices.Clone(r.Refusals)
	return r
}

// OwnJoules is the energy that the task has used, without its descendants.
func (r *Record) OwnJoules() float64 {
	if r.Joules == nil {
		return 0
	}
	return *r.Joules
}

// GateTask is the task as the gate sees it, with its own grants and those in added.
func (r *Record) GateTask(spec *task.Spec, added []AddedGrant) (*gate.Task, error) {
	rules, err := spec.Rules()
	if err != nil {
		return nil, err
	}
	rules = slices.Clone(rules)
	for _, a := range added {
		rules = append(rules, a.Grant)
	}
	ancestors, ancestorIDs, err := r.AncestorGrants()
	if err != nil {
		return nil, err
	}
	grants, err := grant.Compile(rules)
	return &gate.Task{
		ID: r.ID, Name: r.Name, Owner: r.OwnerKey(), Trusted: r.Trusted, Lent: r.Lent,
		Grants: grants, Ancestors: ancestors, AncestorIDs: ancestorIDs, Schedule: r.TopSchedule(),
		Attempt: r.Attempt, Inherited: r.Inherited, InspectOnly: r.InspectOnly, Restored: r.Restored,
	}, err
}

// GoBackTo drops what held only for later checkpoints. A fork that goes back
// behind the checkpoint that it was forked at could repeat any write of its ancestors.
func (r *Record) GoBackTo(checkpoint int) {
	if checkpoint < r.Chosen {
		r.Chosen = 0
	}
	if checkpoint < r.ForkedAt {
		r.Inherited, r.Remembered, r.ForkedAt = slices.Concat(r.Remembered, r.Inherited), nil, 0
	}
}

// ResetSteps makes the steps agree with a position.
func (r *Record) ResetSteps(at Position) {
	for i := range r.Steps {
		switch step := &r.Steps[i]; {
		case i >= at.Step:
			step.State, step.ExitCode, step.Rehearsal = api.Queued, nil, false
		case step.ExitCode != nil:
		case i == at.Step-1:
			*step = EndedStep(step.Name, at.Exit.Code)
			step.Rehearsal = at.Exit.Code != 0 && at.Rehearsal != nil
		default:
			*step = EndedStep(step.Name, 0)
		}
	}
}

// EndedStep is a step that has exited with a code.
func EndedStep(name string, code int) api.Step {
	if code != 0 {
		return api.Step{Name: name, State: api.Failed, ExitCode: &code}
	}
	return api.Step{Name: name, State: api.Succeeded, ExitCode: &code}
}
