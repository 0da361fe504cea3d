//go:build faults

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hutch/hutch/internal/testboard"
)

const logFailure = "the audit log cannot be written"

// parkedWrite returns a task that is parked, and the proposal that it waits for.
func (b *boardNode) parkedWrite() (id, proposal string) {
	b.t.Helper()
	id = b.shopTask("", "post ask/order")
	proposal = b.awaitProposal(id, "pending").ID
	b.awaitState(id, "parked")
	return id, proposal
}

// wantSentOnce approves what parkedWrite has proposed.
func (b *boardNode) wantSentOnce(id, proposal string) {
	b.t.Helper()
	b.shop.wantWrites("/ask/order", 0)
	b.ok("approve", proposal)
	contains(b.t, b.finalLog(id), "POST /ask/order #1\nstatus 200")
	b.shop.wantWrites("/ask/order", 1)
	b.ok("audit", "verify")
}

// reader returns a task that reads from when /hold/start is opened until it is
// refused, and ends once it can read again. Its long URLs soon use up the log's free pages.
func (b *boardNode) reader() string {
	b.t.Helper()
	id := b.shopTask("checkpoints: false", `get hold/start >/dev/null; long=$(printf %08000d 0)
		while get "read?$long" >/dev/null 2>refusal; do :; done
		until get again >/dev/null 2>&1; do retried=yes; sleep 1; done; cat refusal; echo "a retry was refused: $retried"`)
	b.shop.await("GET", "/hold/start")
	return id
}

// wantAllRefused waits until the node knows that it can store nothing.
func (b *boardNode) wantAllRefused(problem string) {
	b.t.Helper()
	eventually(b.t, "the node names its disk as a problem", func() bool { return strings.Contains(b.ok("status"), problem) })
	b.fails(125, sh("true", "-d"), "disk")
	before := len(b.shop.requests(""))
	time.Sleep(3 * time.Second) // in which the reader tries again
	equal(b.t, "requests while nothing can be audited", len(b.shop.requests("")), before)
	b.ok("audit", "verify")
}

func fullDisk(t *testing.T, b *boardNode) {
	b.boot()
	id, proposal := b.parkedWrite()
	reader := b.reader()
	b.sh(`sync; fallocate -l 1G /srv/filler || true; cat /dev/zero >/srv/rest || true`)
	b.shop.open("/hold/start")
	b.wantAllRefused("the node's disk is full")
	contains(t, b.ok("approve", proposal), "not sent yet") // a decision comes out of the reserve
	b.shop.wantWrites("/ask/order", 0)

	b.sh("rm /srv/filler")
	contains(t, b.finalLog(reader), "503", "a retry was refused: yes")
	contains(t, b.finalLog(id), "POST /ask/order #1\nstatus 200")
	b.shop.wantWrites("/ask/order", 1)
	b.ok("audit", "verify")
	audited := 0
	for _, r := range b.audit("request") {
		if r.Task == reader && r.Status == 200 {
			audited++
		}
	}
	equal(t, "reads in the log", audited, len(b.shop.requests("GET")))
	t.Logf("a full disk refused reads, tasks and sends, and took a decision; with room again, the node went on without a restart, and its log had all %d reads",
		audited)
}

func readOnlyDisk(t *testing.T, b *boardNode) {
	b.boot()
	id, proposal := b.parkedWrite()
	reader := b.reader()
	heard := newPromises()
	heard.hear(b.node)
	heard.hearCheckpoint(b.node)
	if len(heard.tasks) == 0 || len(heard.proposals) == 0 || heard.checkpoint == "" {
		t.Fatalf("the node has promised too little to be held to it: %+v", heard)
	}
	b.disk.Misbehave(testboard.Faults{RefuseWrites: true})
	b.shop.open("/hold/start")
	b.wantAllRefused(logFailure)
	b.fails(1, []string{"approve", proposal}, logFailure)
	heard.hear(b.node)
	heard.hearCheckpoint(b.node)

	b.reboot()
	b.ok("cancel", reader)
	equal(t, "broken promises", strings.Join(heard.broken(b.node, b.shop), "\n"), "")
	b.wantSentOnce(id, proposal)
	t.Log("a disk that took no writes refused reads, tasks and decisions; once it was mended, nothing acknowledged was missing")
}

func slowDisk(t *testing.T, b *boardNode) {
	b.powerOn()
	b.disk.Misbehave(testboard.Faults{FlushTime: 500 * time.Millisecond})
	b.serve()
	const reads = 10
	reader := b.shopTask("", fmt.Sprintf(`for i in $(seq %d); do get read; done | wc -l`, reads))
	b.wantSentOnce(b.parkedWrite())
	contains(t, b.finalLog(reader), fmt.Sprintln(reads))
	equal(t, "requests in the log", len(b.audit("request")), reads+1)
	t.Logf("with 500 ms for each flush, %d reads were audited, and a write was parked, approved and sent once", reads)
}
