package gate

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/agent/internal/s3"
	"github.com/hutch/hutch/agent/internal/secret"
	"github.com/hutch/hutch/agent/internal/spending"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/yamlfile"
)

// marker is the value of the secret TOKEN. No file but the secrets file may hold it.
const marker = "MARKER-7f3a/9c+e1d"

// node is a gate with all that is behind it, and a network that has only the test's own servers.
type node struct {
	*Gate
	t     *testing.T
	dir   string
	db    *bolt.DB
	cfg   atomic.Pointer[config.Config] // nil while hutch.yaml is broken
	tasks sync.Map                      // id: *Task
	hosts string                        // lines of hutch.yaml

	mu       sync.Mutex
	routes   map[string]string   // from the address that is dialled to a loopback one
	answers  map[string][]string // the resolver's, in turn; the last one stays
	resolved []string
	dialled  []string
	proxy    *url.URL
}

func newNode(t *testing.T) *node {
	t.Parallel()
	n := &node{t: t, dir: t.TempDir(), routes: map[string]string{}, answers: map[string][]string{}}
	n.db = must(store.Open(filepath.Join(n.dir, "hutch.db")))
	n.db.NoSync = true
	log := must(audit.Open(n.db, n.dir, "node"))
	n.Gate = &Gate{
		DB: log, Proposals: must(approval.Open(log, filepath.Join(n.dir, "proposals"), time.Now)),
		Secrets: must(secret.Open(filepath.Join(n.dir, "secrets.json"))),
		Config: func() (*config.Config, error) {
			if cfg := n.cfg.Load(); cfg != nil {
				return cfg, nil
			}
			return nil, errors.New("broken")
		},
		LookupTask: func(id string) (*Task, error) {
			if task, ok := n.tasks.Load(id); ok {
				return task.(*Task), nil
			}
			return nil, store.ErrNotFound
		},
	}
	n.Spending = &spending.Ledger{DB: log, Clock: n.Proposals}
	n.Parts = func(task string) s3.Parts { return s3.Parts(filepath.Join(n.dir, "parts", task)) }
	n.CountTokens = func(record audit.Record, along func(*audit.Tx) error) error {
		return log.Commit(func(tx *audit.Tx) error { tx.Record(record); return along(tx) })
	}
	n.upstreams.network = &network{resolve: n.resolve, connect: n.connect, proxy: func(*http.Request) (*url.URL, error) { return n.proxy, nil }}
	n.configure("")
	var sending sync.WaitGroup
	sending.Go(func() { n.Proposals.Run(t.Context(), n.Gate) })
	t.Cleanup(func() {
		sending.Wait()
		n.verifyLog()
		check(errors.Join(log.Close(), n.db.Close()))
		n.searchForMarker()
	})
	return n
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from %.600q", part, text)
		}
	}
}

func (n *node) resolve(_ context.Context, name string) (addresses []netip.Addr, _ error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.resolved = append(n.resolved, name)
	turns := n.answers[name]
	if len(turns) == 0 {
		return nil, errors.New("no such host")
	}
	if len(turns) > 1 {
		n.answers[name] = turns[1:]
	}
	for address := range strings.FieldsSeq(turns[0]) {
		addresses = append(addresses, netip.MustParseAddr(address))
	}
	return addresses, nil
}

func (n *node) connect(ctx context.Context, address string) (net.Conn, error) {
	n.mu.Lock()
	n.dialled = append(n.dialled, address)
	server := n.routes[address]
	n.mu.Unlock()
	if server == "" {
		return nil, errors.New("no route to host")
	}
	return new(net.Dialer).DialContext(ctx, "tcp", server)
}

func (n *node) route(address, server string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.routes[address] = server
}

// traffic is the names that were resolved and the addresses that were dialled.
func (n *node) traffic() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return strings.Join(slices.Concat(n.resolved, n.dialled), " ")
}

// list adds a host whose address leads to a loopback server.
func (n *node) list(name, server, options string) {
	n.route(server, server)
	n.hosts += fmt.Sprintf("  %s: {address: %q, %s}\n", name, server, options)
	n.configure("")
}

