package hub

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/eventlog"
	"github.com/hutch/hutch/internal/mqtt"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/report"
)

// reader is a client that keeps its cursor.
type reader struct {
	f     *fleet
	after string
}

// reader starts at the log's end.
func (f *fleet) reader() *reader { return &reader{f, f.Status().Cursor} }

func (r *reader) read(query string) (events []api.NodeEvent) {
	r.f.t.Helper()
	reply := r.f.ask("GET /v1/events?after=" + r.after + query)
	if reply.Code != http.StatusOK {
		r.f.t.Fatalf("got %d %s", reply.Code, reply.Body)
	}
	for line := range strings.Lines(reply.Body.String()) {
		var e api.NodeEvent
		must(r.f.t, json.Unmarshal([]byte(line), &e))
		events, r.after = append(events, e), e.Cursor
	}
	return events
}

// want takes the start of "KIND NODE DETAIL" for each new event.
func (r *reader) want(when string, want ...string) {
	r.f.t.Helper()
	var got []string
	events := r.read("")
	matches := len(events) == len(want)
	for i, e := range events {
		got = append(got, e.Kind+" "+e.Node+" "+e.Detail())
		matches = matches && strings.HasPrefix(got[i], want[i])
	}
	if !matches {
		r.f.t.Errorf("%s: got the events %q, want %q", when, got, want)
	}
}

// wantGone checks that the cursor is refused, and takes the one that the error offers.
func (r *reader) wantGone(why string, query ...string) {
	r.f.t.Helper()
	reply := r.f.ask("GET /v1/events?after=" + r.after + strings.Join(query, ""))
	offer := regexp.MustCompile(`go on after (\S+)\)","code":"cursor_gone"`).FindStringSubmatch(reply.Body.String())
	if reply.Code != http.StatusGone || offer == nil || !strings.Contains(reply.Body.String(), why) {
		r.f.t.Fatalf("got %d %s, want %q", reply.Code, reply.Body, why)
	}
	r.after = offer[1]
}

func taskIn(state api.State, id string, seq int64, attempt, result string) part {
	task := report.Task{Task: api.Task{Name: "look", State: state}, Version: attempt}
	if result != "" {
		task.Result = json.RawMessage(result)
	}
	return document(report.KindTask, id, seq, task)
}

func (b *board) proposalIn(state api.ProposalState, revision int, seq int64) part {
	p := api.Proposal{ID: "p1", Task: "t1", Node: b.keys.Name, State: state, Revision: revision, Method: "POST", URL: "https://a.test/x"}
	return document(report.KindProposal, p.ID, seq, b.sign(message.KindProposal, p, nil))
}

// joinOnline returns a node that has had its first events.
func (f *fleet) joinOnline(name string) *board {
	b := f.join(name)
	b.status(report.Status{Online: true, Session: "first", Number: 1})
	return b
}

func TestEachEndOfATaskIsOneEvent(t *testing.T) {
	f := newFleet(t)
	pi := f.joinOnline("pi")
	r := f.reader()
	running, ended := taskIn(api.Running, "t1", 5, "0", ""), taskIn(api.Succeeded, "t1", 5, "0", `{"n":12345678901234567890123}`)
	pi.report(running)
	r.want("while it runs")
	pi.report(ended)
	r.want("at its end", `task pi look t1 succeeded; {"n":12345678901234567890123}`)

	pi.report(ended)
	pi.report(running) // a late copy of an earlier report
	f.restart()
	pi.report(ended)
	r.want("after reports that came again, and a restart")

	pi.report(taskIn(api.Failed, "t1", 9, "1", ""))
	r.want("after a rewind", "task pi look t1 failed")
	if task, err := f.Tasks.Find("t1"); err != nil || task.Result != nil {
		t.Errorf("after the rewind it has the result %s (%v)", task.Result, err)
	}

	restored := pi.restored()
	restored.enrol()
	restored.report(taskIn(api.Failed, "t1", 9, "1", ""))
	r.want("from a node with a new address", "left pi replaced", "joined pi", "online pi")
	f.wantTrueUsage()
}

