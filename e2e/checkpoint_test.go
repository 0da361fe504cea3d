package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

type savedState struct {
	Number, Size int
	Name, Cause  string
	Damage       string
}

func (n *node) checkpoints(id string) []savedState { return decode[[]savedState](n, "checkpoints", id) }

func (n *node) checkpointNames(id string) string {
	var names []string
	for _, c := range n.checkpoints(id) {
		names = append(names, c.Name)
	}
	return strings.Join(names, " ")
}

func (n *node) checkpointFile(id string, number int) string {
	return filepath.Join(n.home, "tasks", id, "checkpoints", fmt.Sprint(number))
}

func TestRewindAndForkTakeBackTheWholeVM(t *testing.T) {
	t.Parallel()
	n := newNode(t, "")
	// The counter is a background process, and its count is nowhere but in its memory.
	id := n.shopTask("disk: 64MiB",
		`mkfifo ask answer; (i=0; while read _ <ask; do i=$((i+1)); echo $i >answer; done) >/dev/null 2>&1 &
		echo one >file; echo one >/dev/shm/file; head -c 2000000 /dev/urandom >large; md5sum large >sum; sync`,
		`true`,
		`echo 3 >/proc/sys/vm/drop_caches; md5sum -c sum; echo >ask; echo "count $(cat answer)" $(cat file /dev/shm/file)
		echo two >>file; echo two >>/dev/shm/file; echo spoilt >large; sync
		hutch-guest checkpoint inside; ! hutch-guest checkpoint 9lives 2>&1; echo >ask; echo "count $(cat answer)"`,
		`echo evidence >clue; exit 7`,
		`echo after the failure`)
	wantLog := func(id string, parts ...string) string {
		t.Helper()
		equal(t, "exit code", *n.awaitState(id, "failed").ExitCode, 7)
		log := n.run("logs", id).stdout
		contains(t, log, parts...)
		return log
	}
	first := wantLog(id, "large: OK\ncount 1 one one\nsaved\n", "a name is a letter", "count 2\n")
	equal(t, "checkpoints", n.checkpointNames(id), "s1 s2 inside s3 s4")
	if idle := n.checkpoints(id)[1].Size; idle == 0 || idle > 2<<20 {
		t.Errorf("a step that does nothing wrote %d bytes", idle)
	}
	equal(t, "exec in the failed task", n.ok("exec", id, "--", "sh", "-c", "echo >ask; cat answer clue; rm clue"), "3\nevidence")

	fork := n.ok("fork", id, "inside")
	equal(t, "the fork repeats what came before", strings.Contains(wantLog(fork, "restored\n", "count 2\n"), "count 1"), false)

	n.fails(1, []string{"rewind", id, "s9"}, `no usable checkpoint "s9"`)
	n.ok("rewind", id, "1")
	equal(t, "the log after a rewind", wantLog(id), first)
	equal(t, "checkpoints after a rewind", n.checkpointNames(id), "s1 s2 inside s3 s4")

	n.ok("rewind", fork, "s4", "--skip")
	contains(t, n.finalLog(fork), "after the failure")
	equal(t, "the step that failed", n.task(fork).Steps[3].State, "failed")
}

func TestARewindRepeatsNoWrite(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	n := newNode(t, s.hosts)
	id := n.shopTask("", "true", "post order")
	p := n.awaitProposal(id, "pending")
	n.ok("approve", p.ID)
	n.finalLog(id)
	before := n.audit("")

	contains(t, n.ok("rewind", id, "s1"), "stay done", p.ID, "POST https://shop.test/order")
	contains(t, n.finalLog(id), "POST /order #1\nstatus 200")
	equal(t, "proposals", len(n.proposals()), 1)
	equal(t, "replays in the audit log", len(n.audit("replay")), 1)
	equal(t, "the audit log starts as before", slices.Equal(n.audit("")[:len(before)], before), true)

	fork := n.ok("fork", id, "s1")
	again := n.awaitProposal(fork, "pending")
	equal(t, "the fork's write may repeat its parent's", again.MayRepeat, true)
	n.ok("deny", again.ID)
	contains(t, n.finalLog(fork), "status 403")

	n.configure(s.hosts + "policy: [{read: https://shop.test/**}]")
	n.ok("rewind", id, "s1")
	contains(t, n.finalLog(id), "policy", "status 403")
	s.wantWrites("/order", 1)
}

