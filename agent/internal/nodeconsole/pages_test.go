package nodeconsole

import (
	"crypto/sha256"
	"encoding/csv"
	"fmt"
	"strings"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/console"
	"github.com/hutch/hutch/internal/console/consoletest"
	"github.com/hutch/hutch/internal/store"
)

func TestADecisionThatComesTooLateSaysWhatHappened(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	ann := r.pair()
	decide := func(p api.Proposal, verdict api.Verdict, reason string) consoletest.Answer {
		return ann.Ask("api/act", console.Action{Kind: "decide", Decision: p.Decide(verdict, reason)})
	}
	p := r.propose("https://a.test/1", "", time.Hour)
	older := p
	older.Revision--
	decide(older, api.Approve, "").Is(t, 409, "look at revision 1")
	decide(p, api.Deny, strings.Repeat("x", 3000)).Is(t, 400, "longer than")
	decide(p, api.Deny, "not today").Is(t, 200, "denied by ann: not today")
	decide(p, api.Approve, "").Is(t, 409, "it is denied")
	decide(r.propose("https://a.test/2", "", time.Nanosecond), api.Approve, "").Is(t, 409, "it is expired")
	decide(api.Proposal{ID: "nothing"}, api.Approve, "").Is(t, 404)
	if votes := consoletest.Decode[console.Page[console.Record]](ann, "api/audit?kind=decision", nil).Items; len(votes) != 1 {
		t.Errorf("the log has %+v", votes)
	}
}

func TestAProposalComesWithWhatLedToIt(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	ann := r.pair()
	read := func(task, url string) {
		must(t, r.node.DB.Append(audit.Record{Kind: audit.Request, Task: task, Method: "GET", URL: url, Verdict: "read"}))
	}
	first := r.propose("https://a.test/first", "", time.Hour)
	_, err := r.node.Proposals.Decide(first.Decide(api.Approve, ""), "bob")
	must(t, err)
	r.propose("https://a.test/unsent", "", time.Hour)
	read("t1", "https://a.test/before")
	read("t2", "https://a.test/another's")
	body := "<html>\x00\xff" + strings.Repeat("x", 1<<20)
	p := r.propose("https://a.test/second", body, time.Hour)
	read("t1", "https://a.test/after")

	shown := consoletest.Decode[console.Evidence](ann, "api/proposal?id="+p.ID, nil)
	reads, sent := shown.Reads.Items, shown.Sent.Items
	if len(reads) != 1 || reads[0].URL != "https://a.test/before" || len(sent) != 1 || sent[0].ID != first.ID {
		t.Errorf("reads %+v, sent %+v", reads, sent)
	}
	ann.Ask("api/proposal/sha256?id="+p.ID, nil).Is(t, 200, fmt.Sprintf("%x", sha256.Sum256([]byte(body))))
	file := ann.Ask("api/proposal/body?id="+p.ID+"&proof="+ann.Proof, nil, "Hutch-Proof", "").Is(t, 200)
	if file.Body != body || file.Header.Get("Content-Type") != "application/octet-stream" ||
		!strings.HasPrefix(file.Header.Get("Content-Disposition"), "attachment") {
		t.Errorf("the download has %d bytes, and %v", len(file.Body), file.Header)
	}
	ann.Ask("api/proposal/body?attachment=../../audit.key&id="+p.ID, nil).Is(t, 404)
}

func TestOnlyTheBodyItselfPassesForTheBody(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	ann := r.pair()
	// The rig's preview is the first 100 bytes, in capitals.
	for body, want := range map[string]bool{"THE SAME": true, "as long": false, strings.Repeat("X", 101): false} {
		p := r.propose("https://a.test/", body, time.Hour)
		if consoletest.Decode[console.Evidence](ann, "api/proposal?id="+p.ID, nil).Verbatim != want {
			t.Errorf("%q with the preview %q is not %v", body, p.Preview, want)
		}
	}
}

