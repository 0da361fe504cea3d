package console

import (
	"crypto/sha256"
	"encoding/csv"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/store"
)

func TestADecisionThatComesTooLateSaysWhatHappened(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	ann := r.pair("ann")
	decide := func(p api.Proposal, verdict api.Verdict, reason string) answer {
		return ann.ask("api/act", Action{Kind: "decide", Decision: p.Decide(verdict, reason)})
	}
	p := r.propose("https://a.test/1", "", time.Hour)
	older := p
	older.Revision--
	decide(older, api.Approve, "").is(t, 409, "look at revision 1")
	decide(p, api.Deny, strings.Repeat("x", 3000)).is(t, 400, "longer than")
	decide(p, api.Deny, "not today").is(t, 200, "denied by ann: not today")
	decide(p, api.Approve, "").is(t, 409, "it is denied")
	decide(r.propose("https://a.test/2", "", time.Nanosecond), api.Approve, "").is(t, 409, "it is expired")
	decide(api.Proposal{ID: "nothing"}, api.Approve, "").is(t, 404)
	if votes := decode[Page[Record]](ann, "api/audit?kind=decision", nil).Items; len(votes) != 1 {
		t.Errorf("the log has %+v", votes)
	}
}

func TestAProposalComesWithWhatLedToIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	ann := r.pair("ann")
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

	shown := decode[evidence](ann, "api/proposal?id="+p.ID, nil)
	if reads, sent := shown.Reads.Items, shown.Sent.Items; len(reads) != 1 || reads[0].URL != "https://a.test/before" || len(sent) != 1 || sent[0].ID != first.ID {
		t.Errorf("reads %+v, sent %+v", reads, sent)
	}
	ann.ask("api/proposal/sha256?id="+p.ID, nil).is(t, 200, fmt.Sprintf("%x", sha256.Sum256([]byte(body))))
	file := ann.ask("api/proposal/body?id="+p.ID+"&proof="+ann.proof, nil, "Hutch-Proof", "").is(t, 200)
	if file.body != body || file.header.Get("Content-Type") != "application/octet-stream" || !strings.HasPrefix(file.header.Get("Content-Disposition"), "attachment") {
		t.Errorf("the download has %d bytes, and %v", len(file.body), file.header)
	}
	ann.ask("api/proposal/body?attachment=../../audit.key&id="+p.ID, nil).is(t, 404)
}

func TestOnlyTheBodyItselfPassesForTheBody(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	ann := r.pair("ann")
	// The rig's preview is the first 100 bytes, in capitals.
	for body, want := range map[string]bool{"THE SAME": true, "as long": false, strings.Repeat("X", 101): false} {
		p := r.propose("https://a.test/", body, time.Hour)
		if decode[evidence](ann, "api/proposal?id="+p.ID, nil).Verbatim != want {
			t.Errorf("%q with the preview %q is not %v", body, p.Preview, want)
		}
	}
}

func TestListsArePagedAndLive(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	ann := r.pair("ann")
	type news struct {
		Version string
		Waiting int
	}
	last := decode[news](ann, "api/changes", nil)
	for i := range pageSize + 1 {
		r.propose(fmt.Sprint("https://a.test/", i), "", time.Hour)
	}
	if now := decode[news](ann, "api/changes?after="+last.Version, nil); now.Version == last.Version || now.Waiting != pageSize {
		t.Errorf("after %+v came %+v", last, now)
	}
	first := decode[Page[api.Proposal]](ann, "api/proposals", nil)
	r.propose("https://a.test/newcomer", "", time.Hour)
	second := decode[Page[api.Proposal]](ann, "api/proposals?after="+first.Next, nil)
	if len(first.Items) != pageSize || len(second.Items) != 1 || second.Items[0].URL != "https://a.test/0" || second.Next != "" {
		t.Errorf("after %d came %+v", len(first.Items), second)
	}
	ann.ask("api/tasks?after=x", nil).is(t, 400, "no page")
}

func TestCSVHoldsNoFormula(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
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
	rows, err := csv.NewReader(strings.NewReader(r.pair("ann").ask("api/audit.csv?kind=exec", nil).is(t, 200).body)).ReadAll()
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
	r := newRig(t, "")
	ann := r.pair("ann")
	verify := func() (v Verification) {
		ann.ask("api/verification", struct{}{}).is(t, 200, checking)
		eventually(t, "the check ends", func() bool {
			v = decode[Verification](ann, "api/verification", nil)
			return v.State != checking
		})
		return v
	}
	if v := verify(); v.State != verified || v.Records < 2 {
		t.Errorf("%+v", v)
	}
	must(t, r.node.DB.Commit(func(tx *audit.Tx) error { return rewriteFirst(tx.Tx) }))
	if v := verify(); v.State != failed || !strings.Contains(v.Problems[0], "the log was changed") {
		t.Errorf("%+v", v)
	}
}

func rewriteFirst(tx *bolt.Tx) error {
	records := store.Records.In(tx)
	return records.Put(store.Key(1), []byte(strings.Replace(string(records.Get(store.Key(1))), "started", "stopped", 1)))
}

func TestALogsTailIsBounded(t *testing.T) {
	var past tail
	for i := range 1000 {
		past.add(piece{Data: fmt.Appendf(make([]byte, 1000), "%d", i)})
	}
	if last := past.pieces[len(past.pieces)-1].Data; !past.cut || len(past.pieces) > maxTail/1000 || !strings.HasSuffix(string(last), "999") {
		t.Errorf("it holds %d pieces, cut: %v", len(past.pieces), past.cut)
	}
}

func TestThePagesNeedNothingFromOutside(t *testing.T) {
	outside := regexp.MustCompile(`https?://[^"]*`)
	files, err := web.ReadDir("web")
	must(t, err)
	for _, file := range files {
		content, _ := web.ReadFile("web/" + file.Name())
		for _, address := range outside.FindAllString(string(content), -1) {
			if address != "http://www.w3.org/2000/svg" { // a name, which is never fetched
				t.Errorf("%s names %s", file.Name(), address)
			}
		}
	}
}
