package node_test

import (
	"errors"
	"testing"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
)

func TestLifeStepsRunInOrderInOneVM(t *testing.T) {
	r := newRig(t, "")
	id := r.submit("", "echo one; echo kept >note; echo warning >&2", "cat note; echo result >/out/file")
	r.wantEnd(id, api.Succeeded, 0, "one\nkept\n")
	equal(t, "the errors", r.log(id, api.Stderr), "warning\n")
	contains(t, "the notes", r.log(id, api.Note), "step 2 of 2: s2")
	equal(t, "the steps", r.steps(id), "succeeded succeeded")
	equal(t, "the outputs", r.outputs(id), "file: result\n")
	equal(t, "the checkpoints", r.checkpoints(id), "s1 s2")
	equal(t, "the history", r.history(id), "queued running succeeded")
	equal(t, "VMs", r.vms.Machines(), 0)
}

func TestLifeAFailingStepEndsTheTask(t *testing.T) {
	r := newRig(t, "")
	id := r.submit("", "echo one", "echo two; echo partial >/out/file; exit 3", "echo three")
	r.wantEnd(id, api.Failed, 3, "one\ntwo\n")
	equal(t, "the steps", r.steps(id), "succeeded failed skipped")
	equal(t, "the outputs", r.outputs(id), "file: partial\n")
	equal(t, "the history", r.history(id), "queued running failed")
}

func TestLifeAWriteWithoutAGrantIsRefused(t *testing.T) {
	r := newRig(t, "")
	id := r.submit("", "curl -d apples http://shop.test/elsewhere")
	r.wantEnd(id, api.Failed, 22, "")
	equal(t, "the grants that the task lacked", len(r.task(id).Refusals), 1)
	equal(t, "the proposals", r.proposalStates(id), "")
	equal(t, "the orders", r.shop.orders(), "")
}

func TestLifeTasksQueueForMemoryByPriorityAndAge(t *testing.T) {
	r := newRig(t, "limits: {memory: 512MiB}")
	first := r.submit("memory: 384MiB", "echo up; "+block)
	r.awaitOutput(first, "up")
	large := r.submit("memory: 512MiB", "echo large")
	small := r.submit("memory: 128MiB", "echo small") // it would fit, but must not starve the large one
	urgent := r.submit("memory: 512MiB\npriority: high", "echo urgent")
	for _, id := range []string{large, small, urgent} {
		r.awaitState(id, api.Queued, "waits for memory")
	}
	equal(t, "VMs", r.vms.Machines(), 1)

	r.shop.release()
	r.wantEnd(small, api.Succeeded, 0, "small\n")
	turns := []string{first, urgent, large, small}
	for i, id := range turns[1:] {
		ended, started := r.audited(turns[i], audit.Task)[2], r.audited(id, audit.Task)[1]
		if started.Seq < ended.Seq {
			t.Errorf("the task in turn %d started before the one in turn %d had ended", i+2, i+1)
		}
	}
}

func TestLifeAWriteThatIsApprovedInTimeNeedsNoParking(t *testing.T) {
	r := newRig(t, "approvals: {hold: 1h}")
	id := r.submit("", order)
	p := r.awaitPending(id)
	equal(t, "the orders before the approval", r.shop.orders(), "")
	r.must(r.decide(p, api.Approve))
	r.wantEnd(id, api.Succeeded, 0, "order 1\n")
	equal(t, "the orders", r.shop.orders(), "apples")
	equal(t, "the history", r.history(id), "queued running succeeded")
}

// park submits a task whose second step writes, and waits until it is parked for that.
func (r *rig) park(keys string) (id string, p api.Proposal) {
	r.t.Helper()
	id = r.submit(keys, "echo one", "echo before; echo kept >>/out/file; "+order+"; cat /out/file", "echo three")
	r.awaitState(id, api.Parked, "")
	return id, r.awaitPending(id)
}

// finishParked approves the write of a task from park, and checks that nothing was lost or done twice.
func (r *rig) finishParked(id string, p api.Proposal) {
	r.t.Helper()
	equal(r.t, "the orders before the approval", r.shop.orders(), "")
	r.must(r.decide(p, api.Approve))
	r.wantEnd(id, api.Succeeded, 0, "one\nbefore\norder 1\nkept\nthree\n")
	equal(r.t, "the orders", r.shop.orders(), "apples")
	equal(r.t, "the proposals", r.proposalStates(id), "sent")
	equal(r.t, "audited writes", len(r.audited(id, audit.Write)), 1)
	equal(r.t, "the history", r.history(id), "queued running parked running succeeded")
}

func TestLifeAParkedTaskGoesOnAfterApproval(t *testing.T) {
	r := newRig(t, parkAtOnce+"limits: {memory: 256MiB}")
	id, p := r.park("memory: 256MiB")
	contains(t, "the reason", r.task(id).Reason, p.ID)
	equal(t, "VMs", r.vms.Machines(), 0)
	equal(t, "the checkpoints", r.checkpoints(id), "s1 parked")
	r.wantEnd(r.submit("memory: 256MiB", "echo meanwhile"), api.Succeeded, 0, "meanwhile\n")
	r.finishParked(id, p)
}

