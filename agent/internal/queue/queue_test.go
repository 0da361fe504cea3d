package queue_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/agent/internal/node/nodetest"
	"github.com/hutch/hutch/agent/internal/queue"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/retry"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/units"
)

func TestTheQueueDecodesNoProposal(t *testing.T) {
	n := nodetest.New(t, "")
	n.Add("parked", 0)
	e := n.Propose("parked", "order")
	n.Tasks.Live("parked").Adjust(func(r *taskstore.Record) { r.WaitingFor = []string{e.ID} })
	n.Must(n.DB.Commit(func(tx *audit.Tx) error { return store.Proposals.Put(tx.Tx, e.ID, "not a proposal") }))
	if waiting := n.Queue.Admit(t.Context()); waiting {
		t.Error("it could not tell what the task waits for")
	}
}

func TestARewindCommitsWithItsCommand(t *testing.T) {
	n := nodetest.New(t, "")
	n.Finish("ended")
	seen := errors.New("seen before")
	_, err := n.Queue.Rewind(nodetest.Ann, "ended", api.Restore{Checkpoint: "0"}, func(*audit.Tx, []api.EarlierWrite) error { return seen })
	if found, _, _ := n.Tasks.Find("ended", taskstore.Everyone); !errors.Is(err, seen) || !found.State.Ended() {
		t.Errorf("the task is %s: %v", found.State, err)
	}
}

func TestAnEndThatCannotBeStoredIsRetried(t *testing.T) {
	n := nodetest.New(t, "")
	s := nodetest.Hourly("counter")
	s.Spec.Every, s.Spec.State = 0, units.MiB
	first, err := n.Queue.Submit(t.Context(), nodetest.Ann, s, strings.NewReader(""))
	n.Must(err)
	second, err := n.Queue.Submit(t.Context(), nodetest.Ann, s, strings.NewReader(""))
	n.Must(err)
	ready := func() []taskstore.Record {
		tasks, err := n.Queue.Ready()
		n.Must(err)
		return tasks
	}

	n.DB.InEveryCommit(func(*bolt.Tx, []audit.Record) error { return syscall.ENOSPC })
	if err := n.Tasks.Live(first.ID).End(api.Succeeded, 0, "", ""); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("the end was stored: %v", err)
	}
	if found, _, _ := n.Tasks.Find(first.ID, taskstore.Everyone); found.State.Ended() || !strings.Contains(found.Reason, "no space") || len(ready()) > 0 {
		t.Errorf("meanwhile the task is %s (%s), and %d can start", found.State, found.Reason, len(ready()))
	}
	if !n.Problem("cannot yet store what became of 1 tasks") {
		t.Errorf("problems: %q", n.Health.Problems())
	}

	n.DB.InEveryCommit(nil)
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	var retries sync.WaitGroup
	retries.Go(func() { n.Tasks.RetryUnsaved(ctx) })
	for n.Tasks.Live(first.ID) != nil && retry.Sleep(ctx, 10*time.Millisecond) {
	}
	stop()
	retries.Wait()
	found, _, _ := n.Tasks.Find(first.ID, taskstore.Everyone)
	if found.State != api.Succeeded || len(ready()) != 1 || ready()[0].ID != second.ID || n.Problem("store") {
		t.Errorf("in the end the task is %s, and %d can start: %q", found.State, len(ready()), n.Health.Problems())
	}
}

func TestNearSizesShareAClass(t *testing.T) {
	for asked, want := range map[units.Size]units.Size{0: 0, 128: 128, 129: 160, 201: 224, 203: 224, 256: 256, 257: 320, 900: 1000, 1000: 1000, 1200: 1200} {
		if got := queue.SizeClass(asked*units.MiB, 1000*units.MiB); got != want*units.MiB {
			t.Errorf("%d MiB: got %v, want %d MiB", asked, got, want)
		}
	}
}
