//go:build peers

package e2e

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
)

// flakyProxy stands in front of a console, and fails the requests for one path.
type flakyProxy struct {
	link    string       // the pairing link, by way of the proxy
	failing atomic.Value // the path
	gateway atomic.Bool  // it answers 502 rather than break the connection
}

func newFlakyProxy(t *testing.T, link string) *flakyProxy {
	site, page, _ := strings.Cut(link, "#")
	target, err := url.Parse(site)
	must(t, err)
	p, forward := &flakyProxy{}, httputil.NewSingleHostReverseProxy(target)
	forward.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path != p.failing.Load():
			forward.ServeHTTP(w, r)
		case p.gateway.Load():
			http.Error(w, "bad gateway", http.StatusBadGateway)
		default:
			panic(http.ErrAbortHandler)
		}
	}))
	t.Cleanup(server.Close)
	p.link = server.URL + "/#" + page
	return p
}

// refresh spares a test the wait for a page's next look at what changes without a signal.
func (b *browser) refresh() { b.eval(`import("./api.js").then((api) => api.refresh())`) }

func TestPeerAPageOutlastsARequestThatFails(t *testing.T) { eachBrowser(t, aPageOutlastsAFailure) }

func aPageOutlastsAFailure(t *testing.T) {
	n := idleNode(t)
	proxy := newFlakyProxy(t, n.ok("console"))
	b := newBrowser(t)
	// The page tries again by itself after three seconds, which the test need not sit through.
	b.do("preload", `for (const name of ["setTimeout", "setInterval"]) {
		const real = window[name];
		window[name] = (action, ms) => real(action, ms === 3000 ? 300 : ms);
	}`)
	recovers := func(path string, load func()) {
		t.Helper()
		proxy.failing.Store(path)
		load()
		b.await("No connection", "Try again")
		b.lacks("Pair this browser", "Nothing waits for you")
		if path == "/api/session" {
			b.look("no-connection")
		}
		proxy.failing.Store("")
		b.await("Nothing waits for you")
		b.awaitGone("No connection")
	}
	site, _, _ := strings.Cut(proxy.link, "#")

	// The style sheet fails first, since Firefox would make do with one that it has.
	proxy.failing.Store("/pages.css")
	proxy.gateway.Store(true)
	b.open(site)
	b.await("No connection", "did not load")
	b.look("incomplete")
	proxy.failing.Store("")
	b.await("Pair this browser")

	recovers("/api/pair", func() { b.open(proxy.link) })
	equal(t, "the address after pairing", b.eval("location.hash"), "#/inbox")
	for i, path := range []string{"/api/session", "/api/proposals", "/nodes.js"} {
		proxy.gateway.Store(i == 1)
		recovers(path, func() { b.open(site) })
	}
	faults, err := b.try("faults")
	must(t, err)
	for fault := range strings.Lines(faults) { // a browser complains of the files that it did not get
		if !strings.Contains(fault, "/pages.css") && !strings.Contains(fault, "Loading failed for the module") {
			t.Errorf("the browser reports: %s", fault)
		}
	}

	// What is on the screen stays, under a notice, even while other requests get through.
	b.press("Nodes")
	b.await("Last contact")
	proxy.failing.Store("/api/node")
	b.refresh()
	b.await("may be out of date", "Last contact")
	proxy.failing.Store("")
	b.awaitGone("may be out of date")

	// Every tab is in sight, with the widest count.
	b.do("resize", narrowWidth, screenHeight)
	equal(t, "tabs that are cut off", b.eval(`(Object.assign(document.querySelector("#waiting"), { hidden: false, textContent: "50+" }),
		[...document.querySelectorAll("nav a")].filter((a) => a.getBoundingClientRect().right > innerWidth || a.scrollWidth > a.clientWidth).length)`), "0")
	b.look("top-bar")
}

func TestPeerATasksPageFollowsIt(t *testing.T) { eachBrowser(t, aTasksPageFollowsIt) }

