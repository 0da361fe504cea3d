package main

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"syscall"

	"github.com/hutch/hutch/scripts/internal/must"
	"github.com/hutch/hutch/scripts/internal/rig"
)

const gibibyte = 1 << 30

func (b *bench) parked() {
	const tasks = 50
	n := b.freshNode("approvals: {hold: 0}\nlimits: {running: 4}")
	var ids []string
	defer b.cancel(&ids)
	park := func(count int) {
		for range count {
			ids = append(ids, b.Run("run", "-d", "--write", "http://a.test/*", "--", "curl", "-d", "x", "http://a.test/w"))
		}
		rig.Await(func() bool {
			var status struct{ Tasks map[string]int }
			b.JSON(&status, "status")
			return status.Tasks["parked"] == count
		})
	}
	// One task first, so that the code which it runs counts as before.
	park(1)
	b.cancel(&ids)
	before := n.settledMemory()
	park(tasks)
	growth, vms := n.settledMemory()-before, len(b.vmCommands())
	b.report("Node's growth with 50 tasks parked", fmt.Sprintf("%s, %d QEMUs", mib(growth), vms), "none parked: "+mib(before),
		"< 5 MiB, 0 QEMUs", growth < 5*mebibyte && vms == 0)
}

func noise(size int64) io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), size) }

func (b *bench) download() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		size, _ := strconv.ParseInt(r.URL.Path[1:], 10, 64)
		_, _ = io.Copy(w, noise(size))
	}))
	defer server.Close()
	n := b.freshNode(fmt.Sprintf("hosts: {a.test: {address: %q}}", server.Listener.Addr()))
	fetch := func(size int) {
		got := b.Run("run", "--read", "http://a.test/*", "--", "curl", "-sS", "-o", os.DevNull, "-w", "%{size_download}", fmt.Sprint("http://a.test/", size))
		if got != fmt.Sprint(size) {
			must.Failf("got %s of %d bytes", got, size)
		}
	}
	fetch(1)
	before := n.settledMemory()
	took := timed(func() { fetch(gibibyte) })
	growth := n.memory("VmHWM") - before
	b.report("Node's peak growth in a 1 GiB download", fmt.Sprintf("%s (%.0f MiB/s)", mib(growth), 1024/took.Seconds()), "before it: "+mib(before),
		"< 10 MiB", growth < 10*mebibyte)
}

func (b *bench) importImage() {
	const files = 16384
	file := must.Get(os.Create(b.Dir + "/root.tar"))
	w, content := tar.NewWriter(file), noise(gibibyte)
	for i := range files {
		must.Do(w.WriteHeader(&tar.Header{Name: fmt.Sprintf("data/%d/%d", i/128, i), Mode: 0o644, Size: gibibyte / files}))
		must.Get(io.CopyN(w, content, gibibyte/files))
	}
	n := b.freshNode("")
	must.Do(errors.Join(w.Close(), file.Close()))
	client := b.Command("image", "import", "root.tar", "large")
	took := timed(func() { must.Get(rig.Output(client)) })
	both := client.ProcessState.SysUsage().(*syscall.Rusage).Maxrss<<10 + n.memory("VmHWM")
	peerTook := timed(func() { output("tar", "-xf", file.Name(), "-C", b.Dir) })
	b.report("Peak of CLI and node, importing 1 GiB", fmt.Sprintf("%s (%.1f s)", mib(both), took.Seconds()),
		fmt.Sprintf("tar -x: %.1f s", peerTook.Seconds()), "< 100 MiB", both < 100*mebibyte)
}
