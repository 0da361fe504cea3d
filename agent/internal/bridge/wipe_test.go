package bridge_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hutch/hutch/agent/internal/bridge"
	"github.com/hutch/hutch/agent/internal/node/nodetest"
	"github.com/hutch/hutch/agent/internal/state"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/notify"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/task"
)

const marker = "m4rk3r"

// filesWith names the files under the node's folder that hold the marker.
func filesWith(n nodetest.Node) (names []string) {
	folder := os.DirFS(string(n.Home))
	n.Must(fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := fs.ReadFile(folder, name)
		if bytes.Contains(content, []byte(marker)) {
			names = append(names, name)
		}
		return err
	}))
	return names
}

func submit(n nodetest.Node, inputs, file string) string {
	value := strings.Repeat(marker, 20_000) // on more pages than later commits happen to reuse
	spec, err := task.Parse("task.yaml", []byte("env: {VARIABLE: "+value+"}\n"+file))
	n.Must(err)
	submitted, err := n.Queue.Submit(n.T.Context(), nodetest.Ann, api.Submission{Spec: *spec}, strings.NewReader(inputs))
	n.Must(err)
	return submitted.ID
}

func awaitState(n nodetest.Node, id string, want api.State) {
	for {
		changed := n.Tasks.Changed()
		h, err := n.Tasks.Get(id)
		n.Must(err)
		if r := h.Snapshot(); r.State == want {
			return
		} else if r.State.Ended() {
			n.T.Fatalf("task %s is %s: %s", id, r.State, r.Reason)
		}
		n.Must(notify.Wait(n.T.Context(), changed))
	}
}

func TestAWipeLeavesNothingReadableButTheAuditLog(t *testing.T) {
	var writes atomic.Int64
	shop := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { writes.Add(1) }))
	defer shop.Close()
	n := nodetest.New(t, fmt.Sprintf("approvals: {hold: 1ms}\nhosts: {shop.test: {address: %q}}\n", shop.Listener.Addr())+
		"policy: [{write: 'http://shop.test/**'}]\nsecrets: {RENEWED: {file: token.txt, hosts: [a.test]}}\n"+
		"console: {webhooks: [{url: 'http://127.0.0.1:1', format: json, kinds: [task]}]}\n") // no console runs, so the events wait
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { n.Run(ctx) })
	stop := func() {
		cancel()
		running.Wait()
	}
	defer stop()

	n.Must(n.Secrets.Set(api.Secret{Name: "TOKEN", Value: marker, Hosts: []api.Binding{{Host: "a.test"}}}))
	for _, name := range []string{"token.txt", "trial.json", "states/left", "incoming/data", "damaged-1/hutch.db", "before-restore-1/secrets.json"} {
		n.Must(errors.Join(os.MkdirAll(filepath.Dir(n.Home.Path(name)), 0o700), os.WriteFile(n.Home.Path(name), []byte(marker), 0o600)))
	}
	n.Must(os.WriteFile(n.Home.Path("fleet.json"), nil, 0o600)) // with this and no link, the hub lacks every task
	states, left := state.Store{DB: n.DB, Dir: state.Dir(n.Home.Path("states"))}, &state.Left{Version: state.Version{File: "left"}, Key: "ann/hourly"}
	n.Must(n.DB.Commit(func(tx *audit.Tx) error { return states.Carry(tx, left, true) }))
	const leave = "echo " + marker + "; echo " + marker + " >>/out/file; echo \"" + marker + "\" >/out/result.json"
	awaitState(n, submit(n, "", "name: hourly\nevery: 1h\nsteps: [{run: '"+leave+"'}]"), api.Succeeded)
	write := "curl -d " + marker + " http://shop.test/orders"
	awaitState(n, submit(n, "", "grants: [{write: 'http://shop.test/**'}]\nsteps: [{run: '"+leave+"'}, {run: '"+write+"'}]"), api.Parked)
	awaitState(n, submit(n, "", "steps: [{run: '"+leave+"; sleep 3600'}]"), api.Running)
	awaitState(n, submit(n, marker, "name: unpack\nevery: 1h\nsteps: [{run: 'echo'}]"), api.Failed) // its inputs are no tar
	if before := filesWith(n); len(before) < 12 || !slices.Contains(before, "hutch.db") || !slices.Contains(before, "secrets.json.spare") {
		t.Fatalf("before the wipe, only these have the marker: %q", before)
	}

	for range 2 {
		n.Must(bridge.Wipe(t.Context(), n.Parts, "fleet:admin"))
		if left := filesWith(n); left != nil {
			t.Errorf("these still have the marker: %q", left)
		}
	}
	stop()
	n.Must(n.Close())
	n.Must(store.Check(n.Home.Path("hutch.db")))
	n = nodetest.Open(t, n.Home)
	proposals, err := n.Proposals.Latest(10)
	n.Must(err)
	if live := n.Tasks.Count(taskstore.All); live+n.Schedules.Count()+len(proposals) > 0 || writes.Load() > 0 {
		t.Errorf("%d tasks, %d schedules and %d proposals are left, and %d writes were sent", live, n.Schedules.Count(), len(proposals), writes.Load())
	}
	if n.Records(`"wiped"`) != 2 || n.Records("installed") != 2 || n.Records("the node was wiped by fleet:admin") != 1 || n.Records("repaired") > 0 {
		t.Error("the audit log does not tell of the wipe, and of what came before")
	}
	n.Add("later", 1)
}

func TestAWipeErasesApprovedAndUnknownWrites(t *testing.T) {
	n := nodetest.New(t, "")
	n.Add("writer", 0)
	n.Propose("writer", "lost")
	_, err := n.Proposals.MarkAllUnknown("in a backup")
	n.Must(err)
	approved, err := n.Proposals.Decide(n.Propose("writer", "order").Decide(api.Approve, ""), "ann")
	n.Must(err)
	n.Must(bridge.Wipe(t.Context(), n.Parts, "fleet:admin"))
	open, err := n.Proposals.ListOpen()
	if _, gone := n.Tasks.Get("writer"); err != nil || len(open) > 0 || gone == nil || n.Proposals.Claim(approved) == nil {
		t.Errorf("the task is left (%v), or the writes %+v (%v)", gone, open, err)
	}
}
