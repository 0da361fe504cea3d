package gate

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/vm/channel"
)

const asJSON = "Content-Type: application/json"

func TestReadFlowsAndIsAudited(t *testing.T) {
	n := newNode(t)
	a := n.https("a.test", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(ownHeader, "refused")
		echo(w, r)
	})
	reply := n.run("read: https://a.test/**").do("GET https://A.test.:443/x?q=1", "", "X-Kept: 1").is(200, "GET /x?q=1")
	equal(t, "hutch's own header", reply.header.Get(ownHeader), "")
	equal(t, "protocol", a.last().Proto, "HTTP/2.0")
	equal(t, "headers", fmt.Sprint(a.last().Header), "map[X-Kept:[1]]")
	r := n.records(audit.Request)[0]
	equal(t, "record", fmt.Sprintf("%s %s %s %d %s", r.Method, r.URL, r.Verdict, r.Status, r.Rule), "GET https://a.test/x?q=1 read 200 read: https://a.test/**")
}

func TestOneNameIsJudgedDialledAndGivenItsSecret(t *testing.T) {
	n := newNode(t)
	a, b := n.https("a.test", echo), n.https("b.test", echo)
	n.bind(api.Binding{Host: "b.test"})
	g := n.run("read: https://a.test/**", "read: https://b.test/** + secret: TOKEN")
	g.do("GET https://a.test/", "", "Host: b.test", "X-Forwarded-Host: b.test").is(200)
	equal(t, "host", a.last().Host+" "+a.last().TLS.ServerName, "a.test a.test")
	equal(t, "headers", len(a.last().Header), 0)
	g.do("GET /", "", "Host: b.test").is(400, "absolute")
	g.do("GET https://a.test@b.test/", "").is(400)
	equal(t, "b.test got", b.log(), "")
}

func TestPathsHaveOneReading(t *testing.T) {
	n := newNode(t)
	a := n.https("a.test", echo)
	g := n.run("read: https://a.test/pub/**")
	for _, path := range []string{"../x", "%2e%2e/x", "..%2fx", ".%2E/x", "..;/x", `..\x`, "..%5cx", "%252e%252e/x", "a/../../x"} {
		if reply := g.do("GET https://a.test/pub/"+path, ""); reply.own.Error != "refused" {
			t.Errorf("%s: %d %s", path, reply.status, reply.body)
		}
	}
	g.do("GET https://a.test/pub/@scope%2fname", "").is(200)
	equal(t, "sent", a.log(), "GET /pub/@scope%2fname")
}

func TestAReadCannotAskForMore(t *testing.T) {
	n := newNode(t)
	a := n.https("a.test", echo, http1)
	g := n.run("read: https://a.test/**")
	g.do("GET https://a.test/", "", "X-HTTP-Method-Override: DELETE").is(400)
	g.do("GET https://a.test/?_method=DELETE", "").is(400)
	g.do("GET https://a.test/", "", "Connection: Upgrade", "Upgrade: websocket").is(403, "websocket: wss://a.test/")
	g.do("GET https://a.test/", "", "Connection: Upgrade", "Upgrade: SPDY/3.1").is(403)
	equal(t, "sent", a.log(), "")
	g.do("GET https://a.test/", "", "Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AA").is(200)
	equal(t, "headers of an h2c offer", len(a.last().Header), 0)
}

func TestAnUpgradeThatWasNotAskedForFails(t *testing.T) {
	n := newNode(t)
	n.https("a.test", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Connection", "Upgrade")
		w.Header().Set("Upgrade", "websocket")
		w.WriteHeader(http.StatusSwitchingProtocols)
	}, http1)
	n.run("read: https://a.test/**").do("GET https://a.test/", "").is(502, "unasked")
}

func TestWhatIsNotGrantedReachesNoResolverOrHost(t *testing.T) {
	n := newNode(t)
	n.https("a.test", echo)
	untrusted := n.task("read: https://a.test/**", "write: https://a.test/**", "tcp: a.test:443")
	untrusted.Trusted = false
	for _, g := range []*guest{n.run(), n.run("read: https://b.test/**"), n.boot(untrusted, Ledger{})} {
		for _, host := range []string{"a.test", "data.b.test"} {
			g.do("GET https://"+host+"/", "").is(403)
			g.do("POST https://"+host+"/", "x").is(403)
			endpoint := channel.Endpoint{Host: host, Port: 443}
			check(g.open(channel.KindRoute, endpoint).Receive(new(channel.Route)))
			contains(t, fmt.Sprint(g.open(channel.KindTCP, endpoint).Wait()), "not allowed")
		}
	}
	equal(t, "traffic", n.traffic(), "")
	equal(t, "proposals", n.proposals(), 0)
	equal(t, "records", len(n.records(audit.Request)), 18)
}

func TestAMessageWithTwoReadingsIsNotSent(t *testing.T) {
	n := newNode(t)
	g := n.run("read: POST https://a.test/search", "write: https://a.test/gql + api: graphql", "write: https://a.test/mcp + api: mcp")
	g.do("POST https://a.test/search", "ab", "Content-Length: 1").is(400)
	g.do("POST https://a.test/search", "", "Transfer-Encoding: gzip").is(400)
	g.do("POST https://a.test/gql", `{"query":"{a}","query":"mutation{a}"}`, asJSON).is(400, "twice")
	g.do("POST https://a.test/mcp", `{"id":1,"method":"tools/list","method":"tools/call"}`, asJSON).is(400, "twice")
	g.do("POST https://a.test/gql", `{"query":"{a}"}`+strings.Repeat(" ", grant.InspectLimit), asJSON).is(400, "1 MiB")
	g.raw(channel.Request{}, "\x16\x03\x01 garbage\r\n\r\n").answer().is(400)
	g.do("GET https://a.test/", "", "X-Large: "+strings.Repeat("a", maxHead)).is(400, "96 KiB")
	contains(t, fmt.Sprint(g.open("http/2", 0).Wait()), `"http/2" is not known`)
	equal(t, "traffic", n.traffic(), "")
	equal(t, "proposals", n.proposals(), 0)
}

