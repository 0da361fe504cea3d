package console

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/agent/internal/node"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/metrics"
	"github.com/hutch/hutch/internal/store"
)

// local is the Backend of a node's own console.
type local struct {
	node     *node.Node
	version  string
	verifier verifier
}

// OfNode returns a node's Backend.
func OfNode(n *node.Node, version string) Backend {
	return &local{node: n, version: version, verifier: verifier{log: n.DB}}
}

func (l *local) settings() *config.Config {
	if cfg, err := l.node.Config.Current(); err == nil {
		return cfg
	}
	return config.Default()
}

func (l *local) Place() Place { return Place{Name: l.settings().Name} }

func (l *local) Changed() (proposals, tasks <-chan struct{}) {
	return l.node.Proposals.Changed(), l.node.Changed()
}

// Health fails while the node refuses all requests.
func (l *local) Health() error {
	_, err := l.node.Config.Current()
	return errors.Join(err, l.node.DB.Err())
}

func (l *local) Measure(ctx context.Context, page *metrics.Page) error {
	self, err := l.Node(ctx, "")
	if err != nil {
		return err
	}
	measureNodes(page, []Node{self})
	page.Gauge("hutch_info", "The version, and how VMs run.").Set(1, "node", self.Name, "version", self.Version, "accel", self.Accel)
	return l.node.DB.View(func(tx *bolt.Tx) error {
		page.Counter("hutch_audit_records_total", "Records in the audit log.").Set(float64(audit.Size(tx)), "node", self.Name)
		page.Counter("hutch_tasks_total", "Tasks that were submitted.").Set(float64(store.TaskOrder.In(tx).Sequence()), "node", self.Name)
		page.Counter("hutch_proposals_total", "Writes that were proposed.").Set(float64(store.ProposalOrder.In(tx).Sequence()), "node", self.Name)
		return nil
	})
}

func (l *local) Nodes(ctx context.Context, _ Filter) (Page[Node], error) {
	self, err := l.Node(ctx, "")
	return Page[Node]{Items: []Node{self}}, err
}

func (l *local) Node(ctx context.Context, _ string) (Node, error) {
	status, err := l.node.Status(ctx)
	return Node{
		Name: status.Node, Labels: l.settings().Labels, State: "online", LastContact: time.Now(), Version: l.version, Accel: status.Accel,
		Tasks: status.Tasks, Proposals: status.Proposals, Problems: status.Problems, Power: l.node.Power(),
	}, err
}

func (l *local) Proposal(ref Ref) (Vouched, error) {
	e, err := l.node.Proposals.Get(ref.ID)
	if err != nil {
		return Vouched{}, err
	}
	return Vouched{Proposal: e.Proposal}, nil
}

func (l *local) Body(ref Ref, attachment string) (io.ReadCloser, error) {
	e, err := l.node.Proposals.Get(ref.ID)
	switch {
	case err != nil:
		return nil, err
	case attachment != "":
		return l.node.Proposals.Attachment(e, attachment)
	}
	return l.node.Proposals.Body(e)
}

// find sees every task, as an approver does.
func (l *local) find(id string) (api.Task, error) {
	task, _, err := l.node.Find(id, func(uint32) bool { return true })
	return task, err
}

func (l *local) Task(ref Ref) (Task, error) {
	task, err := l.find(ref.ID)
	if err != nil {
		return Task{}, err
	}
	checkpoints, err := l.node.Checkpoints(task.ID)
	return Task{Task: task, Checkpoints: checkpoints}, err
}

func (l *local) Log(ctx context.Context, ref Ref, follow bool, emit func(api.Event) error) error {
	task, err := l.find(ref.ID)
	if err != nil {
		return err
	}
	return l.node.Events(ctx, task.ID, node.Watch{Log: true, Follow: follow}, emit)
}

func (l *local) Outputs(ref Ref) (io.ReadCloser, error) {
	task, err := l.find(ref.ID)
	if err != nil {
		return nil, err
	}
	return l.node.OpenOutputs(task.ID)
}

func (l *local) Act(ctx context.Context, by Person, action Action) (any, error) {
	if action.Kind == "decide" {
		return l.decide(ctx, by, action.Decision)
	}
	task, err := l.find(action.Task)
	if err != nil {
		return nil, err
	}
	principal := node.Principal{UID: by.UID, Name: by.Person, Admin: by.has(roleAdmin)}
	switch {
	case !by.steers(task):
		return nil, refusal(errForbidden, "task %s is %s's", task.ID, task.Owner)
	case action.Kind == "rewind":
		return l.node.Rewind(principal, task.ID, api.Restore{Checkpoint: action.Checkpoint, Skip: action.Skip}, nil)
	case action.Kind == "cancel":
		return l.node.Cancel(principal, task.ID)
	}
	return nil, refusal(node.ErrInvalid, "there is no action %q", action.Kind)
}

// decide waits a little for what comes of an approval. The page hears of the rest.
func (l *local) decide(ctx context.Context, by Person, decision api.Decision) (any, error) {
	decided, err := l.node.Proposals.Decide(decision, by.Person)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	later, _ := l.node.Proposals.Await(ctx, decided.ID, func(e *approval.Entry) bool { return e.State != api.Approved || e.Opaque })
	return cmp.Or(later, decided).Proposal, nil
}
