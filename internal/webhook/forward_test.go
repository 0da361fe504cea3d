package webhook

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/eventlog"
	"github.com/hutch/hutch/internal/store"
)

type testLog struct {
	eventlog.Log
	t *testing.T
}

func newLog(t *testing.T, local bool) testLog {
	db, err := store.OpenWith(t.TempDir()+"/db", []store.Bucket{store.Meta, eventlog.Bucket})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	return testLog{eventlog.Log{View: db.View, Update: db.Update, Local: local}, t}
}

func (l testLog) change(change func(*bolt.Tx) error) {
	if err := l.Update(change); err != nil {
		l.t.Fatal(err)
	}
}

func (l testLog) add(e api.NodeEvent) {
	l.change(func(tx *bolt.Tx) error {
		_, err := eventlog.Add(tx, e)
		return err
	})
}

func (l testLog) end(id string, state api.State) {
	l.add(api.NodeEvent{Kind: api.EventTask, Node: "pi", Task: &api.Task{ID: id, State: state}})
}

// drain forwards until nothing waits but for a hook that fails.
func drain(t *testing.T, f *Forwarder, now time.Time, hooks ...config.Webhook) Outcome {
	for ; ; f.Wait() {
		if outcome := f.Forward(t.Context(), hooks, "https://pi.test/", now); !outcome.Posting {
			return outcome
		}
	}
}

func (r *receiver) taking(kinds ...string) config.Webhook {
	return config.Webhook{URL: r.url, Format: "json", Kinds: kinds}
}

func (r *receiver) answer(status int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.status = status
}

// wantEvents takes the id of each task, and the kind of any other event.
func (r *receiver) wantEvents(t *testing.T, when, want string) {
	t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	var got []string
	for _, body := range r.bodies {
		var e api.NodeEvent
		if _ = json.Unmarshal([]byte(body), &e); e.Task != nil {
			e.Kind = e.Task.ID
		}
		got = append(got, e.Kind)
	}
	if strings.Join(got, " ") != want {
		t.Errorf("%s: got %q, want %q", when, got, want)
	}
}

func TestEventsWaitOutAnOutageAndARestart(t *testing.T) {
	log, now := newLog(t, false), time.Now()
	down, failures, plain := newReceiver(t, http.StatusBadGateway), newReceiver(t, http.StatusOK), newReceiver(t, http.StatusOK)
	hooks := []config.Webhook{down.taking("task", "offline"), failures.taking("approval", "failure"), plain.taking()}
	log.end("before", api.Failed)
	f := NewForwarder(log.Log)
	log.end("a", api.Succeeded)
	log.add(api.NodeEvent{Kind: api.EventOffline})
	log.end("b", api.Failed)
	if outcome := drain(t, f, now, hooks...); outcome.Waiting != 3 || fmt.Sprint(outcome.Err) != "webhook 1: it answered 502" {
		t.Errorf("%+v", outcome)
	}
	drain(t, f, now, hooks...)
	down.expect(t, "before the pause is over", 1, 0)

	log.end("c", api.Failed)
	down.answer(http.StatusOK)
	for range 2 {
		if outcome := drain(t, NewForwarder(log.Log), now, hooks...); outcome != (Outcome{}) {
			t.Errorf("%+v", outcome)
		}
	}
	down.wantEvents(t, "after two restarts", "a offline b c")
	failures.wantEvents(t, "beside it", "b c")
	plain.expect(t, "a hook with no kinds", 0, 0)

	newTimeline(t, hooks...).pass(time.Minute, Notice{Proposal: "p"})
	down.expect(t, "a hook without approval", 5, 4)
	failures.expect(t, "a hook with approval", 3, 3)
	plain.expect(t, "a hook with no kinds", 1, 1)
}

func TestAHookThatFallsBehindTheLogIsToldOfTheGap(t *testing.T) {
	log, r := newLog(t, false), newReceiver(t, http.StatusOK)
	f := NewForwarder(log.Log)
	drain(t, f, time.Now(), r.taking("task"))
	log.end("a", api.Succeeded)
	log.end("b", api.Succeeded)
	log.change(func(tx *bolt.Tx) error {
		return eventlog.DropOldest(tx, func(e api.NodeEvent, _ int64) bool { return e.Task.ID == "a" })
	})
	drain(t, f, time.Now(), r.taking("task"))
	r.wantEvents(t, "after an event expired", "gap b")
}

func TestAHoleInTheLogIsAGap(t *testing.T) {
	log, r := newLog(t, false), newReceiver(t, http.StatusOK)
	f := NewForwarder(log.Log)
	for _, id := range []string{"a", "b", "c", "d"} {
		log.end(id, api.Succeeded)
	}
	log.change(func(tx *bolt.Tx) error {
		rows := eventlog.Bucket.In(tx).Cursor()
		last, _ := rows.Last()
		rows.Seek(store.Key(2))
		return errors.Join(rows.Delete(), eventlog.Bucket.In(tx).Put(last, []byte("{")))
	})
	drain(t, f, time.Now(), r.taking("task"))
	r.wantEvents(t, "after damage", "a gap c gap")
}

func TestANodeKeepsAnEventUntilEveryHookHasIt(t *testing.T) {
	log, up, down, now := newLog(t, true), newReceiver(t, http.StatusOK), newReceiver(t, http.StatusBadGateway), time.Now()
	kept := func() (bytes int64) {
		_ = log.View(func(tx *bolt.Tx) error {
			bytes = eventlog.Bytes(tx)
			return nil
		})
		return bytes
	}
	log.end("a", api.Succeeded)
	f := NewForwarder(log.Log)
	drain(t, f, now, up.taking("task"), down.taking("task"))
	if kept() == 0 {
		t.Error("an event was dropped before a hook had it")
	}
	down.answer(http.StatusOK)
	outcome := drain(t, f, now.Add(time.Hour), up.taking("task", "online"), down.taking("task"))
	up.wantEvents(t, "the first hook", "a")
	down.wantEvents(t, "the second hook", "a")
	if kept() != 0 || fmt.Sprint(outcome.Err) != "webhook 1: only a hub has events of the kind online" {
		t.Errorf("it keeps %d bytes, and says %+v", kept(), outcome)
	}
}

func TestAnEventKeepsDigitsAndLeavesOutUnapprovedPaths(t *testing.T) {
	log, r := newLog(t, true), newReceiver(t, http.StatusOK)
	log.add(api.NodeEvent{Kind: api.EventTask, Node: "pi", Task: &api.Task{
		ID: "t1", Name: "<!channel>\n", State: api.Failed, Result: json.RawMessage("12345678901234567890123"), Refusals: []api.Refusal{{}},
	}})
	log.add(api.NodeEvent{Kind: api.EventProposal, Proposal: &api.BriefProposal{URL: "https://a.test/private?private", Reason: "private"}})
	slack := config.Webhook{URL: r.url, Format: "slack", Kinds: []string{"failure", "proposal"}}
	drain(t, NewForwarder(log.Log), time.Now(), r.taking("task", "proposal"), slack)
	r.expect(t, "two hooks with one URL", 4, 4)
	all := strings.Join(r.bodies, "\n")
	for _, part := range []string{`"result":12345678901234567890123`, `"url":"https://a.test"`, `#/task?id=t1`, "A task has failed on pi", `lt;!channel`} {
		if !strings.Contains(all, part) {
			t.Errorf("%s is missing from %s", part, all)
		}
	}
	if strings.Contains(all, "private") || strings.Contains(all, "refusals") {
		t.Errorf("it sent %s", all)
	}
}
