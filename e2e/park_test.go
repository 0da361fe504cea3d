package e2e

import (
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestAParkedWriteOutlastsRestartsAndItsTimeout(t *testing.T) {
	t.Parallel()
	const timeout = 30 * time.Second
	s := newShop(t)
	n := newNode(t, s.hosts+"approvals: {hold: 1s}")
	id := n.shopTask(fmt.Sprint("timeout: ", timeout),
		`head -c 1500000 /dev/zero | tr '\0' a >body; post large @body; echo "clock $(date +%s)"; get afterwards`)
	n.awaitState(id, "parked")
	parkedAt, p := time.Now(), n.awaitProposal(id, "pending")
	equal(t, "VMs while parked", len(n.vms()), 0)
	contains(t, n.task(id).Reason, p.ID)

	for _, end := range []func(){n.kill, n.stop} {
		end()
		n.start()
		equal(t, "state after a restart", n.task(id).State, "parked")
	}
	idle := n.fileVersions()
	// The time itself is what is tested. Slow restarts must not leave the node without any to be idle in.
	time.Sleep(max(timeout-time.Since(parkedAt), 5*time.Second))
	if now := n.fileVersions(); !maps.Equal(now, idle) {
		t.Errorf("an idle node wrote:\nbefore %v\nafter  %v", idle, now)
	}
	equal(t, "VMs after the restarts", len(n.vms()), 0)
	s.wantWrites("/large", 0)

	approvedAt := time.Now().Unix()
	n.ok("approve", p.ID)
	log := n.finalLog(id)
	contains(t, log, "POST /large #1\nstatus 200", "GET /afterwards #1")
	s.wantWrites("/large", 1)
	equal(t, "the body is whole", s.requests("POST")[0].body == strings.Repeat("a", 1_500_000), true)
	var clock int64
	_, after, _ := strings.Cut(log, "clock ")
	_, _ = fmt.Sscan(after, &clock)
	if clock < approvedAt-1 || clock > time.Now().Unix()+1 {
		t.Errorf("the guest's clock read %d between %d and %d", clock, approvedAt, time.Now().Unix())
	}
}

// fileVersions changes with any write in the node's home.
func (n *node) fileVersions() map[string]string {
	versions := map[string]string{}
	must(n.t, filepath.Walk(n.home, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			versions[path] = fmt.Sprint(info.Size(), info.ModTime().UnixNano())
		}
		return err
	}))
	return versions
}

func TestParkingFreesMemoryAndSparesBusyTasks(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	config := s.hosts + "limits: {memory: 512MiB}\n"
	n := newNode(t, config+"approvals: {hold: 1h}")
	busy := n.shopTask("", "post busy & get hold/reading; wait")
	s.await("GET", "/hold/reading")
	busyProposal := n.awaitProposal(busy, "pending")
	denied := n.shopTask("", "post denied")
	deniedProposal := n.awaitProposal(denied, "pending")
	queued := n.shopTask("", "post expiring")
	eventually(t, "the third task waits for memory", func() bool { return strings.Contains(n.task(queued).Reason, "limits.memory") })

	n.configure(config + "approvals: {hold: 1s, expire: 5s}")
	n.awaitState(denied, "parked")
	contains(t, n.finalLog(queued), "expired", "status 403")
	equal(t, "the proposal that nobody looked at", n.proposalsOfTask(queued)[0].State, "expired")
	n.fails(1, []string{"approve", n.proposalsOfTask(queued)[0].ID}, "it is expired")

	n.ok("deny", deniedProposal.ID, "--reason", "not on a Friday")
	contains(t, n.finalLog(denied), "not on a Friday", "status 403")

	// It has waited longest of all, but it is also reading.
	equal(t, "checkpoints of the busy task", len(n.checkpoints(busy)), 0)
	s.open("/hold/reading")
	n.awaitState(busy, "parked")
	n.ok("cancel", busy)
	n.fails(1, []string{"approve", busyProposal.ID}, "it is withdrawn")
	equal(t, "writes", len(s.requests("POST")), 0)
}
