package gate

import (
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/vm/channel"
)

func (n *node) child(parent *Task, grants ...string) *Task {
	task := n.taskOf(parent.Owner, grants...)
	task.Ancestors, task.AncestorIDs = parent.lineage(), append([]string{parent.ID}, parent.AncestorIDs...)
	return task
}

func TestChildrenShareTheirParentsRate(t *testing.T) {
	n := newNode(t)
	n.https("a.test", echo)
	parent := n.task("read: https://a.test/** + rate: 2/h")
	n.boot(parent, Ledger{}).do("GET https://a.test/", "").is(200)
	n.boot(n.child(parent, "read: https://*/**"), Ledger{}).do("GET https://a.test/", "").is(200)
	last := n.boot(n.child(parent, "read: https://*/**"), Ledger{})
	last.do("GET https://a.test/", "").is(429)
	equal(t, "the line to add", last.do("GET https://b.test/", "").is(403, "a task that started this one").own.Grant, "")
}

func TestAChildIsNotShownItsParentsSecret(t *testing.T) {
	n := newNode(t)
	n.https("a.test", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "last seen: ", marker) })
	n.bind(api.Binding{Host: "a.test"})
	child := n.child(n.task("read: https://a.test/** + secret: TOKEN"), "read: https://a.test/**")
	if body := n.boot(child, Ledger{}).do("GET https://a.test/", "").is(200, "last seen").body; body == "last seen: "+marker {
		t.Error("the child read the secret")
	}
}

func TestAChildsWriteIsJudgedAgainByItsAncestors(t *testing.T) {
	n := newNode(t)
	a := n.https("a.test", echo)
	child := n.child(n.task(mayWrite), mayWrite)
	e := n.propose(child, "x")
	narrowed := *child
	narrowed.Ancestors = n.task().lineage()
	n.tasks.Store(child.ID, &narrowed)
	n.decide(e, api.Approve)
	contains(t, n.until(e.ID, (*approval.Entry).Ready).Reason, "no longer allowed", "a task that started this one")
	equal(t, "sent", a.log(), "")
}

func TestARawRouteNeedsEveryAncestor(t *testing.T) {
	n := newNode(t)
	g := n.boot(n.child(n.task("tcp: a.test:22"), "tcp: a.test:*"), Ledger{})
	for port, raw := range map[int]bool{22: true, 443: false} {
		var route channel.Route
		check(g.open(channel.KindRoute, channel.Endpoint{Host: "a.test", Port: port}).Receive(&route))
		equal(t, fmt.Sprint("port ", port, " is raw"), route.Raw, raw)
	}
}

func TestMayNamesTheLineThatIsMissing(t *testing.T) {
	n := newNode(t)
	cfg, ocr := n.cfg.Load(), grant.Rule{Infer: "ocr"}
	granted := n.task("infer: o*")
	check(granted.CheckNamed(cfg, ocr))
	untrusted := *granted
	untrusted.Trusted = false
	for task, place := range map[*Task]string{n.task(): "grants", &untrusted: "policy in hutch.yaml", n.child(n.task(), "infer: ocr"): "that task's grants"} {
		var refusal *NotGranted
		if !errors.As(task.CheckNamed(cfg, ocr), &refusal) {
			t.Fatalf("%s: it was not refused", place)
		}
		contains(t, refusal.Error(), `add "infer: ocr" to `+place)
	}
}