func TestARefusalNamesTheGrantThatWouldAllowIt(t *testing.T) {
	n := newNode(t)
	n.https("a.test", echo)
	g := n.run("deny: https://a.test/private/**")
	own := g.do("GET https://a.test/x", "").is(403).own
	equal(t, "refusal", fmt.Sprintf("%s %s %s, %s, %s", own.Error, own.Method, own.URL, own.Grant, own.AddTo),
		"refused GET https://a.test/x, - read: https://a.test/x, grants")
	equal(t, "hint", receive(t, g.hints).Grant.Read, "https://a.test/x")
	n.run(strings.TrimPrefix(own.Grant, "- ")).do("GET https://a.test/x", "").is(200)

	own = n.run("read: https://a.test/**", "deny: https://a.test/private/**").do("GET https://a.test/PRIVATE/x", "", "Kubectl-Command: get").is(403).own
	equal(t, "denial", own.Rule+", "+own.Grant+", "+own.Kind, "deny: https://a.test/private/**, , Status")
}

func TestThePolicyIsTheCeiling(t *testing.T) {
	n := newNode(t)
	a := n.https("a.test", echo)
	n.bind(api.Binding{Host: "a.test"})
	n.configure(policy("read: https://a.test/open/**", "write: POST https://a.test/act + approvers: 2"))
	task := n.task("read: https://a.test/**", "read: https://a.test/open/key + secret: TOKEN", "read: POST https://a.test/act")
	task.Trusted = false
	g := n.boot(task, Ledger{})
	g.do("GET https://a.test/open/x", "").is(200)
	equal(t, "add to", g.do("GET https://a.test/other", "").is(403).own.AddTo, "policy")
	equal(t, "refused by", n.records(audit.Request)[1].RefusedBy, audit.ByPolicy)
	g.do("GET https://a.test/open/key", "").is(403, "secret TOKEN")

	write := g.start("POST https://a.test/act", "x")
	e := n.asking()
	n.decide(e, api.Approve)
	equal(t, "after one vote", must(n.Proposals.Get(e.ID)).State, api.Pending)
	equal(t, "sent", a.log(), "GET /open/x")
	must(n.Proposals.Decide(e.Decide(api.Approve, ""), "bob"))
	write.answer().is(200, "POST /act x")

	n.cfg.Store(nil)
	g.do("GET https://a.test/open/x", "").is(503, "hutch.yaml")
}

func TestAPIsTellReadsFromWrites(t *testing.T) {
	const command = "0000000000000000000000000000000000000000 aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa refs/heads/bot/fix"
	const fetch, push = "Content-Type: application/x-git-upload-pack-request", "Content-Type: application/x-git-receive-pack-request"
	t.Parallel()
	for _, tc := range []struct {
		name, grant          string
		read, write, refused [3]string // path, body, header
		shown                string
	}{
		{
			"graphql", "write: https://a.test/gql + api: graphql",
			[3]string{"/gql", `{"query":"{shop}"}`, asJSON}, [3]string{"/gql", `{"query":"mutation{closeShop}"}`, asJSON},
			[3]string{"/gql", `[{"query":"{a}"},{"query":"mutation{a}"}]`, asJSON}, "closeShop",
		},
		{
			"mcp", "write: https://a.test/mcp + api: mcp + tools: [set_*]",
			[3]string{"/mcp", `{"id":1,"method":"tools/list"}`, asJSON},
			[3]string{"/mcp", `{"id":1,"method":"tools/call","params":{"name":"set_price"}}`, asJSON},
			[3]string{"/mcp", `{"id":1,"method":"tools/call","params":{"name":"drop"}}`, asJSON}, "set_price",
		},
		{
			"git", "write: https://a.test/r.git + api: git + branches: [bot/*]",
			[3]string{"/r.git/git-upload-pack", "0000", fetch}, [3]string{"/r.git/git-receive-pack", fmt.Sprintf("%04x%s0000", len(command)+4, command), push},
			[3]string{"/r.git/git-receive-pack", fmt.Sprintf("%04x%s0000", len(command)+4, strings.Replace(command, "bot/fix", "release", 1)), push}, "bot/fix",
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			n := newNode(t)
			a := n.https("a.test", echo)
			g := n.run(tc.grant)
			post := func(r [3]string) *pending { return g.start("POST https://a.test"+r[0], r[1], r[2]) }
			post(tc.read).answer().is(200, tc.read[1])
			equal(t, "error", post(tc.refused).answer().own.Error, "refused")
			equal(t, "sent", a.log(), "POST "+tc.read[0])
			write := post(tc.write)
			e := n.asking()
			contains(t, e.Preview, tc.shown)
			equal(t, "sent before approval", strings.Count(strings.TrimPrefix(a.log(), "POST "+tc.read[0]), tc.write[0]), 0)
			n.decide(e, api.Approve)
			write.answer().is(200, tc.write[1])
			equal(t, "proposals", n.proposals(), 1)
		})
	}
}

func TestATaskCanAskForACheckpoint(t *testing.T) {
	g := newNode(t).run()
	g.do("POST http://task.hutch/checkpoints/here", "").is(200, "saved")
	g.do("POST http://task.hutch/checkpoints/taken", "").is(409, "is taken")
	g.raw(channel.Request{Again: true}, wire("POST http://task.hutch/checkpoints/taken", "")).answer().is(200, "restored")
	g.do("GET http://task.hutch/", "").is(404)
}