func TestATaskThatEndedBeforeThereWereEventsGetsNone(t *testing.T) {
	f := newFleet(t)
	pi := f.joinOnline("pi")
	must(t, f.db.commit(func(tx *bolt.Tx) error {
		old := report.Task{Task: api.Task{State: api.Succeeded}, Version: "0"}
		return taskTable.put(tx, &row[report.Task]{Key: keyOf("t1", pi.signer.Name), Seq: 3, Value: old})
	}))
	r := f.reader()
	pi.report(taskIn(api.Succeeded, "t1", 4, "0", ""))
	r.want("when it is sent again")
}

func TestTasksThatTheHubEndsAreEvents(t *testing.T) {
	f := newFleet(t)
	pi := f.joinOnline("pi")
	r := f.reader()
	refused := pi.post(f.admin, message.KindDispatch, message.Dispatch{Task: json.RawMessage(`{"name":"a"}`)})
	answer := document(report.KindAnswer, refused, 1, report.Answer{Kind: message.KindDispatch, State: report.Refused, Reason: "no policy"})
	pi.report(answer)
	pi.report(answer, taskIn(api.Running, "t1", 2, "0", ""))
	r.want("after a refusal", "task pi a "+refused+" failed with exit code 125; pi did not run it: no policy")
	must(t, errors.Join(f.Membership.Revoke("pi"), f.Membership.Revoke("pi")))
	pi.status(report.Status{Session: "first"})
	r.want("after a revocation", "task pi look t1 failed with exit code 125; its node has been revoked", "left pi revoked")
}

func TestANodeCannotSendAResultThatATaskCouldNot(t *testing.T) {
	f := newFleet(t)
	pi := f.joinOnline("pi")
	r := f.reader()
	pi.report(taskIn(api.Succeeded, "t1", 1, "0", strings.Repeat("[", 9000)+strings.Repeat("]", 9000)))
	r.want("for a deep one", "task pi look t1 succeeded; /out/result.json is not taken: it nests")
	pi.report(taskIn(api.Succeeded, "t2", 1, "0", `"`+filler(100<<10)+`"`))
	r.want("for a large one", "task pi look t2 succeeded; /out/result.json is not taken: it is too large")
}

func TestEachStateOfAProposalIsOneEvent(t *testing.T) {
	f := newFleet(t)
	pi := f.joinOnline("pi")
	r := f.reader()
	pi.report(pi.proposalIn(api.Pending, 1, 1))
	pi.report(pi.proposalIn(api.Pending, 1, 2)) // as after one of two votes
	pi.report(pi.proposalIn(api.Pending, 2, 3))
	pi.report(pi.proposalIn(api.Sent, 2, 4))
	pi.report(pi.proposalIn(api.Pending, 1, 1), pi.proposalIn(api.Sent, 2, 4))
	r.want("in its life", "proposal pi p1 is pending: POST https://a.test/x", "proposal pi p1 is pending", "proposal pi p1 is sent")
}

func (b *board) retain(s report.Status) {
	topic := message.Topic(b.f.id, b.keys.Name, message.TopicStatus)
	must(b.f.t, b.f.Receiver.Take(mqtt.Message{Topic: topic, Payload: b.sign(message.KindStatus, s, nil), Retained: true}))
	b.f.drain()
}

// callInVain is the roll call of a hub that has just connected, which no node answers.
func (f *fleet) callInVain() {
	calls, now := f.Receiver.reports.rollCall, time.Now()
	calls.askAll(now)
	for hour := range mostGreetings {
		calls.round(now.Add(time.Duration(hour+1) * time.Hour))
		f.drain()
	}
}