func aTasksPageFollowsIt(t *testing.T) {
	var word atomic.Value
	mayEnd := make(chan struct{})
	word.Store("discarded-line")
	u := newUpstream(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/word" {
			_, _ = io.WriteString(w, word.Load().(string)+"\n")
			return
		}
		select {
		case <-mayEnd:
		case <-r.Context().Done():
		case <-t.Context().Done():
		}
	}), "a.test")
	admin, n := newFleet(t), newNode(t, "policy: [{read: 'https://a.test/**'}]\n"+u.hosts)
	uplink, byUplink := admin.uplink()
	admin.enrol(n, "pi-3", byUplink, "--allow", "browser")
	id := admin.ok("fleet", "run", "-d", "--node", "pi-3", admin.file("task.yaml", `name: survey
grants: [{read: "https://a.test/**"}]
steps:
  - {name: greet, run: echo kept-line}
  - name: work
    run: |
      curl -sS https://a.test/word
      until curl -sf https://a.test/end; do sleep 1; done
      head -c 3000000 /dev/urandom >/out/scan.bin; echo last-line
`))
	b := newBrowser(t)

	// On the node's own console, with a rewind from elsewhere.
	b.open(n.ok("console"))
	b.press("Tasks")
	b.press("survey")
	b.await("kept-line", "discarded-line")
	word.Store("second-line")
	n.ok("rewind", id, "greet")
	b.await("kept-line", "second-line")
	b.awaitGone("discarded-line")

	// On the hub, there are buttons only for a key that has the role.
	b.open(admin.ok("console"))
	visit := func() {
		b.press("Tasks")
		b.press("survey")
	}
	buttons := func() string { return b.eval(`document.querySelectorAll("main button").length`) }
	visit()
	b.await("second-line", "is not enrolled")
	b.lacks("discarded-line")
	equal(t, "buttons without a key", buttons(), "0")
	admin.enrolling(b)("--role", "approve")
	visit()
	b.await("lacks the role dispatch")
	equal(t, "buttons without the role", buttons(), "0")
	b.look("task-without-role")

	// Signing out forgets the key, so the next one can get other roles. Here the page learns of it before the answer comes.
	b.press("You")
	b.intercept("api/sign-out", lostAnswer)
	b.press("Sign out")
	b.press("Sign out")
	b.await("Pair this browser")
	b.open(admin.ok("console"))
	admin.enrolling(b)("--role", "approve,dispatch")
	visit()

	// A rewind waits for the node, and the page says when it is done.
	b.await("second-line", "Step 1 ended")
	uplink.Cut()
	admin.awaitNode("pi-3", "offline")
	word.Store("third-line")
	b.eval(`document.querySelector('[data-key="rewind greet"]').click()`)
	b.press("Rewind")
	b.await("waiting for pi-3")
	uplink.Mend()
	b.await("Rewound", "kept-line", "third-line")
	b.awaitGone("second-line", "waiting for pi-3")

	// The link breaks in the middle of the outputs.
	uplink.CutAfterUp(1_500_000)
	close(mayEnd)
	b.await("succeeded", "Still on pi-3, which is offline", "of outputs", "third-line")
	b.lacks("scan.bin", "have arrived")
	b.look("task-outputs-arriving")
	uplink.Mend()
	b.await("scan.bin", "last-line")
	b.lacks("Still on", "Still arriving")

	n.ok(sh("echo private-line | tee /out/private.txt", "--name", "local-job")...)
	b.press("Tasks")
	b.press("local-job")
	b.await("succeeded", "This is a local task", "Its log and outputs stay there")
	b.lacks("Download")
	equal(t, "buttons for a local task", buttons(), "0")
	b.look("task-local")

	admin.ok("fleet", "revoke", "pi-3")
	visit()
	b.await("pi-3 has been revoked", "scan.bin")
	equal(t, "buttons for a revoked node's task", buttons(), "0")
	b.press("Nodes")
	b.await("pi-3", "revoked")
	b.look("nodes-revoked")
	b.press("pi-3")
	b.await("This node was revoked")
	b.look("node-revoked")
}

func TestPeerTheConsoleShowsDeployments(t *testing.T) { eachBrowser(t, theConsoleShowsDeployments) }