// differentWrite has another body each time that it runs.
const differentWrite = `post order "$(cat /proc/sys/kernel/random/uuid)"`

// awaitRepeat wants a task's write to be held because of one that was already sent.
func (n *node) awaitRepeat(id string) proposal {
	n.t.Helper()
	p := n.awaitProposal(id, "pending")
	if !p.MayRepeat || len(p.AlreadySent) == 0 || p.AlreadySent[0].URL != p.URL {
		n.t.Errorf("the proposal does not show what it may repeat: %+v", p)
	}
	return p
}

func TestAWriteThatMayRepeatNeedsAPerson(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	n := newNode(t, s.hosts+standingApproval)
	id := n.shopTask("", "true", differentWrite)
	n.finalLog(id)

	// The fork starts after the write, and is then taken back to before it.
	fork := n.ok("fork", id, "s2")
	n.finalLog(fork)
	n.ok("rewind", fork, "s1")
	n.awaitRepeat(fork)
	n.ok("cancel", fork)

	look := n.ok("exec", id, "--", "curl", "-sS", "-X", "POST", "-H", "Prefer: respond-async", "https://shop.test/look")
	contains(t, look, "pending")

	n.ok("rewind", id, "s1")
	p := n.awaitRepeat(id)
	contains(t, n.ok("proposals", p.ID), "It has already sent", "MAY REPEAT")
	equal(t, "writes", len(s.requests("POST")), 1)
	n.ok("approve", p.ID)
	contains(t, n.finalLog(id), "POST /order #2")
}

func TestAForkDoesNotSendTheWriteThatItsParentWaitsFor(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	n := newNode(t, s.hosts+"approvals: {hold: 1s}")
	id := n.shopTask("", "post order")
	n.awaitState(id, "parked")
	n.configure(s.hosts + standingApproval)

	fork := n.ok("fork", id, "parked")
	equal(t, "the fork's write may repeat its parent's", n.awaitProposal(fork, "pending").MayRepeat, true)
	n.ok("approve", n.awaitProposal(id, "pending").ID)
	contains(t, n.finalLog(id), "POST /order #1")
	equal(t, "the fork's proposal", n.proposalsOfTask(fork)[0].State, "pending")
	s.wantWrites("/order", 1)
}

func TestUnusableCheckpointsAreNamedAndPassedOver(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	n := newNode(t, s.hosts+standingApproval)
	id := n.shopTask("", "get one", "get two; post order", "get three")
	n.finalLog(id)
	wantRuns := func(want string) {
		t.Helper()
		equal(t, "runs of each step", fmt.Sprint(s.count("GET", "/one"), s.count("GET", "/two"), s.count("GET", "/three")), want)
		s.wantWrites("/order", 1)
	}

	content := []byte(readFile(t, n.checkpointFile(id, 2)))
	content[len(content)/2] ^= 1
	writeFile(t, n.checkpointFile(id, 2), string(content))
	must(t, os.Truncate(n.checkpointFile(id, 3), 10))
	contains(t, n.ok("checkpoints", id), "cut short")
	n.ok("rewind", id, "s2")
	contains(t, n.finalLog(id), "checkpoint 2", "wrong checksum", "POST /order #1")
	wantRuns("1 2 2")

	// As after an upgrade. The file is replaced, since other tests share it.
	for _, manifest := range existing(t, n.home+"/templates/*/template.json") {
		content := strings.Replace(readFile(t, manifest), `"format":`, `"format":99`, 1)
		must(t, os.Remove(manifest))
		writeFile(t, manifest, content)
	}
	n.ok("rewind", id, "s2")
	contains(t, n.finalLog(id), "checkpoint 2: template", "checkpoint 1: template", "this hutch reads", "POST /order #1")
	wantRuns("2 3 3")
}

func TestAParkedTaskNoticesThatItsCheckpointIsGone(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	n := newNode(t, s.hosts+standingApproval)
	id := n.shopTask("checkpoints: false", differentWrite+"; get hold/end")
	s.await("GET", "/hold/end")
	n.stop()
	must(t, os.Remove(n.checkpointFile(id, 1)))
	s.open("/hold/end")
	n.start()
	n.ok("deny", n.awaitRepeat(id).ID)
	contains(t, n.finalLog(id), "checkpoint 1", "it is missing")
	s.wantWrites("/order", 1)

	equal(t, "checkpoints when they are off", n.checkpointNames(id), "")
	n.fails(1, []string{"fork", id, "s1"}, "has no checkpoints")
}