func TestComingAndGoingOutlastRestarts(t *testing.T) {
	f := newFleet(t)
	r := f.reader()
	pi := f.join("pi")
	up := report.Status{Online: true, Session: "a", Number: 1}
	pi.status(up)
	r.want("at first", "joined pi", "online pi")

	f.restart()
	pi.retain(up)
	pi.status(up)
	f.Nodes.markOffline(func(string) bool { return true }) // the hub loses its broker
	must(t, f.Events.catchUp(time.Now()))
	pi.status(up)
	r.want("while only the hub was away")

	pi.status(report.Status{Session: "a"})
	f.restart()
	pi.retain(report.Status{Session: "a"})
	r.want("after its will", "offline pi")

	up.Session = "b"
	pi.status(up)
	f.restart()
	f.callInVain()
	r.want("after it left unseen", "online pi", "offline pi")

	f.restart()
	pi.retain(up)
	f.callInVain()
	r.want("with a stale status at the broker")
}

func TestEachChangeOfProblemsIsOneEvent(t *testing.T) {
	f := newFleet(t)
	pi := f.joinOnline("pi")
	r := f.reader()
	troubled := report.Status{Online: true, Session: "first", Number: 2, Seq: 1, Problems: []string{"too hot"}}
	pi.status(troubled)
	f.restart()
	pi.status(troubled)
	pi.send(report.Report{Problems: &report.Problems{Seq: 2, List: []string{"too hot", "runs fail"}}})
	r.want("as they grow", "problems pi too hot", "problems pi too hot; runs fail")
	pi.send(report.Report{Problems: &report.Problems{Seq: 3}})
	if body := f.ask("GET /v1/events?after=" + r.after).Body.String(); !strings.Contains(body, `"problems":[]`) {
		t.Errorf("once they are over, the events are %s", body)
	}
}

func (b *board) flap(times int) {
	for i := range times {
		session := message.NewID()
		b.status(report.Status{Online: true, Session: session, Number: 1, Problems: []string{fmt.Sprint("problem ", i)}})
		b.status(report.Status{Session: session})
	}
}

func TestAFlappingNodeCannotFillTheLog(t *testing.T) {
	f := newFleetWithQuota(t)
	pi := f.join("pi")
	r, stored := f.reader(), pi.view().Stored
	pi.flap(100)
	if events := r.read(""); len(events) != 2*eventlog.Burst || pi.view().Stored != stored {
		t.Errorf("it made %d events, and its quota went from %d to %d", len(events), stored, pi.view().Stored)
	}
	f.restart()
	later := time.Now().Add(eventlog.Interval)
	must(t, errors.Join(f.Events.catchUp(time.Now()), f.Events.catchUp(later), f.Events.catchUp(later.Add(time.Hour))))
	r.want("later", "offline pi earlier changes left out: 179", "problems pi problem 99; earlier changes left out: 79")
}

func TestANodesOwnEventsSlowDownAtTheirShareUntilTheyExpire(t *testing.T) {
	f := newFleetWithQuota(t)
	pi := f.join("pi")
	r, now := f.reader(), time.Now()
	flapFor := func(days int) (events int) {
		must(t, f.db.commit(func(tx *bolt.Tx) (err error) {
			for i := range days * 24 * 4 {
				now = now.Add(eventlog.Interval)
				err = errors.Join(err, f.Events.review(tx, pi.signer.Name, []string{api.EventOnline, api.EventOffline}[i%2], now))
			}
			return err
		}))
		return len(r.read(""))
	}
	if first, later := flapFor(30), flapFor(10); first > testQuota/16/entryOverhead || later != 10 {
		t.Errorf("it made %d events in a month, and %d in the next ten days", first, later)
	}
	must(t, f.db.commit(func(tx *bolt.Tx) error {
		_, err := dropEnded(tx, now)
		return err
	}))
	if again := flapFor(1); again < 90 {
		t.Errorf("once those had expired, it made %d in a day", again)
	}
}

func (f *fleet) expireAll() {
	must(f.t, f.db.commit(func(tx *bolt.Tx) error {
		_, err := dropEnded(tx, time.Now().Add(time.Hour))
		return err
	}))
}

