package console

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/console/consoletest"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/internal/metrics"
	"github.com/hutch/hutch/internal/notify"
	"github.com/hutch/hutch/internal/store"
)

// rig is a console over a backend in memory.
type rig struct {
	*Service
	t       *testing.T
	dir     home.Dir
	backend *memory
	stop    func()
	roles   sync.Map // person: []string
	holds   atomic.Int64
}

func newRig(t *testing.T, settings string) *rig {
	r := &rig{t: t, dir: home.Dir(t.TempDir()), backend: &memory{}}
	r.configure(settings)
	r.roles.Store("ann", []string{roleRun, roleApprove, roleAdmin})
	r.start()
	t.Cleanup(func() {
		r.stop()
		if r.holds.Load() != 0 {
			t.Error("the console still holds the node")
		}
	})
	return r
}

func (r *rig) start() {
	ctx, cancel := context.WithCancel(context.Background())
	r.Service = Start(ctx, Host{
		Backend: r.backend, Dir: r.dir, Config: config.NewFile(r.dir.Config()), Audit: r.backend.record,
		Roles: func(_ uint32, person string) []string {
			stored, _ := r.roles.Load(person)
			roles, _ := stored.([]string)
			return roles
		},
		Hold: func() func() {
			r.holds.Add(1)
			return sync.OnceFunc(func() { r.holds.Add(-1) })
		},
	})
	r.stop = func() {
		cancel()
		r.Wait()
	}
}

func (r *rig) configure(settings string) {
	must(r.t, durable.WriteFile(r.dir.Config(), []byte("name: pi\nconsole: {"+settings+"}")))
}

// later puts the pairings' clock ahead.
func (r *rig) later(by time.Duration) {
	r.pairings.mu.Lock()
	defer r.pairings.mu.Unlock()
	r.pairings.now = func() time.Time { return time.Now().Add(by) }
}

// invite returns a visitor who has a link, and reaches the listener itself whatever the link says.
func (r *rig) invite(person string) *consoletest.Visitor {
	link, err := r.Link(1000, person)
	must(r.t, err)
	v := consoletest.Visit(r.t, link.URL)
	v.Base = "http://" + r.site.Load().address.String() + "/"
	return v
}

func (r *rig) pair(person string) *consoletest.Visitor { return r.invite(person).Pair() }

// memory is a Backend with proposals and an audit log. Its other methods are missing, so a test that reaches one fails.
type memory struct {
	Backend
	changed notify.Signal

	mu        sync.Mutex
	proposals []api.Proposal // the id of each is its index
	records   []Record
}

func (m *memory) Place() Place                                 { return Place{Name: "pi"} }
func (m *memory) Changed() (proposals, tasks <-chan struct{})  { return m.changed.Next(), nil }
func (m *memory) Health() error                                { return nil }
func (m *memory) Measure(context.Context, *metrics.Page) error { return nil }
func (m *memory) Task(Ref) (Task, error)                       { return Task{}, store.ErrNotFound }

func (m *memory) propose(url string) api.Proposal {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := api.Proposal{ID: strconv.Itoa(len(m.proposals)), URL: url, State: api.Pending}
	m.proposals = append(m.proposals, p)
	m.changed.Raise()
	return p
}

func (m *memory) Proposals(Filter) (Page[api.Proposal], error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return Page[api.Proposal]{Items: slices.Clone(m.proposals)}, nil
}

func (m *memory) Proposal(ref Ref) (SignedProposal, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	at, err := strconv.Atoi(ref.ID)
	return SignedProposal{Proposal: m.proposals[at]}, err
}

// Act approves, whatever the verdict.
func (m *memory) Act(_ context.Context, _ Person, action Action) (any, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	at, err := strconv.Atoi(action.Decision.Proposal)
	m.proposals[at].State = api.Approved
	return m.proposals[at], err
}

func (m *memory) record(principal, detail string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.records = append(m.records, Record{Record: audit.Record{Kind: audit.Config, Principal: principal, Detail: detail}})
	return nil
}

func (m *memory) Audit(string, audit.Query) (Page[Record], error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return Page[Record]{Items: slices.Clone(m.records)}, nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
