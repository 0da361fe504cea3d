//go:build faults

package e2e

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

const (
	// memoryCap is RLIMIT_DATA, which the node dies of. Each QEMU inherits it, and needs most of it.
	memoryCap = 768 << 20
	// maxPeak is what the node may hold at once, in MiB.
	maxPeak = 256
)

// ownInstallation starts the node from a copy of hutch, and returns a function that replaces its hutch-guest.
func (n *node) ownInstallation() (install func(guest string)) {
	dir, assets := n.t.TempDir(), "/lib/hutch/"+runtime.GOARCH
	must(n.t, exec.Command("cp", "-al", prefix+"/bin", prefix+"/lib", dir).Run())
	n.installation = dir
	return func(guest string) {
		must(n.t, os.Remove(dir+assets+"/hutch-guest"))
		must(n.t, os.Symlink(guest, dir+assets+"/hutch-guest"))
	}
}

// takePeak returns the most MiB that the node has held since the last call.
func (n *node) takePeak() int {
	n.t.Helper()
	proc := fmt.Sprint("/proc/", n.cmd.Process.Pid)
	found := regexp.MustCompile(`VmHWM:\s*(\d+)`).FindStringSubmatch(readFile(n.t, proc+"/status"))
	if found == nil {
		n.t.Fatal("the node has died")
	}
	must(n.t, os.WriteFile(proc+"/clear_refs", []byte("5"), 0))
	kib, _ := strconv.Atoi(found[1])
	return kib >> 10
}

func hostileGuest(t *testing.T) {
	hostile := t.TempDir() + "/hostileguest"
	if r := capture(exec.Command("env", "CGO_ENABLED=0", "go", "build", "-ldflags=-s -w", "-o", hostile, "./internal/hostileguest")); r.code != 0 {
		t.Fatal(r.stderr)
	}
	const private = "for the victim alone"
	shop := newUpstream(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/large" {
			_, _ = w.Write(make([]byte, 1<<20))
		}
		fmt.Fprintln(w, private)
	}), "shop.test", "graph.shop.test")
	n := stoppedNode(t, shop.hosts+"approvals: {hold: 1h}\nlimits: {log: 256KiB, out: 4MiB, write_body: 4MiB}")
	n.seed("base")
	install := n.ownInstallation()
	n.start()
	must(t, unix.Prlimit(n.cmd.Process.Pid, unix.RLIMIT_DATA, &unix.Rlimit{Cur: memoryCap, Max: memoryCap}, nil))

	// The victim has the real guest, a child that has ended, a write that was sent and one that waits.
	victim := n.shopTask("", `post private; hutch-guest run -- sh -c "echo `+private+` | tee /out/file"; post waiting`)
	sent := n.awaitProposal(victim, "pending").ID
	n.ok("approve", sent)
	waiting := n.awaitProposal(victim, "pending").ID
	child := decode[[]task](n, "ps", "--last", "1")
	ids := []string{victim, sent, waiting}
	for _, found := range child {
		if found.ID != victim {
			ids = append(ids, found.ID)
		}
	}
	equal(t, "ids of the victim, its proposals and its child", len(ids), 4)

	install(hostile)
	seed := []string{fmt.Sprint(setting(t, "SEED"))}
	attacks := []struct {
		name    string
		timeout string // for those that only it ends
		code    int
		want    []string
	}{
		{name: "noise", code: 125, want: []string{"sent garbage"}},
		{name: "huge-frame", code: 125, want: []string{"sent garbage"}},
		{name: "huge-record", code: 125, want: []string{"malformed record"}},
		{name: "bad-exit", code: 125, want: []string{"malformed exit code"}},
		{name: "malformed-messages", want: []string{"closed 500 streams"}},
		{name: "endless-output", timeout: "2s", code: 124, want: []string{"timed out"}},
		{name: "endless-files", code: 125, want: []string{"limits.out", "leaves the folder"}},
		{name: "endless-requests", want: []string{"400 ", "headers are larger", "413 ", "limits.write_body"}},
		{name: "endless-streams", code: 125, want: []string{"flooded the channel"}},
		{name: "slow-and-deaf", timeout: "3s", code: 124, want: []string{"timed out"}},
		{name: "unfinished-heads", want: []string{"the node took"}},
		{name: "long-heads", want: []string{"the node took"}},
		{name: "unfinished-queries", want: []string{"the node took"}},
		{name: "task-files", want: []string{"the node took"}},
		{name: "children", want: []string{"the node took"}},
		{name: "inference-calls", want: []string{"the node took"}},
		{name: "other-ids", want: []string{`-> 404 `, `-> 502 `}},
	}
	highest := 0
	for _, attack := range attacks {
		command := strings.Join(append(append([]string{attack.name}, seed...), ids...), `", "`)
		id := n.ok("run", "-d", n.file("attack.yaml", fmt.Sprintf(`memory: 192MiB
timeout: %s
checkpoints: false
%s  - {write: "https://graph.shop.test/graphql", api: graphql}
steps: [{run: ["%s"]}]`, cmp.Or(attack.timeout, "4m"), shopGrants, command)))
		equal(t, "the victim during "+attack.name, n.ok("exec", victim, "--", "curl", "-fsS", "https://shop.test/"), private)
		code := n.run("wait", id).code
		peak := n.takePeak()
		said := n.wholeLog(id) + n.task(id).Reason
		equal(t, "exit code of "+attack.name, code, attack.code)
		contains(t, strings.ReplaceAll(said, "\x00", ""), attack.want...)
		if strings.Contains(said, private) || strings.Contains(said, "-> 2") || len(said) > 512<<10 {
			t.Errorf("%s got what it should not, or has a log past its limit:\n%.4000s", attack.name, said)
		}
		highest = max(highest, peak)
		if peak > maxPeak {
			t.Errorf("%s made the node hold %d MiB, which is more than %d", attack.name, peak, maxPeak)
		}
		t.Logf("%s: exit code %d, and the node's peak was %d MiB", attack.name, code, peak)
	}

	install(prefix + "/lib/hutch/" + runtime.GOARCH + "/hutch-guest")
	equal(t, "a new task", n.ok(sh("echo well")...), "well")
	n.ok("approve", waiting)
	equal(t, "the victim's replies", strings.Count(n.finalLog(victim), "status 200"), 2)
	equal(t, "writes", len(shop.requests("POST")), 2)
	equal(t, "proposals", len(n.proposals()), 2)
	eventually(t, "no VM is left", func() bool { return len(n.vms()) == 0 })
	t.Logf("%d attacks under a cap of %d MiB: the node's peak was %d MiB, and another task was served during each and finished after them",
		len(attacks), memoryCap>>20, highest)
}