func TestLifeAParkedTaskLearnsOfADenial(t *testing.T) {
	r := newRig(t, parkAtOnce)
	id, p := r.park("")
	r.must(r.decide(p, api.Deny))
	r.wantEnd(id, api.Failed, 22, "one\nbefore\n")
	contains(t, "the errors", r.log(id, api.Stderr), "denied by ann")
	equal(t, "the orders", r.shop.orders(), "")
}

// ordered runs a task whose second step writes, to its end.
func (r *rig) ordered() (id string) {
	r.t.Helper()
	id = r.submit("", "echo one >>trail; echo one", "echo two >>trail; "+order, "cat trail")
	r.must(r.decide(r.awaitPending(id), api.Approve))
	r.wantEnd(id, api.Succeeded, 0, "one\norder 1\none\ntwo\n")
	return id
}

func TestLifeARewindDoesNotSendAWriteAgain(t *testing.T) {
	for checkpoint, replays := range map[string]int{"0": 1, "s1": 1, "s2": 0} {
		t.Run(checkpoint, func(t *testing.T) {
			r := newRig(t, "approvals: {hold: 1h}")
			id := r.ordered()
			equal(t, "writes that stay done", len(r.rewind(id, checkpoint).Sent), replays)
			r.wantEnd(id, api.Succeeded, 0, "one\norder 1\none\ntwo\n")
			equal(t, "the orders", r.shop.orders(), "apples")
			equal(t, "the proposals", r.proposalStates(id), "sent")
			equal(t, "audited replays", len(r.audited(id, audit.Replay)), replays)
			equal(t, "the checkpoints", r.checkpoints(id), "s1 s2 s3")
			equal(t, "the history", r.history(id), "queued running succeeded queued running succeeded")
		})
	}
}

func TestLifeARewindTakesARunningTaskBackIntoAStep(t *testing.T) {
	r := newRig(t, "")
	id := r.submit("", "echo before; curl -d - http://task.hutch/checkpoints/middle; "+block+"; echo after")
	r.awaitOutput(id, "saved")
	r.rewind(id, "middle")
	r.shop.release()
	r.wantEnd(id, api.Succeeded, 0, "before\nrestored\nafter\n")
	equal(t, "the history", r.history(id), "queued running queued running succeeded")
}

func TestLifeAForkHasItsParentsFilesAndNoneOfItsApprovals(t *testing.T) {
	r := newRig(t, "approvals: {hold: 1h}")
	parent := r.ordered()
	forked := r.fork(parent, "s1")
	id := forked.Task.ID
	equal(t, "the parent", forked.Task.Parent, parent)
	equal(t, "the parent's writes since the checkpoint", len(forked.Sent), 1)
	p := r.awaitPending(id)
	equal(t, "the proposal warns of a repeat", p.MayRepeat, true)
	equal(t, "the orders before the approval", r.shop.orders(), "apples")

	r.must(r.decide(p, api.Approve))
	r.wantEnd(id, api.Succeeded, 0, "order 2\none\ntwo\n")
	equal(t, "the orders", r.shop.orders(), "apples apples")
	r.wantEnd(parent, api.Succeeded, 0, "one\norder 1\none\ntwo\n")
	equal(t, "the parent's history", r.history(parent), "queued running succeeded")
}

func TestLifeCancelWhileQueued(t *testing.T) {
	r := newRig(t, "limits: {running: 1}")
	first := r.submit("", "echo up; "+block)
	r.awaitOutput(first, "up")
	id, last := r.submit("", "echo never"), r.submit("", "echo last")
	r.awaitState(id, api.Queued, "waits for one of 1 running tasks")
	r.cancel(id)
	r.shop.release()
	r.wantEnd(last, api.Succeeded, 0, "last\n")
	r.wantEnd(id, api.Cancelled, api.ExitCancelled, "")
	equal(t, "the history", r.history(id), "queued cancelled")
}

func TestLifeCancelWhileRunning(t *testing.T) {
	r := newRig(t, "approvals: {hold: 1h}")
	id := r.submit("", "echo partial >/out/file; echo up; "+order, "echo never")
	p := r.awaitPending(id)
	r.awaitOutput(id, "up")
	r.cancel(id)
	equal(t, "VMs", r.vms.Machines(), 0)
	r.wantEnd(id, api.Cancelled, api.ExitCancelled, "up\n")
	equal(t, "the reason", r.task(id).Reason, "cancelled by ann")
	equal(t, "the steps", r.steps(id), "failed skipped")
	equal(t, "the outputs", r.outputs(id), "file: partial\n")
	equal(t, "the checkpoints", r.checkpoints(id), "cancelled")
	equal(t, "the history", r.history(id), "queued running cancelled")
	r.wantWithdrawn(id, p)
}