func TestAnExpiredCursorIsRefused(t *testing.T) {
	f := newFleet(t)
	behind := f.reader()
	pi := f.joinOnline("pi")
	pi.report(taskIn(api.Succeeded, "t1", 1, "0", ""))
	upToDate := f.reader()
	f.expireAll()
	f.restart()
	pi.report(taskIn(api.Succeeded, "t2", 2, "0", ""))
	upToDate.want("after the last that was removed", "task pi look t2")
	behind.wantGone("have been removed, 3 in all")
	behind.want("from the cursor that was offered", "task pi look t2")
	f.wantTrueUsage()
}

func TestAFilterIsRefusedOnlyIfAMatchHasExpired(t *testing.T) {
	f := newFleet(t)
	pi, other := f.joinOnline("pi"), f.joinOnline("other")
	pi.report(taskIn(api.Failed, "t1", 1, "0", ""))
	after := f.reader().after
	pi.report(taskIn(api.Succeeded, "t2", 2, "0", ""))
	other.report(taskIn(api.Failed, "t3", 1, "0", ""))
	f.expireAll()
	f.restart()
	pi.report(taskIn(api.Failed, "t4", 3, "0", ""), pi.proposalIn(api.Pending, 1, 4))
	for query, cursor := range map[string]string{"&kind=failure&node=pi": after, "&kind=proposal&kind=online": after, "&kind=proposal": eventlog.Start} {
		if events := (&reader{f, cursor}).read(query); len(events) != 1 {
			t.Errorf("%s: got %+v", query, events)
		}
	}
	for _, query := range []string{"", "&kind=failure", "&kind=task&node=pi", "&node=other"} {
		(&reader{f, after}).wantGone("have been removed", query)
	}
	(&reader{f, eventlog.Start}).wantGone("have been removed", "&kind=online")
}

func TestARebuiltHubRefusesTheCursorsOfTheLostOne(t *testing.T) {
	f := newFleet(t)
	f.joinOnline("pi")
	lost := f.reader().after
	must(t, errors.Join(f.Close(), os.Remove(f.dir.Path("hub.db"))))
	f.open(f.dir)
	(&reader{f, lost}).wantGone("a rebuild")

	pi := f.joinOnline("pi")
	pi.report(taskIn(api.Succeeded, "t1", 1, "0", "")) // the log grows past the cursor's number
	r := &reader{f, lost}
	r.wantGone("a rebuild")
	r.want("from the cursor that was offered", "joined pi", "online pi", "task pi look t1")

	f.expireAll()
	(&reader{f, lost}).wantGone("a rebuild", "&kind=joined")
}

// backUp returns a function that restores the hub as it is now.
func (f *fleet) backUp() (restore func()) {
	copied := f.t.TempDir() + "/hub.db"
	must(f.t, f.View(func(tx *bolt.Tx) error { return tx.CopyFile(copied, 0o600) }))
	return func() {
		must(f.t, errors.Join(f.Close(), os.Rename(copied, f.dir.Path("hub.db"))))
		_, err := NewEpoch(f.dir)
		must(f.t, err)
		f.open(f.dir)
	}
}

func TestAReaderThatMissedTwoRestoresGoesOnFromTheFirst(t *testing.T) {
	f := newFleet(t)
	pi := f.joinOnline("pi")
	restore := f.backUp()
	for i := range 5 {
		pi.report(taskIn(api.Succeeded, fmt.Sprint("lost", i), 1, "0", ""))
	}
	r := f.reader()
	restore()
	pi.report(taskIn(api.Succeeded, "between", 2, "0", ""))
	f.backUp()()
	r.wantGone("from before a restore")
	r.want("from the cursor that was offered", "gap", "task pi look between", "gap")

	f.expireAll()
	(&reader{f, eventlog.Start}).wantGone("have been removed", "&kind=proposal") // a gap matches every filter
}

