package nodeconsole

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/console"
	"github.com/hutch/hutch/internal/console/consoletest"
	"github.com/hutch/hutch/internal/units"
)

// add stores a proposal that has no body on the disk.
func (r *rig) add(p api.Proposal) api.Proposal {
	p.Node, p.Method, p.Approvers = "pi", "POST", 1
	e, err := r.node.Proposals.Add(&approval.Entry{Proposal: p}, nil, time.Hour, approval.Limits{Task: 1000, Node: 1000})
	must(r.t, err)
	return e.Proposal
}

func (r *rig) decide(p api.Proposal, verdict api.Verdict) {
	_, err := r.node.Proposals.Decide(p.Decide(verdict, ""), "bob")
	must(r.t, err)
}

func TestTheInboxFiltersBeyondOnePage(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	ann := r.pair()
	oldest := r.add(api.Proposal{Task: "t1", TaskName: "pump", Digest: "same"})
	unnamed := r.add(api.Proposal{Task: "t2", Digest: "same"})
	for i := range console.PageSize + 1 {
		r.add(api.Proposal{Task: "t3", TaskName: "valves", Digest: fmt.Sprint(i)})
	}
	ids := func(query string) (ids []string) {
		for _, row := range consoletest.Decode[console.Inbox](ann, "api/proposals?"+query, nil).Items {
			ids = append(ids, row.ID)
		}
		return ids
	}
	whole := consoletest.Decode[console.Inbox](ann, "api/proposals", nil)
	if len(whole.Items) != console.PageSize+3 || whole.Next != "" || !slices.Equal(whole.Tasks, []string{"pump", "t2", "valves"}) {
		t.Errorf("it has %d rows, of %q, and goes on at %q", len(whole.Items), whole.Tasks, whole.Next)
	}
	r.decide(unnamed, api.Deny)
	for query, want := range map[string][]string{
		"task=pump": {oldest.ID}, "task=t1": {oldest.ID}, "task=pum": nil, "task=t2": nil,
		"digest=same": {oldest.ID}, "digest=same&all=1": {unnamed.ID, oldest.ID}, "digest=same&task=valves": nil,
	} {
		if got := ids(query); !slices.Equal(got, want) {
			t.Errorf("%s finds %q, want %q", query, got, want)
		}
	}
	if got := ids("all=1"); len(got) != console.PageSize {
		t.Errorf("a page of all has %d rows", len(got))
	}

	rows := consoletest.Decode[console.Page[*console.Row]](ann, "api/proposals/rows?of="+unnamed.ID+"/,gone/,"+oldest.ID+"/", nil).Items
	if len(rows) != 3 || rows[0].State != api.Denied || rows[1] != nil || rows[2].State != api.Pending {
		t.Errorf("the rows are %+v", rows)
	}
	ann.Ask("api/proposals/rows?of="+strings.Repeat("a/,", 100)+"a/", nil).Is(t, 400, "at most 100")
}

func TestARowHasTheStartOfWhatWouldBeSent(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.propose("https://a.test/", "{\n  \"open\": true\n}"+strings.Repeat("x", 200), time.Hour)
	rows := consoletest.Decode[console.Inbox](r.pair(), "api/proposals", nil).Items
	if want := `{ "OPEN": TRUE }` + strings.Repeat("X", 64) + "…"; rows[0].Gist != want {
		t.Errorf("got %q, want %q", rows[0].Gist, want)
	}
}

func TestAProposalShowsWhatCameOfEachApprovedWrite(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	stuck, recalled := r.add(api.Proposal{Task: "t1", Digest: "1"}), r.add(api.Proposal{Task: "t1", Digest: "2"})
	refused, parents := r.add(api.Proposal{Task: "t1", Digest: "3"}), r.add(api.Proposal{Task: "t0", Digest: "4"})
	r.decide(stuck, api.Approve)
	r.decide(recalled, api.Approve)
	r.decide(parents, api.Approve)
	p := r.add(api.Proposal{Task: "t1", Digest: "5", AlreadySent: []api.EarlierWrite{{ID: parents.ID, State: api.Approved}}})
	for _, denied := range []api.Proposal{recalled, refused, parents} {
		r.decide(denied, api.Deny)
	}
	var got []string
	for _, w := range consoletest.Decode[console.Evidence](r.pair(), "api/proposal?id="+p.ID, nil).Sent.Items {
		got = append(got, fmt.Sprint(w.ID, " ", w.State, " ", w.Left()))
	}
	if want := []string{recalled.ID + " denied false", stuck.ID + " approved false", parents.ID + " denied false"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestABrowserDecidesForATime(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	ann := r.pair()
	p := r.add(api.Proposal{Task: "t1", TaskName: "pump", Owner: "bob", Digest: "1"})
	denyFor := func(length time.Duration) consoletest.Answer {
		decision := p.Decide(api.Deny, "")
		decision.For = units.Duration(length)
		return ann.Ask("api/act", console.Action{Kind: "decide", Decision: decision})
	}
	denyFor(8*24*time.Hour).Is(t, 400, "1s to 7d")
	denyFor(time.Hour).Is(t, 200, "denied by ann", `"for":"1h"`)
}