func TestListsArePagedAndLive(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	ann := r.pair()
	type news struct {
		Version string
		Waiting int
	}
	last := consoletest.Decode[news](ann, "api/changes", nil)
	for i := range console.PageSize + 1 {
		r.propose(fmt.Sprint("https://a.test/", i), "", time.Hour)
	}
	if now := consoletest.Decode[news](ann, "api/changes?after="+last.Version, nil); now.Version == last.Version || now.Waiting != console.PageSize {
		t.Errorf("after %+v came %+v", last, now)
	}
	first := consoletest.Decode[console.Page[api.Proposal]](ann, "api/proposals?all=1", nil)
	r.propose("https://a.test/newcomer", "", time.Hour)
	second := consoletest.Decode[console.Page[api.Proposal]](ann, "api/proposals?all=1&after="+first.Next, nil)
	if len(first.Items) != console.PageSize || len(second.Items) != 1 || second.Items[0].URL != "https://a.test/0" || second.Next != "" {
		t.Errorf("after %d came %+v", len(first.Items), second)
	}
	ann.Ask("api/tasks?after=x", nil).Is(t, 400, "no page")
}

func TestCSVHoldsNoFormula(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	details := map[string]string{
		"=1+1": "'=1+1", " @SUM(A1)": "' @SUM(A1)", "a;-2": "a;'-2", "\t+1": `\x09+1`, "a,\"b\"\n=c": `a,"b"\x0a=c`, "a=b-c": "a=b-c",
	}
	var records []audit.Record
	for range 200 { // more than one page of them
		for detail := range details {
			records = append(records, audit.Record{Kind: audit.Exec, Rule: details[detail], Detail: detail})
		}
	}
	must(t, r.node.DB.Append(records...))
	rows, err := csv.NewReader(strings.NewReader(r.pair().Ask("api/audit.csv?kind=exec", nil).Is(t, 200).Body)).ReadAll()
	must(t, err)
	if len(rows) != 1+len(records) {
		t.Fatalf("%d rows", len(rows))
	}
	for i, record := range records {
		if got := rows[len(records)-i][14]; got != details[record.Detail] {
			t.Fatalf("%q became %q", record.Detail, got)
		}
	}
}

func TestVerificationNoticesAChangedRecord(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	ann := r.pair()
	verify := func() (v console.Verification) {
		ann.Ask("api/verification", struct{}{}).Is(t, 200, console.Checking)
		consoletest.Eventually(t, "the check ends", func() bool {
			v = consoletest.Decode[console.Verification](ann, "api/verification", nil)
			return v.State != console.Checking
		})
		return v
	}
	if v := verify(); v.State != console.Verified || v.Records < 2 {
		t.Errorf("%+v", v)
	}
	must(t, r.node.DB.Commit(func(tx *audit.Tx) error { return rewriteFirst(tx.Tx) }))
	if v := verify(); v.State != console.Failed || !strings.Contains(v.Problems[0], "the log was changed") {
		t.Errorf("%+v", v)
	}
}

func rewriteFirst(tx *bolt.Tx) error {
	records := store.Records.In(tx)
	return records.Put(store.Key(1), []byte(strings.Replace(string(records.Get(store.Key(1))), "started", "stopped", 1)))
}

func TestHealthAndMetricsOnLoopback(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	v := r.invite("ann")
	r.propose("https://a.test/", "", time.Hour)
	v.Ask("healthz", nil).Is(t, 200, "ok")
	v.Ask("metrics", nil).Is(t, 200, `hutch_proposals_waiting{node="pi"} 1`, `hutch_tasks{node="pi",state="running"} 0`)
	v.Ask("metrics", nil, "Host", "rebound.test").Is(t, 401)
	r.configure("lisen: 1")
	v.Ask("healthz", nil).Is(t, 503)
	v.Ask("metrics", nil).Is(t, 200, "hutch_healthy 0")
}