// configure replaces all of hutch.yaml but its hosts.
func (n *node) configure(yaml string) {
	if n.hosts != "" {
		yaml = "hosts:\n" + n.hosts + yaml
	}
	n.cfg.Store(must(config.Load(n.file("hutch.yaml", "name: node\n"+yaml))))
}

func (n *node) file(name, content string) (path string) {
	path = filepath.Join(n.dir, name)
	check(os.WriteFile(path, []byte(content), 0o600))
	return path
}

// lines makes a YAML list of grants, whose further keys follow " + ".
func lines(grants ...string) (yaml string) {
	for _, line := range grants {
		yaml += "- " + strings.ReplaceAll(line, " + ", "\n  ") + "\n"
	}
	return yaml
}

func policy(grants ...string) string { return "policy:\n" + lines(grants...) }

func (n *node) task(grants ...string) *Task {
	var rules []grant.Rule
	if len(grants) > 0 {
		check(yamlfile.Decode("grants", []byte(lines(grants...)), &rules))
	}
	return &Task{ID: store.NewID(), Name: "job", Grants: must(grant.Compile(rules)), Trusted: true}
}

// bind stores the marker as TOKEN.
func (n *node) bind(hosts ...api.Binding) {
	token := api.Secret{Name: "TOKEN", Value: marker, Hosts: hosts}
	check(token.Normalize())
	check(n.Secrets.Set(token))
}

// asking waits for a proposal that wants a vote.
func (n *node) asking() *approval.Entry {
	n.t.Helper()
	for {
		changed := n.Proposals.Changed()
		for _, e := range must(n.Proposals.Unsettled()) {
			if e.State.Asks() {
				return must(n.Proposals.Get(e.ID))
			}
		}
		receive(n.t, changed)
	}
}

func (n *node) decide(e *approval.Entry, verdict api.Verdict) {
	must(n.Proposals.Decide(e.Decide(verdict, "as discussed"), "ada"))
}

func (n *node) until(id string, done func(*approval.Entry) bool) *approval.Entry {
	ctx, cancel := context.WithTimeout(n.t.Context(), hangTimeout)
	defer cancel()
	return must(n.Proposals.Await(ctx, id, done))
}

func (n *node) proposals() int { return len(must(n.Proposals.Latest(1000))) }

// hangTimeout only turns a hang into a failure.
const hangTimeout = time.Minute

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(hangTimeout):
		t.Fatal("nothing came")
	}
	return value
}

func (n *node) export() *bytes.Buffer {
	seal := must(n.DB.Seal())
	export := bytes.NewBuffer(append(must(json.Marshal(seal)), '\n'))
	check(n.DB.Each(0, seal.Size, func(record []byte) error {
		_, err := fmt.Fprintf(export, "%s\n", record)
		return err
	}))
	return export
}

// records returns those of a kind. Unless the log is strict, a read that was slow is given as one record, as a quick one is.
func (n *node) records(kind audit.Kind) []audit.Record {
	var all []audit.Record
	cfg := n.cfg.Load()
	check(audit.Read(n.export(), func(audit.Seal) error { return nil }, func(r audit.Record, _ []byte) error {
		at := slices.IndexFunc(all, func(request audit.Record) bool { return request.Seq == r.Request && request.Status == 0 })
		if at < 0 || cfg != nil && cfg.Audit.Strict {
			all = append(all, r)
			return nil
		}
		r.Seq, r.Kind, r.Request = all[at].Seq, all[at].Kind, 0
		all[at] = r
		return nil
	}))
	return slices.DeleteFunc(all, func(r audit.Record) bool { return r.Kind != kind })
}

func (n *node) verifyLog() {
	if _, err := audit.Verify(n.export(), ""); err != nil {
		n.t.Errorf("the audit log: %v", err)
	}
}

func (n *node) searchForMarker() {
	check(filepath.WalkDir(n.dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.HasPrefix(entry.Name(), "secrets.json") && bytes.Contains(must(os.ReadFile(path)), []byte(marker[:11])) {
			n.t.Errorf("the secret is in %s", path)
		}
		return err
	}))
}

// lineFrom reads one line, which must come without more being written.
func lineFrom(r *bufio.Reader) string {
	line, err := r.ReadString('\n')
	if err != nil && !errors.Is(err, io.EOF) {
		return "error: " + err.Error()
	}
	return line
}
