// Package nodeconsole puts the web console in front of a lone node.
package nodeconsole

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/agent/internal/errkind"
	"github.com/hutch/hutch/agent/internal/events"
	"github.com/hutch/hutch/agent/internal/node"
	"github.com/hutch/hutch/agent/internal/nodeevents"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/console"
	"github.com/hutch/hutch/internal/httpapi"
	"github.com/hutch/hutch/internal/metrics"
	"github.com/hutch/hutch/internal/store"
)

// Start serves a node's console until ctx ends. For roles and hold, see console.Host. fleet returns nil while the node is in none.
func Start(ctx context.Context, n node.Parts, version string, roles func(uint32, string) []string,
	hold func() func(), fleet func() *api.Link) *console.Service {
	queue := nodeevents.Queue{Config: n.Config, DB: n.DB}
	return console.Start(ctx, console.Host{
		Backend: &backend{parts: n, version: version, fleet: fleet, verifier: verifier{log: n.DB}},
		Dir:     n.Home, Config: n.Config, Roles: roles, Hold: hold,
		Events: queue.Log(), ReviewProblems: func() error { return queue.ReviewProblems(n.Health.ProblemsToSend()) },
		Audit: func(principal, detail string) error {
			return n.DB.Append(audit.Record{Kind: audit.Config, Principal: principal, Detail: detail})
		},
	})
}

// backend implements console.Backend.
type backend struct {
	parts    node.Parts
	version  string
	fleet    func() *api.Link
	verifier verifier
}

func (b *backend) Place() console.Place { return console.Place{Name: b.parts.Config.OrDefault().Name} }

func (b *backend) Changed() (proposals, tasks <-chan struct{}) {
	return b.parts.Proposals.Changed(), b.parts.Tasks.Changed()
}

func (b *backend) StatusOf(err error) int { return errkind.HTTPStatus(err) }

// Health fails while the node refuses all requests.
func (b *backend) Health() error {
	_, err := b.parts.Config.Current()
	return errors.Join(err, b.parts.DB.Err())
}

func (b *backend) Measure(ctx context.Context, page *metrics.Page) error {
	self, err := b.Node(ctx, "")
	if err != nil {
		return err
	}
	schedules, err := b.parts.Schedules.List(taskstore.Everyone)
	if err != nil {
		return err
	}
	self.Failing = console.CountFailing(schedules)
	console.MeasureNodes(page, []console.Node{self})
	page.Gauge("hutch_info", "The version, and how VMs run.").Set(1, "node", self.Name, "version", self.Version, "accel", self.Accel)
	return b.parts.DB.View(func(tx *bolt.Tx) error {
		page.Counter("hutch_audit_records_total", "Records in the audit log.").Set(float64(audit.Size(tx)), "node", self.Name)
		page.Counter("hutch_tasks_total", "Tasks that were submitted.").Set(float64(store.TaskOrder.In(tx).Sequence()), "node", self.Name)
		page.Counter("hutch_proposals_total", "Writes that were proposed.").Set(float64(store.ProposalOrder.In(tx).Sequence()), "node", self.Name)
		return nil
	})
}

func (b *backend) Nodes(ctx context.Context, _ console.Filter) (console.Page[console.Node], error) {
	self, err := b.Node(ctx, "")
	return console.Page[console.Node]{Items: []console.Node{self}}, err
}

func (b *backend) Node(ctx context.Context, _ string) (console.Node, error) {
	status, err := b.parts.Health.Status(ctx)
	var deployments []console.Deployed
	if link := b.fleet(); link != nil {
		for _, d := range link.Deployments {
			deployments = append(deployments, console.Deployed{Name: d.Name, State: d.State, Version: d.Version, Reason: d.Reason})
		}
	}
	return console.Node{
		Name: status.Node, Labels: b.parts.Config.OrDefault().Labels, State: "online", LastContact: time.Now(), Version: b.version, Accel: status.Accel,
		Tasks: status.Tasks, Proposals: status.Proposals, Problems: status.Problems, Power: b.parts.Energy.Report(), DiskFree: new(float64(status.Disk.Free)),
		Deployments: deployments,
	}, err
}

