package audit

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hutch/hutch/internal/store"
)

const (
	prunedRun = "1cf135aaaaaa"
	keptRun   = "2b7700bbbbbb"
	impostor  = "3d9900cccccc" // it is named as the first one's id
)

func searchedLog(t *testing.T) *DB {
	l := openLog(t, t.TempDir())
	t.Cleanup(func() { check(l.Close()) })
	check(l.Commit(func(tx *Tx) error {
		check(store.Tasks.Put(tx.Tx, impostor, map[string]string{"name": prunedRun}))
		return store.Tasks.Put(tx.Tx, keptRun, map[string]string{"name": "Greenhouse"})
	}))
	check(l.Append(
		Record{Kind: Task, Task: prunedRun, State: "queued", Digest: "abc403abc403", Detail: "greenhouse at 06:00"},
		Record{Kind: Request, Task: prunedRun, Method: "GET", URL: "https://a.test/Ärger?a&b=<c>", Verdict: "read",
			Status: 200, Secret: "TOKEN", Blanked: true},
		Record{Kind: Request, Task: keptRun, Method: "POST", URL: "https://pump.test/run", Verdict: "write", Proposal: "9e0c11dddddd"},
		Record{Kind: Decision, Task: keptRun, Method: "POST", Verdict: "deny", State: "denied", Proposal: "9e0c11dddddd", Principal: "ada", Detail: `say "no"`},
		Record{Kind: Request, Task: impostor, Method: "DELETE", URL: "https://a.test/", Verdict: "deny", Status: 403},
		Record{Kind: Request, Task: impostor, Method: "GET", URL: "https://b.test/", Verdict: "deny", Status: 403},
		Record{Kind: Connection, Task: impostor, Sent: new(int64(1536)), Received: new(int64(1010))},
	))
	return l
}

func TestASearchFindsWhatPeopleSee(t *testing.T) {
	l := searchedLog(t)
	all := must(l.Query(Query{Limit: 7})).Records
	first := all[6].Seq
	for _, c := range []struct {
		Query
		want string // the records above, counted from 1
	}{
		{Query{Task: "greenhouse"}, "1234"},
		{Query{Task: "green"}, ""},
		{Query{Task: "1cf1"}, "12"},
		{Query{Task: "3d"}, ""}, // a name, though an id starts so
		{Query{Task: prunedRun}, "12"},
		{Query{Text: "GREENhouse"}, "1234"},
		{Query{Text: "greenhouse post"}, "34"},
		{Query{Text: "greenhouse delete"}, ""},
		{Query{Text: "post"}, "34"},
		{Query{Text: "2b77"}, "34"},
		{Query{Text: "9e0c11"}, "34"},
		{Query{Text: "403"}, "56"},
		{Query{Text: "abc403"}, "1"},
		{Query{Text: "read GET https://a.test/ärger?a&b=<c> answered 200 · with secret TOKEN · a secret was blanked in the reply"}, "2"},
		{Query{Text: "read GET https://a.test/Ärger?a&b=<c> -> 200 secret TOKEN blanked"}, "2"},
		{Query{Text: `deny by ada · say "no" · proposal`}, "4"},
		{Query{Text: "sent 1.5 KiB · received 1,010 bytes"}, "7"},
		{Query{Text: "sent 1.5KiB, received 1010B"}, "7"},
		{Query{Text: all[0].Time.Local().Format(time.DateTime) + " connection"}, "7"},
		{Query{Text: `"proposal":"9e0c11dddddd"`, Kind: "request"}, "3"},
		{Query{Text: "verdict"}, ""},
		{Query{Writes: true}, "345"},
		{Query{Denied: true}, "456"},
		{Query{Writes: true, Denied: true, Task: "greenhouse"}, "4"},
		{Query{Since: all[6].Time, Task: impostor}, "567"},
		{Query{Since: all[0].Time.Add(time.Hour)}, ""},
	} {
		got := ""
		for c.Limit = 2; ; {
			page := must(l.Query(c.Query))
			for _, r := range page.Records {
				got = fmt.Sprint(r.Seq-first+1, got)
			}
			if c.Before = page.Next; page.Next == 0 {
				break
			}
		}
		if got != c.want {
			t.Errorf("%+v finds %q, want %q", c.Query, got, c.want)
		}
	}
}

func TestASearchThatGoesForwardsLearnsNamesOnItsWay(t *testing.T) {
	search := Query{Task: "greenhouse"}.Search(Names{Stored: func(string) (string, bool) { return "", false }})
	found := 0
	for _, line := range export(searchedLog(t))[1:] {
		if search.Matches("", []byte(line)) {
			found++
		}
	}
	if found != 2 {
		t.Errorf("it finds %d records of the run that was pruned, want 2", found)
	}
}

func TestASearchIsBounded(t *testing.T) {
	search := Query{Text: "answered"}.Search(Names{Stored: func(string) (string, bool) { return "job", true }})
	looked := 0
	for ; !search.Spent() && looked < MaxScan; looked++ {
		search.Matches("", fmt.Appendf(nil, `{"task":"%012x"}`, looked))
	}
	if looked > MaxScan/10 || len(search.stored) > 4096 {
		t.Errorf("one page decodes %d records, and holds %d names", looked, len(search.stored))
	}
	wantError(t, Query{Text: strings.Repeat("a ", 65)}.Check(), "64 words")
}

func TestSinceIsAnAgeOrADate(t *testing.T) {
	now := time.Date(2026, 5, 3, 12, 0, 0, 0, time.FixedZone("", 3600))
	for given, want := range map[string]string{
		"2h": "05-03 09:00", "2 days": "05-01 11:00", "2026-05-01": "04-30 23:00", "2026-05-01 14:30": "05-01 13:30", "2026-05-01T14:30:00.5Z": "05-01 14:30",
	} {
		if got := must(ParseSince(given, now)).UTC().Format("01-02 15:04"); got != want {
			t.Errorf("%s is %s, want %s", given, got, want)
		}
	}
	_, err := ParseSince("yesterday", now)
	wantError(t, err, "write 2h")
}
