//go:build board

package board

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hutch/hutch/internal/testboard"
)

const incusSocket = "/var/lib/incus/unix.socket"

// The parts share one board, and each builds on those before it.
func TestIncus(t *testing.T) {
	b := newBoard(t, func(files string) {
		onHost(t, "env", "GOARCH=arm64", "CGO_ENABLED=0", "go", "test", "-tags", "board", "-c", "-o", files+"/incus.test", "../../vm/incus")
	})
	b.inOrder(t, []part{
		{"Install", b.install},
		{"Refusals", b.incusRefusals},
		{"Driver", func(t *testing.T) { b.driverTests(t, "Life", "Conformance") }},
		{"Doctor", b.incusDoctor},
		{"ReadApproveParkAndRewind", b.mainJob},
		{"Crash", b.incusCrash},
		{"Figures", b.incusFigures},
	})
}

// driverTests runs tests of vm/incus against the board's daemon.
func (b *board) driverTests(t *testing.T, names ...string) {
	t.Helper()
	for _, name := range names {
		said := b.Run(t, fmt.Sprintf("%s/incus.test -test.v -test.timeout 0 -test.run '^Test%s$' -daemon %s -tapes /tmp -assets /usr/lib/hutch/arm64",
			testboard.Files, name, incusSocket))
		contains(t, said, "--- PASS: Test"+name+" ")
		t.Log(said)
		if tape, err := b.Try("cat /tmp/"+name+".jsonl", nil); err == nil && os.Getenv("RECORD") != "" {
			must(t, os.WriteFile(filepath.Join("../../vm/incus/testdata", name+".jsonl"), []byte(tape+"\n"), 0o644))
		}
	}
}

func (b *board) startIncus(t *testing.T) {
	b.Run(t, "systemd-run --unit incusd -p EnvironmentFile=-/etc/default/incus /usr/libexec/incus/incusd --group incus-admin; incus admin waitready")
}

func (b *board) incusRefusals(t *testing.T) {
	const run = "hutch run -- true"
	b.Run(t, "sed -i 's/^vm: .*/vm: {driver: incus}/' /etc/hutch/hutch.yaml")
	b.fails(t, run, "no Incus daemon listens at "+incusSocket)

	b.startIncus(t)
	b.fails(t, run, "add its user to the group incus-admin")
	b.Run(t, "usermod -aG incus-admin hutch; systemctl restart hutch")
	b.fails(t, run, "vhost_vsock")
	b.driverTests(t, "NoVsock")

	b.Run(t, "systemctl stop incusd; "+
		"for module in vhost_iotlb vhost vsock vmw_vsock_virtio_transport_common vhost_vsock; do insmod /opt/vsock/$module.ko*; done")
	b.startIncus(t)
	b.fails(t, run, "incus storage create")
	b.driverTests(t, "NoPool")

	b.Run(t, "incus storage create card dir; incus project create restricted -c restricted=true; incus project create small -c limits.memory=128MiB")
	b.driverTests(t, "UnknownPool", "RestrictedProject", "ProjectQuota")
}

func (b *board) instances(t *testing.T) string {
	return b.Run(t, "incus list --project hutch --format csv --columns s")
}

func (b *board) incusDoctor(t *testing.T) {
	contains(t, b.Run(t, "hutch doctor --json"), `"incus-ok"`, `"restore-ok"`, `"incus-departs"`, `"incus-no-throttle"`)
	equal(t, "instances after the doctor", b.instances(t), "")
}

func (b *board) incusCrash(t *testing.T) {
	contains(t, b.Run(t, "hutch audit verify"), "is verified")
	b.Run(t, "hutch prune")
	equal(t, "instances once no checkpoint needs one", b.instances(t), "")

	// Without checkpoints, since the one that a cancel takes would keep the instance.
	id := b.start(t, grants+"checkpoints: false\nsteps: [run: curl -sS https://shop.test/alive; sleep 9999]")
	eventually(t, "the task has begun", func() bool { return b.shop.count("GET /alive") == 1 })
	contains(t, b.Run(t, "cat $(grep -l ^qemu /proc/[0-9]*/comm | sed s,comm,attr/current,)"), "incus-hutch_hutch-", "(enforce)")
	left := b.Run(t, "incus list --project hutch --format csv --columns n")
	b.Run(t, "kill -9 $(systemctl show hutch -p MainPID --value)")
	eventually(t, "the task has begun again", func() bool { return b.shop.count("GET /alive") == 2 })
	if now := b.Run(t, "incus list --project hutch --format csv --columns n"); strings.Contains(now, left) {
		t.Errorf("%s is still among\n%s", left, now)
	}
	equal(t, "the running task has an instance", b.instances(t) != "", true)
	b.Run(t, "hutch cancel "+id)
	eventually(t, "its instance is gone", func() bool { return b.instances(t) == "" })
}

// incusFigures only reports. The board's clock counts its instructions, so the times do not depend on this machine.
func (b *board) incusFigures(t *testing.T) {
	const pss = `awk '/^Pss:/ { kiB += $2 } END { printf "%%.0f MiB", kiB / 1024 }' $(grep -l ^%s /proc/[0-9]*/comm | sed s/comm/smaps_rollup/)`
	for _, driver := range []string{"incus", "qemu"} {
		b.Run(t, "sed -i 's/^vm: .*/vm: {driver: "+driver+"}/' /etc/hutch/hutch.yaml; echo '{checkpoints: false, steps: [run: \"true\"]}' >/tmp/true.yaml")
		var times []time.Duration
		for range 4 {
			took, err := time.ParseDuration(b.Run(t, "began=$(date +%s%N); hutch run /tmp/true.yaml >/dev/null 2>&1; echo $(($(date +%s%N) - began))ns"))
			must(t, err)
			times = append(times, took.Round(10*time.Millisecond))
		}
		id := b.start(t, grants+"steps: [run: curl -sS https://shop.test/"+driver+"; sleep 9999]")
		eventually(t, "the task has begun", func() bool { return b.shop.count("GET /"+driver) == 1 })
		t.Logf("%s: the first run takes %v, and the median of three more %v; PSS of the VM %s, and of incusd %s", driver, times[0],
			slices.Sorted(slices.Values(times[1:]))[1], b.Run(t, fmt.Sprintf(pss, "qemu")), b.Run(t, fmt.Sprintf(pss, "incusd")))
		b.Run(t, "hutch cancel "+id)
		b.await(t, id, "cancelled")
	}
}