func theConsoleShowsDeployments(t *testing.T) {
	admin := newFleet(t)
	north, away := admin.enrol(idleNode(t), "north", "--allow", "apply"), admin.enrol(idleNode(t), "away", "--allow", "apply")
	admin.enrol(idleNode(t), "closed")
	admin.ok("fleet", "label", "north", "ring=canary")
	away.stop()
	admin.awaitNode("away", "offline")
	b, link := newBrowser(t), admin.ok("console")
	b.open(link)
	b.press("Nodes")
	b.press("Deployments")
	b.await("No deployments here")

	admin.run("fleet", "deploy", admin.file("site.yaml", "{name: site, select: {}, config: {labels: {site: athens}}}"))
	admin.run("fleet", "deploy", admin.file("power.yaml",
		"{name: power, select: {}, config: {power: {budget: 500W}}, rollout: {first: {ring: canary}, soak: 1h}}"))
	b.refresh()
	b.await("1 converged, 1 waiting, 1 failed", "away: it is offline", "--allow apply",
		"rolling-out", "its first nodes run it until", "held back by the rollout")
	b.look("deployments")
	b.press("site")
	b.await("every node", "at version 1")
	nodes := func() string { return b.eval(`[...document.querySelectorAll("tbody a")].map((a) => a.innerText)`) }
	equal(t, "the order of the nodes", nodes(), "closed,away,north")
	b.look("deployment")
	b.press("Failed")
	eventually(t, "only the failed node is listed", func() bool { return nodes() == "closed" })
	b.press("closed")
	b.await("Last contact", "Deployments", "site not installed", "held back by the rollout")
	b.look("node-deployments")

	site, _, _ := strings.Cut(link, "#")
	reply, err := http.Get(site + "metrics")
	must(t, err)
	defer reply.Body.Close()
	metrics, err := io.ReadAll(reply.Body)
	must(t, err)
	contains(t, string(metrics), `hutch_deployment_nodes{deployment="site",state="converged"} 1`, `hutch_deployment_nodes{deployment="site",state="failed"} 1`,
		`hutch_deployment_nodes{deployment="power",state="waiting"} 2`, `hutch_deployment_nodes{deployment="power",state="failed"} 0`)

	b.open(north.ok("console"))
	b.press("Nodes")
	b.await("Deployments", "site at version 1", "power at version 1", "converged")
}

func TestPeerARehearsalIsMarked(t *testing.T) { eachBrowser(t, aRehearsalIsMarked) }

func aRehearsalIsMarked(t *testing.T) {
	shop := newUpstream(t, nil, "shop.test")
	n := newNode(t, shop.hosts+"approvals: {hold: 1h}\npolicy: [{write: 'https://shop.test/**', dry_run: {query: dry=1}}]")
	id := n.ok("run", "-d", n.file("task.yaml", `name: restock
grants: [write: "https://shop.test/**"]
steps: [{name: order, plan: true, run: "curl -fsS -X PUT https://shop.test/flour"}]
`))
	b := newBrowser(t)
	marks := func() string {
		return b.eval(`[...document.querySelectorAll(".events .badge, .log.rehearsal")].filter((e) => e.matches(".log") || e.innerText === "rehearsal").length`)
	}
	b.open(n.ok("console"))
	b.press("Tasks")
	b.press("restock")
	b.await("Rehearsal. What the step order", "PUT /flour")
	equal(t, "marks while the plan waits", marks(), "2")
	b.look("task-rehearsal")

	n.ok("deny", n.awaitProposal(id, "pending").ID)
	b.await("Retry", "Rehearsal. What the step order")
	b.lacks("Skip") // the node would refuse that

	id = n.ok("run", "-d", "task.yaml")
	b.eval(`location.hash = "#/task?id=%s"`, id)
	b.await(id, "Rehearsal.")
	n.ok("approve", n.awaitProposal(id, "pending").ID)
	b.await("succeeded", "PUT /flour")
	b.awaitGone("Rehearsal.")
	equal(t, "marks once the plan is done", marks(), "0")
}
