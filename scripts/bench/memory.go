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
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/hutch/hutch/scripts/internal/rig"
)

const gibibyte = 1 << 30

// node is a running node's /proc folder.
type node string

// freshNode restarts the node with a config, so that one part's memory does not hide another's.
func (b *bench) freshNode(config string) (node, error) {
	_, err := b.Output("stop")
	var status struct{ PID int }
	err = errors.Join(err, os.WriteFile(b.Home()+"/hutch.yaml", []byte(config), 0o600), b.JSON(&status, "status"))
	return node(fmt.Sprint("/proc/", status.PID)), err
}

// memory returns VmRSS or VmHWM.
func (n node) memory(field string) (bytes int64) {
	status, _ := os.ReadFile(string(n) + "/status")
	_, value, _ := strings.Cut(string(status), field+":")
	_, _ = fmt.Sscan(value, &bytes)
	return bytes << 10
}

// settled is the node's resident memory after a quiet moment. It resets the peak.
func (n node) settled() (int64, error) {
	time.Sleep(3 * time.Second)
	return n.memory("VmRSS"), os.WriteFile(string(n)+"/clear_refs", []byte("5"), 0)
}

func peakOf(cmd *exec.Cmd) (bytes int64, took time.Duration, err error) {
	began := time.Now()
	if _, err := rig.Output(cmd); err != nil {
		return 0, 0, err
	}
	return cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss << 10, time.Since(began), nil
}

func (b *bench) parked() error {
	const tasks = 50
	n, err := b.freshNode("approvals: {hold: 0}\nlimits: {running: 4}")
	var ids []string
	park := func(count int) error {
		for len(ids) < count {
			id, err := b.Output("run", "-d", "--write", "http://a.test/*", "--", "curl", "-d", "x", "http://a.test/w")
			ids = append(ids, id)
			if err != nil {
				return err
			}
		}
		return rig.Await(func() (bool, error) {
			var status struct{ Tasks map[string]int }
			err := b.JSON(&status, "status")
			return status.Tasks["parked"] == count, err
		})
	}
	cancel := func() error {
		_, err := b.Output(append([]string{"cancel"}, ids...)...)
		ids = nil
		return err
	}
	// One task first, so that the code which it runs counts as before.
	if err := errors.Join(err, park(1), cancel()); err != nil {
		return err
	}
	before, err := n.settled()
	err = errors.Join(err, park(tasks))
	after, afterErr := n.settled()
	vms := len(b.vmCommands())
	b.report("Node's growth with 50 tasks parked", fmt.Sprintf("%s, %d QEMUs", mib(after-before), vms), "none parked: "+mib(before),
		"< 5 MiB, 0 QEMUs", after-before < 5*mebibyte && vms == 0)
	return errors.Join(err, afterErr, cancel())
}

func noise(size int64) io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), size) }

func (b *bench) download() error {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		size, _ := strconv.ParseInt(r.URL.Path[1:], 10, 64)
		_, _ = io.Copy(w, noise(size))
	}))
	defer server.Close()
	n, err := b.freshNode(fmt.Sprintf("hosts: {a.test: {address: %q}}", server.Listener.Addr()))
	fetch := func(size int) (time.Duration, error) {
		began := time.Now()
		got, err := b.Output("run", "--read", "http://a.test/*", "--", "curl", "-sS", "-o", os.DevNull, "-w", "%{size_download}", fmt.Sprint("http://a.test/", size))
		if err == nil && got != fmt.Sprint(size) {
			err = fmt.Errorf("got %s of %d bytes", got, size)
		}
		return time.Since(began), err
	}
	_, warmErr := fetch(1)
	before, beforeErr := n.settled()
	took, fetchErr := fetch(gibibyte)
	growth := n.memory("VmHWM") - before
	b.report("Node's peak growth in a 1 GiB download", fmt.Sprintf("%s (%.0f MiB/s)", mib(growth), 1024/took.Seconds()), "before it: "+mib(before),
		"< 10 MiB", growth < 10*mebibyte)
	return errors.Join(err, warmErr, beforeErr, fetchErr)
}

func (b *bench) importImage() error {
	const files = 16384
	file, err := os.Create(b.Dir + "/root.tar")
	if err != nil {
		return err
	}
	w, content := tar.NewWriter(file), noise(gibibyte)
	for i := range files {
		err = errors.Join(err, w.WriteHeader(&tar.Header{Name: fmt.Sprintf("data/%d/%d", i/128, i), Mode: 0o644, Size: gibibyte / files}))
		_, copyErr := io.CopyN(w, content, gibibyte/files)
		err = errors.Join(err, copyErr)
	}
	n, nodeErr := b.freshNode("")
	if err := errors.Join(err, w.Close(), file.Close(), nodeErr); err != nil {
		return err
	}
	client, took, err := peakOf(b.Command("image", "import", "root.tar", "large"))
	both := client + n.memory("VmHWM")
	_, peerTook, peerErr := peakOf(exec.Command("tar", "-xf", file.Name(), "-C", b.Dir))
	b.report("Peak of CLI and node, importing 1 GiB", fmt.Sprintf("%s (%.1f s)", mib(both), took.Seconds()), fmt.Sprintf("tar -x: %.1f s", peerTook.Seconds()),
		"< 100 MiB", both < 100*mebibyte)
	return errors.Join(err, peerErr)
}