// fill is a step whose checkpoint takes at least that many MiB.
func fill(mebibytes int) string {
	return fmt.Sprintf("dd if=/dev/urandom of=fill bs=1M count=%d", mebibytes)
}

func TestQuotaAndPrune(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	n := newNode(t, s.hosts)
	old := n.shopTask("", fill(7))
	n.finalLog(old)
	equal(t, "checkpoints within the quota", n.checkpointNames(old), "s1")

	n.configure(s.hosts + "limits: {checkpoints: 12MiB}")
	large := n.shopTask("", "true", fill(13))
	contains(t, n.finalLog(large), "no checkpoint after s2", "limits.checkpoints")
	equal(t, "checkpoints of the task that had ended", n.checkpointNames(old), "")
	equal(t, "checkpoints of the task past the quota", n.checkpointNames(large), "s1")

	n.configure(s.hosts + "approvals: {hold: 1s}")
	parked := n.shopTask("", "post order")
	n.awaitState(parked, "parked")
	contains(t, n.ok("prune", "--older-than", "1h"), "Tasks pruned: 0")
	contains(t, n.ok("prune", "--templates"), "Tasks pruned: 1")
	equal(t, "checkpoints after prune", n.checkpointNames(large), "")
	records := len(n.audit(""))
	contains(t, n.ok("prune", "--tasks"), "Tasks pruned: 2")
	n.fails(1, []string{"show", large}, "not found")
	equal(t, "audit records", len(n.audit("")), records+2)

	n.ok("approve", n.awaitProposal(parked, "pending").ID)
	contains(t, n.finalLog(parked), "POST /order #1")
	equal(t, "checkpoints of the task that was live", n.checkpointNames(parked), "parked s1")
	for _, pattern := range []string{"/tasks/*/*", "/proposals/*.reply", "/templates/*/ram"} {
		existing(t, n.home+pattern)
	}
	n.ok("prune", "--tasks", "--templates")
	for pattern, want := range map[string]string{
		"tasks/*": "tasks/.spool", "tasks/*/*": "", "proposals/*": "proposals/spool", "proposals/*/*": "", "templates/*/ram": "",
	} {
		left, err := fs.Glob(os.DirFS(n.home), pattern)
		must(t, err)
		equal(t, "left of "+pattern, strings.Join(left, " "), want)
	}
}

func TestAFullDiskKeepsTheEarlierCheckpoints(t *testing.T) {
	t.Parallel()
	n := stoppedNode(t, "")
	n.seed("base")
	// Only the node sees its small disk.
	const mount = `mkdir -p "$HUTCH_HOME/tasks" && mount -t tmpfs -o size=12m,mode=700 small "$HUTCH_HOME/tasks"`
	inNamespace := func(script string) *exec.Cmd {
		cmd := exec.Command("unshare", "--map-root-user", "--mount", "sh", "-c", script, prefix+"/bin/hutch")
		cmd.Env, cmd.SysProcAttr = n.command(t.Context()).Env, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		return cmd
	}
	if r := capture(inNamespace(mount)); r.code != 0 {
		t.Fatalf("this test needs to mount a tmpfs in a user namespace (allow unprivileged ones, or run as root): %s", r.stderr)
	}
	n.cmd = inNamespace(mount + ` && exec "$0" serve`)
	n.cmd.Stderr = &n.log
	must(t, n.cmd.Start())
	eventually(t, "the node listens", func() bool {
		info, err := os.Stat(n.home + "/hutch.sock")
		return err == nil && info.Mode().Perm() == 0o666
	})

	id := n.shopTask("", "echo one >file", "echo two >file; "+fill(13))
	contains(t, n.finalLog(id), "no checkpoint after s2", "the node's disk is full")
	equal(t, "checkpoints", n.checkpointNames(id), "s1")
	equal(t, "the file in the earlier checkpoint", n.ok("exec", id, "--", "cat", "file"), "one")
}