func TestLifeCancelWhileParked(t *testing.T) {
	r := newRig(t, parkAtOnce)
	id, p := r.park("")
	r.cancel(id)
	equal(t, "VMs", r.vms.Machines(), 0)
	r.wantEnd(id, api.Cancelled, api.ExitCancelled, "one\nbefore\n")
	equal(t, "the outputs", r.outputs(id), "file: kept\n")
	equal(t, "the history", r.history(id), "queued running parked cancelled")
	r.wantWithdrawn(id, p)
}

func (r *rig) wantWithdrawn(id string, p api.Proposal) {
	r.t.Helper()
	equal(r.t, "the proposals", r.proposalStates(id), "withdrawn")
	equal(r.t, "a late approval is refused", r.decide(p, api.Approve) != nil, true)
	equal(r.t, "the orders", r.shop.orders(), "")
}

func TestLifeTheTimeoutEndsATask(t *testing.T) {
	r := newRig(t, "")
	id := r.submit("timeout: 2s", "echo partial >/out/file; echo up; "+forever, "echo never")
	r.wantEnd(id, api.Failed, api.ExitTimeout, "up\n")
	contains(t, "the reason", r.task(id).Reason, "timed out after 2s")
	equal(t, "the steps", r.steps(id), "failed skipped")
	equal(t, "the outputs", r.outputs(id), "file: partial\n")
	equal(t, "the checkpoints", r.checkpoints(id), "timed-out")
	equal(t, "VMs", r.vms.Machines(), 0)
}

// midway submits a task, and waits until its second step is blocked. Its trail shows what the VM has kept of each step.
func (r *rig) midway() (id string) {
	r.t.Helper()
	id = r.submit("", "echo one >>trail; echo one", "echo two >>trail; echo two; "+block, "cat trail")
	r.awaitOutput(id, "two")
	return id
}

// midwayOutput is all that a task from midway prints.
const midwayOutput = "one\ntwo\none\ntwo\n"

func TestLifeACrashOfTheVMFailsItsTask(t *testing.T) {
	r := newRig(t, "")
	id := r.midway()
	r.vms.Crash(errors.New("the guest's kernel panicked"))
	r.wantEnd(id, api.Failed, api.ExitHutch, "one\ntwo\n")
	equal(t, "the reason", r.task(id).Reason, "the guest's kernel panicked")
	equal(t, "the steps", r.steps(id), "succeeded failed skipped")

	r.shop.release()
	equal(t, "the step that runs again", r.rewind(id, "s2").Retries, "s2")
	r.wantEnd(id, api.Succeeded, 0, midwayOutput)
}

func TestLifeACleanStopParksWhatRuns(t *testing.T) {
	r := newRig(t, "")
	id := r.midway()
	r.stop()
	r.shop.release()
	r.start()
	r.wantEnd(id, api.Succeeded, 0, midwayOutput)
	equal(t, "the checkpoints", r.checkpoints(id), "s1 stopped s2 s3")
	equal(t, "the history", r.history(id), "queued running parked running succeeded")
}

func TestLifeAfterACrashOfTheNodeATaskGoesOnFromItsCheckpoint(t *testing.T) {
	r := newRig(t, "limits: {running: 1}")
	id := r.midway()
	queued := r.submit("", "echo next")
	r.crash()
	r.shop.release()
	r.start()
	r.wantEnd(id, api.Succeeded, 0, midwayOutput)
	equal(t, "the checkpoints", r.checkpoints(id), "s1 s2 s3")
	equal(t, "the history", r.history(id), "queued running queued running succeeded")
	contains(t, "the second start", r.audited(id, audit.Task)[3].Detail, "from checkpoint 1")
	r.wantEnd(queued, api.Succeeded, 0, "next\n")
}

func TestLifeAParkedTaskOutlastsACrashAndAStop(t *testing.T) {
	r := newRig(t, parkAtOnce)
	id, p := r.park("")
	r.crash()
	r.start()
	r.stop()
	r.start()
	equal(t, "the state", r.task(id).State, api.Parked)
	r.finishParked(id, p)
}

func TestLifeACrashAfterAWriteDoesNotSendItAgain(t *testing.T) {
	r := newRig(t, "approvals: {hold: 1h}")
	id := r.submit("", order+"; "+block)
	r.must(r.decide(r.awaitPending(id), api.Approve))
	r.awaitOutput(id, "order 1")
	r.crash()
	r.shop.release()
	r.start()
	r.wantEnd(id, api.Succeeded, 0, "order 1\n")
	equal(t, "the orders", r.shop.orders(), "apples")
	equal(t, "audited replays", len(r.audited(id, audit.Replay)), 1)
}

func TestLifeACrashDuringAWriteDoesNotSendItAgain(t *testing.T) {
	r := newRig(t, "approvals: {hold: 1h}")
	id := r.submit("", "curl -d block http://shop.test/orders")
	r.must(r.decide(r.awaitPending(id), api.Approve))
	r.await("the orders", "block", r.shop.orders)
	r.crash()
	r.shop.release()
	r.start()
	r.wantEnd(id, api.Failed, 22, "")
	contains(t, "the errors", r.log(id, api.Stderr), "may or may not have been done")
	equal(t, "the proposals", r.proposalStates(id), "unknown")
	equal(t, "the orders", r.shop.orders(), "block")
}