func TestARestoreIsNoSilentGap(t *testing.T) {
	for _, withEpoch := range []bool{true, false} {
		t.Run(fmt.Sprint("with hutch restore ", withEpoch), func(t *testing.T) {
			f := newFleet(t)
			pi := f.joinOnline("pi")
			behind, copied := f.reader(), t.TempDir()+"/hub.db"
			must(t, f.View(func(tx *bolt.Tx) error { return tx.CopyFile(copied, 0o600) }))
			pi.report(taskIn(api.Succeeded, "lost", 1, "0", ""))
			ahead := f.reader()

			must(t, errors.Join(f.Close(), os.Rename(copied, f.dir.Path("hub.db"))))
			if withEpoch {
				_, err := NewEpoch(f.dir)
				must(t, err)
			}
			f.open(f.dir)
			pi.report(taskIn(api.Succeeded, "t1", 2, "0", ""), taskIn(api.Succeeded, "t2", 2, "0", "")) // the log grows past the cursor's number
			ahead.wantGone("from before a restore")
			if !withEpoch {
				ahead.want("from the oldest", "joined", "online", "task pi look t1", "task pi look t2")
				return
			}
			ahead.want("from the restore", "gap  the hub was restored", "task pi look t1", "task pi look t2")
			if events := behind.read("&kind=offline&node=pi"); len(events) != 1 || events[0].Kind != api.EventGap {
				t.Errorf("a reader with filters got %+v", events)
			}
		})
	}
}

func TestFiltersOfEvents(t *testing.T) {
	f := newFleet(t)
	pi, other := f.joinOnline("pi"), f.joinOnline("other")
	pi.report(taskIn(api.Succeeded, "t1", 1, "0", ""), taskIn(api.Failed, "t2", 1, "0", ""))
	other.report(taskIn(api.Failed, "t3", 1, "0", ""))
	for query, want := range map[string]int{"": 7, "&node=PI": 4, "&kind=task": 3, "&kind=failure&node=pi": 1, "&kind=joined&kind=failure": 4} {
		if got := (&reader{f: f}).read(query); len(got) != want {
			t.Errorf("%s: got %d events, want %d", query, len(got), want)
		}
	}
	for query, want := range map[string]string{"kind=tasks": "did you mean task?", "node=pj": "did you mean pi?", "after=7": "is not a cursor"} {
		if reply := f.ask("GET /v1/events?" + query); reply.Code/100 != 4 || !strings.Contains(reply.Body.String(), want) {
			t.Errorf("%s: got %d %s", query, reply.Code, reply.Body)
		}
	}
}

func TestAStreamEndsWithItsCallersKey(t *testing.T) {
	f := newFleet(t)
	pi, ada := f.joinOnline("pi"), newSigner("ada")
	must(t, f.Membership.SetRoster(f.roster(2, message.Operator{Name: ada.Name, Key: ada.Public(), Roles: []message.Role{message.RoleApprove}})))
	pi.roster = 2
	server := httptest.NewServer(f.API())
	defer server.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	path := "/v1/events?follow=1&kind=task"
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, server.URL+path, nil)
	must(t, err)
	call := message.Message{To: message.Hub, Kind: message.KindCall, Expires: time.Now().Add(5 * time.Minute).Unix()}
	request.Header.Set("Authorization", "Bearer "+string(f.sign(ada, call, "GET "+path, nil)))
	reply, err := server.Client().Do(request)
	must(t, err)
	defer reply.Body.Close()
	lines := bufio.NewScanner(reply.Body)

	pi.report(taskIn(api.Succeeded, "t1", 1, "0", ""))
	if !lines.Scan() || !strings.Contains(lines.Text(), `"t1"`) {
		t.Fatalf("got %q (%v)", lines.Text(), lines.Err())
	}
	must(t, f.Membership.SetRoster(f.roster(3)))
	pi.report(taskIn(api.Succeeded, "t2", 2, "0", ""))
	if lines.Scan() || !strings.Contains(reply.Trailer.Get(api.ErrorTrailer), "revoked") {
		t.Errorf("after the revocation it got %q, and the trailer %v", lines.Text(), reply.Trailer)
	}
}
