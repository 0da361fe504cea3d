//go:build faults

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hutch/hutch/internal/testboard"
)

// workload keeps a node busy with tasks that read, write under a standing
// approval, take checkpoints, and park until a person approves.
type workload struct {
	*boardNode
	*promises
	submitted int
}

// submit starts a task whose writes all have paths of their own.
func (w *workload) submit() (acknowledged bool) {
	w.submitted++
	r := w.run("run", "-d", w.taskFile("", fmt.Sprint("get stock; post free/", w.submitted), fmt.Sprint("post ask/", w.submitted)))
	id := strings.TrimSpace(r.stdout)
	if r.code == 0 {
		w.tasks[id] = task{ID: id}
	}
	return r.code == 0
}

func (w *workload) live() (count int) {
	for _, found := range w.tasks {
		if found.ExitCode == nil {
			count++
		}
	}
	return count
}

// approve decides for a task that is parked, if there is one.
func (w *workload) approve() (acknowledged bool) {
	for id, p := range w.proposals {
		if p.State == "pending" && w.tasks[p.Task].State == "parked" {
			decided, ok := ask[proposal](w.node, "approve", id)
			if ok {
				w.proposals[id] = decided
			}
			return ok
		}
	}
	return false
}

func (w *workload) storeSecret() {
	name := fmt.Sprint("TOKEN_", len(w.secrets))
	if w.pipe("value-of-"+name, "secret", "set", name, "--host", "other.test").code == 0 {
		w.secrets = append(w.secrets, name)
	}
}

// The moments at which the power is cut.
const (
	inFlush     = "in a flush"
	onArrival   = "as a write reached the shop"
	onAnswer    = "right after an acknowledgement"
	afterAWhile = "after a while"
)

// workUntilCut returns once the power has gone, at the kind of moment that is named.
func (w *workload) workUntilCut(moment string, random *rand.Rand) {
	board := w.board.Load()
	powered, lose := context.WithTimeout(w.t.Context(), patience)
	defer lose()
	var happened atomic.Bool
	gone := make(chan struct{})
	cut := sync.OnceFunc(func() {
		happened.Store(true)
		lose()
		go func() { board.Cut(); close(gone) }()
	})
	switch moment {
	case inFlush:
		var left atomic.Int64
		left.Store(1 + random.Int64N(60))
		w.disk.Misbehave(testboard.Faults{BeforeFlush: func() bool {
			if left.Add(-1) > 0 {
				return true
			}
			// The board runs on, so that a node which tells of what is not yet on disk is heard.
			time.Sleep(time.Second)
			cut()
			<-board.Gone()
			return false
		}})
		defer w.disk.Misbehave(testboard.Faults{})
	case onArrival:
		w.shop.onWrite.Store(new(func() { cut(); <-gone }))
		defer w.shop.onWrite.Store(nil)
	case afterAWhile:
		defer time.AfterFunc(time.Duration(random.Int64N(int64(10*time.Second))), cut).Stop()
	}

	for ; powered.Err() == nil; time.Sleep(400 * time.Millisecond) {
		w.hear(w.node)
		acknowledged := w.approve()
		if w.live() == 0 {
			w.storeSecret()
			acknowledged = w.submit()
		}
		if acknowledged {
			if moment == onAnswer {
				cut()
			}
			w.hearCheckpoint(w.node)
		}
	}
	if !happened.Load() {
		w.t.Fatalf("the work is stuck, so the power was not cut %s: %+v", moment, decode[[]task](w.node, "ps"))
	}
	<-gone
}

