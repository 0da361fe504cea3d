package gate

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/vm/channel"
)

func TestEachLimitIsNamed(t *testing.T) {
	n := newNode(t)
	n.https("a.test", func(w http.ResponseWriter, _ *http.Request) { flush(w, strings.Repeat("r", 2049)) })
	n.configure("limits: {write_body: 1KiB, reply: 2KiB, proposals: 2, streams: 2}\n")
	g := n.run(mayWrite, "read: https://a.test/**")
	equal(t, "a read's length", len(g.do("GET https://a.test/", "").is(200).body), 2049)
	g.awaitWaits(0)
	g.do(post, "", "Content-Length: 1025").is(413, "limits.write_body") // with no wait for the body
	g.awaitWaits(0)
	g.raw(channel.Request{}, wire(post, "", "Transfer-Encoding: chunked")+"401\r\n"+strings.Repeat("a", 1025)+"\r\n").answer().is(413, "limits.write_body")
	g.awaitWaits(0)

	first := g.start(post, strings.Repeat("a", 1024))
	g.awaitWaits(1)
	second := g.start(post, "b")
	g.awaitWaits(2)
	g.do("GET https://a.test/", "").is(429, "limits.streams")
	second.Close()
	g.awaitWaits(1)
	g.do(post, "c").is(429, "limits.proposals")
	n.run(mayWrite).do(post, "c", async).is(202)

	e := n.asking()
	n.decide(e, api.Approve)
	equal(t, "the reply is cut", first.answer().cut != nil, true)
	contains(t, must(n.Proposals.Get(e.ID)).Reason, "limits.reply")
}

func TestRatesCountPerTaskAndPerNode(t *testing.T) {
	n := newNode(t)
	a := n.https("a.test", echo)
	n.configure(policy("read: https://a.test/** + rate: 3/24h", mayWrite))
	grants := []string{"read: https://a.test/** + rate: 2/24h", mayWrite + " + rate: 1/24h"}
	one, other := n.run(grants...), n.run(grants...)
	one.do("GET https://a.test/", "").is(200)
	one.do("GET https://a.test/", "").is(200)
	equal(t, "has Retry-After", one.do("GET https://a.test/", "").is(429, "rate of 2").header.Get("Retry-After") != "", true)
	other.do("GET https://a.test/", "").is(200)
	other.do("GET https://a.test/", "").is(429, "rate of 3")
	equal(t, "sent", len(a.requests()), 3)

	one.do(post, "x", async).is(202)
	one.do(post, "x", async).is(202) // a retry costs nothing
	one.do(post, "y", async).is(429)
}

func TestABucketRefills(t *testing.T) {
	var r rates
	start := time.Now()
	for _, step := range []struct{ at, wait time.Duration }{{0, 0}, {0, 0}, {0, 30}, {29, 1}, {30, 0}, {30, 30}, {999, 0}, {999, 0}, {999, 30}} {
		_, wait := r.take(&Task{ID: "task"}, []grant.Rate{{Key: "line", Count: 2, Per: time.Minute}}, start.Add(step.at*time.Second))
		equal(t, "wait", wait, step.wait*time.Second)
	}
}

func TestAStrictLogHasAReadBeforeItsUpstreamDoes(t *testing.T) {
	n := newNode(t)
	lastOnDisk := func() (last string) {
		check(n.db.View(func(tx *bolt.Tx) error {
			_, record := store.Records.In(tx).Cursor().Last()
			last = string(record)
			return nil
		}))
		return last
	}
	n.https("a.test", func(w http.ResponseWriter, _ *http.Request) { flush(w, lastOnDisk()) })
	n.configure("audit: {strict: true}\n")
	g := n.run("read: https://a.test/**")
	g.do("GET https://a.test/x", "").is(200, `"kind":"request"`, "https://a.test/x")
	contains(t, lastOnDisk(), `"kind":"reply"`, `"status":200`)
	g.do("GET https://b.test/", "").is(403)
	contains(t, lastOnDisk(), `"verdict":"deny"`)
}

func TestWhatCannotBeAuditedIsRefused(t *testing.T) {
	n := newNode(t)
	a := n.https("a.test", echo)
	g := n.run("read: https://a.test/**", mayWrite, "tcp: a.test:22")
	check(n.db.Update(func(*bolt.Tx) error { n.db.MaxSize = 512 << 10; return nil })) // as a full disk
	for range 120 {
		n.DB.Queue(audit.Record{Kind: audit.Config, Detail: strings.Repeat("x", 8000)})
	}
	if n.DB.Flush() == nil {
		t.Fatal("the log did not fail")
	}
	g.do("GET https://a.test/", "").is(503, "audit log")
	g.do(post, "x").is(503, "audit log")
	contains(t, g.open(channel.KindTCP, channel.Endpoint{Host: "a.test", Port: 22}).talk(""), "audit log")
	equal(t, "traffic", n.traffic(), "")

	check(n.db.Update(func(*bolt.Tx) error { n.db.MaxSize = 0; return nil }))
	g.do("GET https://a.test/", "").is(200)
	equal(t, "sent", a.log(), "GET /")
	equal(t, "records that waited", len(n.records(audit.Config)), 120)
}

func TestAHeadIsBoundedAndABodyIsNot(t *testing.T) {
	n := newNode(t)
	n.https("a.test", echo)
	g := n.run("read: POST https://a.test/**")
	g.do(post, strings.Repeat("a\n", maxHead), slices.Repeat([]string{"A: b"}, maxHeadLines-3)...).is(200)
	g.do(post, "", slices.Repeat([]string{"A: b"}, maxHeadLines)...).is(400, "lines")
	g.do(post, "", "A: "+strings.Repeat("b", maxHead)).is(400, "96 KiB")
}

func TestLargeHeadsAndBodiesAreReadInTurn(t *testing.T) {
	n := newNode(t)
	n.https("a.test", echo)
	g := n.run("read: https://a.test/graphql + api: graphql")
	const request, mediaType = "POST https://a.test/graphql", "Content-Type: application/graphql"
	for _, c := range []struct {
		what, large string
		withheld    int // bytes at its end
		turns       chan struct{}
	}{
		{"heads", wire(request, "{a}", mediaType, "A: "+strings.Repeat("b", 2*smallHead)), len("\r\n{a}"), g.session.largeHeads},
		{"bodies", wire(request, "{a}"+strings.Repeat(" ", 2*smallBody), mediaType), 1, g.session.largeBodies},
	} {
		cut := len(c.large) - c.withheld
		var unfinished []*pending
		for range 2 * cap(c.turns) {
			unfinished = append(unfinished, g.raw(channel.Request{}, c.large[:cut]))
		}
		for deadline := time.Now().Add(hangTimeout); len(c.turns) < cap(c.turns); time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("the large %s took no turns", c.what)
			}
		}
		g.do(request, "{a}", mediaType).is(200)
		unfinished[0].Close()
		for _, p := range unfinished[1:] {
			must(p.Write([]byte(c.large[cut:])))
		}
		for _, p := range unfinished[1:] {
			p.answer().is(200)
		}
	}
}
