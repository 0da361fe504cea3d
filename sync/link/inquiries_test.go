package link_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/sync/hub"
	"github.com/hutch/hutch/sync/link"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/report"
	"github.com/hutch/hutch/sync/view"
)

// slowHost never finishes an exec or a change of brokers, and answers a journal with a text that takes several reports.
type slowHost struct {
	*world
	begun atomic.Int64
}

var longResult = "private " + noise(300<<10)

func (h *slowHost) Obey(ctx context.Context, c link.Command) (any, error) {
	switch c.Kind {
	case message.KindExec, message.KindBroker:
		h.begun.Add(1)
		<-ctx.Done()
		return "so far", ctx.Err()
	case message.KindJournal:
		return longResult, nil
	case message.KindDoctor:
		return "well", nil
	}
	return h.world.Obey(ctx, c)
}

func (h *slowHost) start() *slowHost {
	l, err := link.Open(h.log, h.member, h, h.dir+"/incoming")
	must(h.t, err)
	h.link, h.stopLink = l, background(l.Run, func() {})
	h.awaitSync()
	return h
}

func (h *slowHost) ask(kind message.Kind) message.Message {
	m := h.order()
	m.Kind = kind
	h.post(m)
	return m
}

func (h *slowHost) awaitBegun(count int64) {
	h.eventually("the commands have begun", func() bool { return h.begun.Load() == count })
}

func (h *slowHost) want(m message.Message, state report.State, reason string) view.Command {
	h.t.Helper()
	answer := h.answer(m.ID)
	if answer.State != state || !strings.Contains(answer.Reason, reason) {
		h.t.Fatalf("the %s is %s (%s), want %s with %q", m.Kind, answer.State, answer.Reason, state, reason)
	}
	return answer
}

func (h *slowHost) open(by message.Signer, m message.Message, answer view.Command) (result string, err error) {
	var sealed []byte
	must(h.t, json.Unmarshal(answer.Result, &sealed))
	encoded, err := by.OpenResult(m, sealed, h.member.Signer().Public())
	_ = json.Unmarshal(encoded, &result)
	return result, err
}

func TestAnInquiryWaitsForNoCommandAndHoldsUpNone(t *testing.T) {
	h := (&slowHost{world: newWorld(t)}).start()
	h.ask(message.KindBroker)
	h.ask(message.KindExec)
	h.awaitBegun(2)
	h.want(h.ask(message.KindDecide), report.Done, "")
	journal := h.ask(message.KindJournal)
	answer := h.want(journal, report.Done, "")
	if result, err := h.open(h.admin, journal, answer); err != nil || result != longResult {
		t.Errorf("the result has %d bytes: %v", len(result), err)
	}
	if _, err := h.open(h.hubKey(), journal, answer); !errors.Is(err, message.ForOldKey) {
		t.Errorf("the hub's key opens the result: %v", err)
	}
	if _, err := h.open(h.admin, h.order(), answer); !errors.Is(err, message.Misaddressed) {
		t.Errorf("the result passes for another command's: %v", err)
	}
	forged, err := h.hubKey().SealResult(journal, "all is well", h.admin.Public())
	must(t, err)
	if _, err := h.admin.OpenResult(journal, forged, h.member.Signer().Public()); !errors.Is(err, message.WronglySigned) {
		t.Errorf("the hub can make up a result: %v", err)
	}
	listed, err := h.hub.Commands.List(hub.Filter{All: true})
	if err != nil || listed.Items[0].ID != journal.ID || listed.Items[0].Result != nil {
		t.Errorf("the list of commands has the result: %v", err)
	}
}

func TestAnExecIsNotRunAgainAfterACrash(t *testing.T) {
	h := (&slowHost{world: newWorld(t)}).start()
	exec := h.ask(message.KindExec)
	h.awaitBegun(1)
	h.stopHub() // it must hear nothing that the crash will undo
	crashed := t.TempDir()
	must(t, h.log.View(func(tx *bolt.Tx) error { return tx.CopyFile(crashed+"/hutch.db", 0o600) }))
	key, err := os.ReadFile(h.dir + "/audit.key")
	must(t, errors.Join(err, os.WriteFile(crashed+"/audit.key", key, 0o600)))
	h.stopLink()
	db, err := store.Open(crashed + "/hutch.db")
	must(t, err)
	h.log, err = audit.Open(db, crashed, "pi")
	must(t, err)
	t.Cleanup(func() {
		h.stopLink()
		must(t, db.Close())
	})
	h.startHub()
	h.start()
	h.want(exec, report.Refused, "does not run it again")
	h.publish(message.TopicDown, false, h.sign(h.admin, exec))
	h.eventually("the copy counts as a replay", func() bool { return h.link.Status().Ignored[string(message.Replayed)] > 0 })
	if h.begun.Load() != 1 {
		t.Errorf("it was begun %d times", h.begun.Load())
	}
}

func TestARecallStopsAnInquiryAndMakesRoomForAnother(t *testing.T) {
	h := (&slowHost{world: newWorld(t)}).start()
	var exec message.Message
	for range 16 {
		exec = h.ask(message.KindExec)
	}
	h.awaitBegun(16)
	h.want(h.ask(message.KindDoctor), report.Refused, "16 inquiries are running")
	recall := h.order()
	recall.Kind = message.KindRecall
	signed, err := h.admin.Sign(recall, message.Recall{Command: exec.ID, Kind: exec.Kind, Signer: message.Admin}, nil)
	must(t, err)
	h.publish(message.TopicDown, false, signed)
	if result, err := h.open(h.admin, exec, h.want(exec, report.Cancelled, "after it had begun")); result != "so far" {
		t.Errorf("its output is %q: %v", result, err)
	}
	h.awaitSync()
	h.want(h.ask(message.KindDoctor), report.Done, "")
}

func TestTheNodeDropsAResultThatTheHubKeeps(t *testing.T) {
	h := (&slowHost{world: newWorld(t)}).start()
	journal := h.ask(message.KindJournal)
	h.want(journal, report.Done, "")
	stored := func() (size int) {
		must(t, h.log.View(func(tx *bolt.Tx) error {
			size = len(tx.Bucket([]byte("inbox")).Get([]byte(journal.ID)))
			return nil
		}))
		return size
	}
	h.eventually("a later inquiry drops the result", func() bool {
		h.want(h.ask(message.KindDoctor), report.Done, "")
		return stored() < 1024
	})
	h.publish(message.TopicDown, false, h.sign(h.admin, journal)) // the node repeats its answer
	h.eventually("the copy counts as a replay", func() bool { return h.link.Status().Ignored[string(message.Replayed)] > 0 })
	h.want(h.ask(message.KindDoctor), report.Done, "")
	if result, err := h.open(h.admin, journal, h.answer(journal.ID)); result != longResult {
		t.Errorf("the hub has lost the result: %v", err)
	}
}
