package e2e

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/hutch/hutch/internal/testpeer"
)

// releaseFixture holds the homes that a build of commit 02d1a85 wrote: admin (with the hub), ada (an operator) and node.
// Its folder seen has what that build printed about them. The script beside it shows how it was made. It must open
// in every later version, so it is never made anew.
const releaseFixture = "testdata/fleet-02d1a85.tar.gz"

// unpackRelease puts the files of one of the fixture's folders in dir, and returns dir.
func unpackRelease(t *testing.T, folder, dir string) string {
	t.Helper()
	if r := capture(exec.Command("tar", "-xzmf", releaseFixture, "--strip-components=1", "-C", dir, folder)); r.code != 0 {
		t.Fatal(r.stderr)
	}
	return dir
}

func TestAFleetOfTheReleaseOpensAndGoesOn(t *testing.T) {
	t.Parallel()
	seen := unpackRelease(t, "seen", t.TempDir())
	f := stoppedFleet(t, testpeer.Mosquitto(t))
	unpackRelease(t, "admin", f.home)
	oldBroker := strings.TrimSpace(readFile(t, seen+"/broker-url"))
	writeFile(t, f.home+"/hub/hub.json", strings.ReplaceAll(readFile(t, f.home+"/hub/hub.json"), oldBroker, f.broker.URL()))
	hubAddress, err := testpeer.QuietAddr()
	must(t, err)
	f.start("--listen", hubAddress, "--keep", "36500d") // by default, the fixture's tasks would go after 90 days

	// The node is still off, so all of this comes from the hub's own database.
	wantRecorded(t, seen+"/nodes.json", decode[[]any](f.node, "fleet", "nodes"))
	wantRecorded(t, seen+"/keys.json", decode[[]any](f.node, "fleet", "keys", "ls"))
	wantRecorded(t, seen+"/tasks.json", decode[[]any](f.node, "fleet", "ps", "--all"))
	wantRecorded(t, seen+"/proposals.json", decode[[]any](f.node, "fleet", "proposals", "--all"))
	wantRecorded(t, seen+"/commands.json", decode[[]any](f.node, "fleet", "commands", "--all"))
	oldLog := readFile(t, seen+"/audit.jsonl")
	equal(t, "the hub's copy of the audit log", f.run("fleet", "audit", "export", "pi-1").stdout, oldLog)
	order := f.proposals()[0]
	equal(t, "the task's log at the hub", f.ok("fleet", "logs", order.Task), "logged")
	f.ok("fleet", "wait", order.Task, "--out", "results")
	equal(t, "its output at the hub", readFile(t, f.dir+"/results/file"), "kept\n")
	f.wantPaired(f.home+"/hub", seen+"/admin-browser.json", order.Task)

	shop := newUpstream(t, nil, "shop.test")
	n := stoppedNode(t, fmt.Sprintf("name: pi-1\nlimits: {runs: 1000}\nfleet: {brokers: [%q]}\n%s%s", f.broker.URL(), shop.hosts, orderPolicy))
	unpackRelease(t, "node", n.home)
	n.seed("base")
	n.start()
	const oldTasks, oldRuns = 3, 2
	tasks := decode[[]any](n, "ps", "--all") // newest first, and the schedule may have run again by now
	wantRecorded(t, seen+"/node-tasks.json", tasks[max(len(tasks)-oldTasks, 0):])
	equal(t, "the task's log on the node", n.ok("logs", order.Task), "logged")
	n.wantPaired(n.home, seen+"/node-browser.json", order.Task)

	// The operator's key still decides, and the node still holds the write's body.
	f.awaitNode("pi-1", "online")
	ada := &node{t: t, home: unpackRelease(t, "ada", t.TempDir()), dir: t.TempDir(), env: []string{"HUTCH_HUB=http://" + hubAddress}}
	ada.ok("fleet", "approve", order.ID, "--wait", "5m")
	f.awaitProposal(order.Task, "sent")
	if writes := shop.requests(""); len(writes) != 1 || writes[0].body != "old body" {
		t.Errorf("the shop got %+v", writes)
	}

	// Each run adds its id to a file in /state, and prints that file.
	n.awaitSchedule("the schedule runs again", func(s scheduled) bool { return s.Runs > oldRuns })
	runs := decode[[]task](n, "ps", "--all")
	next := runs[len(runs)-oldTasks-1].ID
	f.awaitTask(next)
	ada.ok("fleet", "wait", next)
	equal(t, "the state in the next run", f.ok("fleet", "logs", next), readFile(t, seen+"/state")+next)

	n.ok("schedule", "rm", "tick")
	f.awaitSameLog(n, "pi-1")
	_, oldRecords, _ := strings.Cut(oldLog, "\n") // the first line is the log's signed head
	contains(t, n.ok("audit", "export"), oldRecords)
	equal(t, "alarms and repairs", f.member("pi-1").Alarm+n.link().Alarm+strings.Join(n.audited("node", "repaired"), ""), "")
}

// wantRecorded compares a listing with the JSON in a file. The listing's objects may have gained fields since.
func wantRecorded(t *testing.T, file string, got []any) {
	t.Helper()
	var want []any
	must(t, json.Unmarshal([]byte(readFile(t, file)), &want))
	if len(want) == 0 || !includes(got, want) {
		t.Errorf("%s:\ngot  %v\nwant %v", file, got, want)
	}
}

// includes reports whether two decoded JSON values are equal, apart from fields that only got has.
func includes(got, want any) bool {
	switch want := want.(type) {
	case []any:
		list, _ := got.([]any)
		return slices.EqualFunc(list, want, includes)
	case map[string]any:
		object, _ := got.(map[string]any)
		for name, value := range want {
			if !includes(object[name], value) {
				return false
			}
		}
		return true
	}
	return got == want
}

// wantPaired asks the console of the node or hub in dir for its tasks, with the secrets of a browser that are in a file.
func (n *node) wantPaired(dir, file, task string) {
	n.t.Helper()
	var browser struct{ Cookie, Proof string }
	must(n.t, json.Unmarshal([]byte(readFile(n.t, file)), &browser))
	site, _, _ := strings.Cut(n.ok("console"), "#")
	listTasks := func(cookie string) (status int, body string) {
		request, err := http.NewRequestWithContext(n.t.Context(), http.MethodGet, site+"api/tasks?all=1", nil)
		must(n.t, err)
		request.AddCookie(&http.Cookie{Name: fmt.Sprintf("hutch-%.4x", sha256.Sum256([]byte(dir))), Value: cookie})
		request.Header.Set("Hutch-Proof", browser.Proof)
		reply, err := http.DefaultClient.Do(request)
		must(n.t, err)
		defer reply.Body.Close()
		content, err := io.ReadAll(reply.Body)
		must(n.t, err)
		return reply.StatusCode, string(content)
	}
	status, body := listTasks(browser.Cookie)
	equal(n.t, "the status for the paired browser", status, http.StatusOK)
	contains(n.t, body, task)
	status, _ = listTasks("ANOTHER")
	equal(n.t, "the status for another browser", status, http.StatusUnauthorized)
}
