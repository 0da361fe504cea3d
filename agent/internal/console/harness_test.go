package console

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"io"
	"net/http"
	"net/http/cookiejar"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/agent/internal/node"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/vm"
)

// rig is the console of a node that runs no task and sends no write.
type rig struct {
	*Service
	t     *testing.T
	node  *node.Node
	stop  func()
	roles sync.Map // person: []string
	holds atomic.Int64
}

type noVMs struct{ vm.Driver }

func (noVMs) Probe(context.Context, vm.Accel) (vm.Accel, string, error) { return vm.Emulated, "", nil }

func newRig(t *testing.T, settings string) *rig {
	r, dir := &rig{t: t}, home.Dir(t.TempDir())
	must(t, os.WriteFile(dir.Config(), []byte("name: pi\nconsole: {"+settings+"}"), 0o600))
	var err error
	r.node, err = node.Open(dir, config.NewFile(dir.Config()), noVMs{}, "")
	must(t, err)
	r.roles.Store("ann", []string{roleRun, roleApprove, roleAdmin})
	r.start()
	t.Cleanup(func() {
		r.stop()
		if r.holds.Load() != 0 {
			t.Error("the console still holds the node")
		}
		must(t, r.node.Close())
	})
	return r
}

func (r *rig) start() {
	ctx, cancel := context.WithCancel(context.Background())
	r.Service = Start(ctx, Host{
		Backend: OfNode(r.node, "test"), Dir: string(r.node.Home()), SettingsFile: r.node.Home().Config(),
		Settings: func() (config.Console, error) {
			cfg, err := r.node.Config.Current()
			if err != nil {
				return config.Console{}, err
			}
			return cfg.Console, nil
		},
		Roles: func(_ uint32, person string) []string {
			stored, _ := r.roles.Load(person)
			roles, _ := stored.([]string)
			return roles
		},
		Audit: func(principal, detail string) error {
			return r.node.DB.Append(audit.Record{Kind: audit.Config, Principal: principal, Detail: detail})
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
	must(r.t, durable.WriteFile(r.node.Home().Config(), []byte("name: pi\nconsole: {"+settings+"}")))
}

// later puts the pairings' clock ahead.
func (r *rig) later(by time.Duration) {
	r.pairings.mu.Lock()
	defer r.pairings.mu.Unlock()
	r.pairings.now = func() time.Time { return time.Now().Add(by) }
}

// propose is a write of the task t1.
func (r *rig) propose(url, body string, life time.Duration) api.Proposal {
	file, err := r.node.Proposals.Spool()
	must(r.t, err)
	defer file.Discard()
	_, err = file.WriteString(body)
	must(r.t, err)
	sum := sha256.Sum256([]byte(body))
	e := &approval.Entry{Proposal: api.Proposal{
		Task: "t1", Node: "pi", Method: "POST", URL: url, BodySize: int64(len(body)), Approvers: 1, Digest: api.WriteDigest("POST", url, nil, "", sum[:]),
	}}
	e.SetPreview(strings.ToUpper(body[:min(len(body), 100)]), "")
	e, err = r.node.Proposals.Add(e, file, life, 1000)
	must(r.t, err)
	return e.Proposal
}

// visitor is a browser without its pages.
type visitor struct {
	t           *testing.T
	client      *http.Client
	base, proof string
	token       string
}

// invite returns a visitor who has a link, and reaches the listener itself whatever the link says.
func (r *rig) invite(person string) *visitor {
	link, err := r.Link(1000, person)
	must(r.t, err)
	jar, _ := cookiejar.New(nil)
	_, token, _ := strings.Cut(link.URL, "token=")
	client := &http.Client{Jar: jar, Transport: &http.Transport{DisableKeepAlives: true}}
	return &visitor{t: r.t, client: client, base: "http://" + r.site.Load().address.String() + "/", token: token}
}

func (r *rig) pair(person string) *visitor {
	v := r.invite(person)
	v.proof = decode[struct{ Proof string }](v, "api/pair", map[string]string{"token": v.token}).Proof
	return v
}

type answer struct {
	status int
	header http.Header
	body   string
}

// ask posts a body, or gets without one. Headers are names and values in turn.
func (v *visitor) ask(path string, body any, headers ...string) answer {
	v.t.Helper()
	method, encoded := http.MethodGet, []byte(nil)
	if body != nil {
		method = http.MethodPost
		encoded, _ = json.Marshal(body)
	}
	request, err := http.NewRequest(method, v.base+path, bytes.NewReader(encoded))
	must(v.t, err)
	headers = append([]string{"Content-Type", "application/json", "Hutch-Proof", v.proof}, headers...)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	reply, err := v.client.Do(request)
	must(v.t, err)
	defer reply.Body.Close()
	content, err := io.ReadAll(reply.Body)
	must(v.t, err)
	return answer{reply.StatusCode, reply.Header, string(content)}
}

func (a answer) is(t *testing.T, status int, parts ...string) answer {
	t.Helper()
	if a.status != status {
		t.Fatalf("got %d, want %d: %s", a.status, status, a.body)
	}
	for _, part := range parts {
		if !strings.Contains(a.body, part) {
			t.Errorf("no %q in: %s", part, a.body)
		}
	}
	return a
}

func decode[T any](v *visitor, path string, body any) (value T) {
	v.t.Helper()
	must(v.t, json.Unmarshal([]byte(v.ask(path, body).is(v.t, http.StatusOK).body), &value))
	return value
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
