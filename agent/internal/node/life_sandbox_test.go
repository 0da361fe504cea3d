package node_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/hutch/hutch/agent/internal/errkind"
	"github.com/hutch/hutch/internal/api"
)

func (r *rig) awaitReady(id string) {
	r.t.Helper()
	r.await("the sandbox is ready", "true", func() string { return fmt.Sprint(r.task(id).Ready) })
}

func (r *rig) readySandbox(scripts ...string) (id string) {
	r.t.Helper()
	id = r.submit("sandbox: true", scripts...)
	r.awaitReady(id)
	return id
}

func (r *rig) wantClosed(id string, state api.State, reason string) {
	r.t.Helper()
	ended, err := r.close(id)
	r.must(err)
	equal(r.t, "the state", ended.State, state)
	equal(r.t, "ready", ended.Ready, false)
	contains(r.t, "the reason", ended.Reason, reason)
}

func TestLifeASandboxSurvivesRewindAndFork(t *testing.T) {
	r := newRig(t, "")
	id := r.readySandbox()
	r.exec(id, "echo first >/out/file")
	r.checkpoint(id, "first")
	r.exec(id, "echo second >/out/file")
	fork := r.fork(id, "first").Task.ID
	r.rewind(id, "first")
	for _, id := range []string{id, fork} {
		r.awaitReady(id)
		r.exec(id, "echo more >>/out/file")
		r.wantClosed(id, api.Succeeded, "")
		equal(t, "the outputs", r.outputs(id), "file: first\nmore\n")
		equal(t, "the exit code", *r.task(id).ExitCode, 0)
	}
	r.wantClosed(id, api.Succeeded, "")
	equal(t, "VMs", r.vms.Machines(), 0)
}

func TestLifeASandboxSucceedsOnlyIfAllWentWell(t *testing.T) {
	r := newRig(t, "limits: {out: 4KiB}")
	unready := r.submit("sandbox: true", "echo up; "+block)
	r.awaitOutput(unready, "up")
	equal(t, "ready during its step", r.task(unready).Ready, false)
	r.wantClosed(unready, api.Cancelled, "before it was ready")

	broken := r.submit("sandbox: true", "exit 3")
	r.wantEnd(broken, api.Failed, 3, "")
	r.wantClosed(broken, api.Failed, "")

	overfull := r.readySandbox("echo " + strings.Repeat("x", 5000) + " >/out/file")
	r.wantClosed(overfull, api.Failed, "/out could not be collected")

	unsaved := r.submit("sandbox: true\ncheckpoints: false")
	r.awaitReady(unsaved)
	r.checkpoint(unsaved, "small")
	r.exec(unsaved, "echo "+strings.Repeat("x", 5000)+" >/out/file")
	r.wantClosed(unsaved, api.Failed, "/out could not be collected")

	_, err := r.close(r.submit("", block))
	equal(t, "closing a task that is no sandbox is a conflict", errors.Is(err, errkind.ErrConflict), true)
}

func TestLifeAParkedSandboxCanBeClosed(t *testing.T) {
	r := newRig(t, "approvals: {hold: 10ms}")
	id := r.readySandbox()
	r.exec(id, "echo kept >/out/file; "+order+" & echo started")
	r.awaitState(id, api.Parked, "waits for proposal")
	equal(t, "ready while it is parked", r.task(id).Ready, false)
	r.wantClosed(id, api.Succeeded, "")
	equal(t, "the outputs", r.outputs(id), "file: kept\n")
	equal(t, "the proposals", r.proposalStates(id), "pending")
}

func TestLifeACrashEndsOnlyTheSandboxWithATether(t *testing.T) {
	r := newRig(t, "")
	tethered, free := r.readySandbox(), r.readySandbox("echo set up >file")
	r.tether(tethered)
	r.crash()
	r.start()
	r.awaitState(tethered, api.Cancelled, "the node stopped")
	r.awaitReady(free)
	equal(t, "its file", r.exec(free, "cat file"), "set up\n")
}