func (b *backend) Proposal(ref console.Ref) (console.SignedProposal, error) {
	e, err := b.parts.Proposals.Get(ref.ID)
	if err != nil {
		return console.SignedProposal{}, err
	}
	return console.SignedProposal{Proposal: e.Proposal}, nil
}

func (b *backend) Body(ref console.Ref, attachment string) (io.ReadCloser, error) {
	e, err := b.parts.Proposals.Get(ref.ID)
	switch {
	case err != nil:
		return nil, err
	case attachment != "":
		return b.parts.Proposals.Attachment(e, attachment)
	}
	return b.parts.Proposals.Body(e)
}

// find sees every task, as an approver does.
func (b *backend) find(id string) (api.Task, error) {
	task, _, err := b.parts.Tasks.Find(id, taskstore.Everyone)
	return task, err
}

func (b *backend) Task(ref console.Ref) (console.Task, error) {
	task, err := b.find(ref.ID)
	if err != nil {
		return console.Task{}, err
	}
	h, err := b.parts.Tasks.Get(task.ID)
	if err != nil {
		return console.Task{}, err
	}
	version := fmt.Sprint(h.Snapshot().Attempt, ".", h.Log.Cuts()) // a rewind stores the attempt before it cuts the log
	checkpoints, err := b.parts.Tasks.Checkpoints(task.ID)
	return console.Task{Task: b.parts.Tasks.WithResult(task), Checkpoints: checkpoints, Version: version}, err
}

func (b *backend) Log(ctx context.Context, ref console.Ref, follow bool, emit func(api.Event) error) error {
	task, err := b.find(ref.ID)
	if err != nil {
		return err
	}
	return b.parts.Events.Follow(ctx, task.ID, events.Watch{Log: true, Follow: follow}, emit)
}

func (b *backend) Outputs(ref console.Ref) (io.ReadCloser, error) {
	task, err := b.find(ref.ID)
	if err != nil {
		return nil, err
	}
	return b.parts.Tasks.OpenOutputs(task.ID)
}

func (b *backend) Act(ctx context.Context, by console.Person, action console.Action) (any, error) {
	if action.Kind == "decide" {
		return b.decide(ctx, by, action.Decision)
	}
	task, err := b.find(action.Task)
	if err != nil {
		return nil, err
	}
	principal := taskstore.Principal{UID: by.UID, Name: by.Person, Admin: by.IsAdmin()}
	switch {
	case !by.MaySteer(task):
		return nil, httpapi.Errorf(http.StatusForbidden, "task %s is %s's", task.ID, task.Owner)
	case action.Kind == "rewind":
		return b.parts.Queue.Rewind(principal, task.ID, api.Restore{Checkpoint: action.Checkpoint, Skip: action.Skip}, nil)
	case action.Kind == "cancel":
		return b.parts.Queue.Cancel(principal, task.ID)
	}
	return nil, httpapi.Errorf(http.StatusBadRequest, "there is no action %q", action.Kind)
}

// decide waits a little for what comes of an approval. The page hears of the rest.
func (b *backend) decide(ctx context.Context, by console.Person, decision api.Decision) (any, error) {
	decided, err := b.count(by, decision)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	later, _ := b.parts.Proposals.Await(ctx, decided.ID, func(e *approval.Entry) bool { return e.State != api.Approved || e.Opaque })
	return cmp.Or(later, decided).Proposal, nil
}

// count takes a decision, with or without a time.
func (b *backend) count(by console.Person, d api.Decision) (*approval.Entry, error) {
	if d.For == 0 {
		return b.parts.Proposals.Decide(d, by.Person)
	}
	if err := api.CheckStandingTime(d.For); err != nil {
		return nil, errkind.Invalid(err)
	}
	approver := approval.Approver{Name: by.Person, UID: by.UID, Admin: by.IsAdmin()}
	return b.parts.Proposals.Standing.Decide(d, approver, approval.Term{Length: time.Duration(d.For)}, func(*audit.Tx) error { return nil })
}