func powerCuts(t *testing.T, b *boardNode) {
	random, rounds := seeded(t), setting(t, "ROUNDS")
	w := &workload{boardNode: b, promises: newPromises()}
	moments := []string{onArrival, inFlush, onAnswer, inFlush, afterAWhile, inFlush}
	cuts, lost := map[string]int{}, 0
	b.boot()
	for round := range rounds {
		began, moment := time.Now(), moments[round%len(moments)]
		w.workUntilCut(moment, random)
		// Half of the cuts lose the whole cache, and the others any part of it.
		blocks := b.disk.LoseCache(max(0, 2*random.Float64()-1), random)
		cuts[moment], lost = cuts[moment]+1, lost+blocks
		b.boot()
		t.Logf("round %d: cut %s, %d block writes lost, %.0f s", round+1, moment, blocks, time.Since(began).Seconds())
		if faults := w.broken(b.node, b.shop); len(faults) > 0 {
			t.Fatal(strings.Join(faults, "\n"))
		}
	}

	eventually(t, "the last task ends", func() bool {
		w.hear(b.node)
		w.approve()
		return w.live() == 0
	})
	for _, fault := range w.broken(b.node, b.shop) {
		t.Error(fault)
	}
	states, tasks := map[string]int{}, decode[[]task](b.node, "ps", "--all")
	tasks = slices.DeleteFunc(tasks, func(found task) bool { return len(found.Steps) == 1 }) // it booted the template
	for _, found := range tasks {
		log := b.wholeLog(found.ID)
		if found.State != "succeeded" || strings.Count(log, "status ") != 2 || strings.Contains(log, "going back further") {
			t.Errorf("task %s is %s (%s), with the log:\n%s", found.ID, found.State, found.Reason, log)
		}
		proposals := b.proposalsOfTask(found.ID)
		equal(t, "proposals of task "+found.ID, len(proposals), 2)
		for _, p := range proposals {
			states[p.State]++
			if p.State == "sent" {
				contains(t, log, "POST "+strings.TrimPrefix(p.URL, "http://shop.test")+" #1\nstatus 200")
			}
		}
	}
	if states["unknown"] == 0 || states["sent"]+states["unknown"] != 2*len(tasks) {
		t.Errorf("the proposals end as %v, not as sent and, where a cut took the reply, unknown", states)
	}
	equal(t, "gaps in the audit log", len(b.audit("gap")), rounds)
	t.Logf("%d power cuts %v lost %d block writes. After each, the node came back, its log verified and extended the last checkpoint, "+
		"and nothing acknowledged was missing: %d tasks, %d secrets, proposals %v. Of %d writes received, none came twice.",
		rounds, cuts, lost, len(tasks), len(w.secrets), states, len(b.shop.requests("POST")))
}

// answersInAFlush cuts the power in the first flush during which the node tells of an approval.
func answersInAFlush(t *testing.T, b *boardNode) {
	b.boot()
	_, id := b.parkedWrite()
	board, heard := b.board.Load(), make(chan proposal, 1)
	b.disk.Misbehave(testboard.Faults{BeforeFlush: func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second) // the node may rightly wait for this flush
		defer cancel()
		var p proposal
		if json.Unmarshal([]byte(capture(b.command(ctx, "proposals", id, "--json")).stdout), &p) != nil || p.State == "pending" {
			return true
		}
		heard <- p
		<-board.Gone()
		return false
	}})
	b.approveAside(id)
	eventually(t, "the node tells of the approval", func() bool { return len(heard) > 0 })
	b.reboot()
	told := newPromises()
	told.proposals[id] = <-heard
	equal(t, "broken promises", strings.Join(told.broken(b.node, b.shop), "\n"), "")
	t.Log("an approval that the node had told of during a flush outlasted a cut in that flush")
}

// ignoredFlushes shows that the checks of powerCuts fail where syncing does nothing.
func ignoredFlushes(t *testing.T, b *boardNode) {
	w := &workload{boardNode: b, promises: newPromises()}
	b.boot()
	id, pending := b.parkedWrite()

	b.disk.Misbehave(testboard.Faults{IgnoreFlushes: true})
	b.ok("approve", pending)
	b.awaitProposal(id, "sent")
	w.storeSecret()
	lost := b.shopTask("", "true")
	w.hear(b.node)
	w.hearCheckpoint(b.node)
	b.reboot()
	faults := w.broken(b.node, b.shop)
	b.ok("approve", pending)
	b.awaitProposal(id, "sent")
	faults = slices.Compact(slices.Sorted(slices.Values(append(faults, w.broken(b.node, b.shop)...))))
	found := strings.Join(faults, "\n")
	contains(t, found, "does NOT verify", "task "+lost+" is lost", "secret TOKEN_0 is lost",
		"was sent, and is now pending", "the log does not say so", "was sent 2 times")
	t.Logf("on a disk that ignores flushes, one cut fails the checks, as it should:\n%s", found)
}
