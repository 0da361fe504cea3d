package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"time"

	"github.com/hutch/hutch/internal/testpeer"
	"github.com/hutch/hutch/scripts/internal/must"
)

// infer times calls from a long-lived client in a VM, in turns with the same calls made directly on the host.
func (b *bench) infer() {
	ocr, library := must.Get(testpeer.OCRModels()), must.Get(testpeer.ONNXRuntime(runtime.GOARCH))
	var lines []string
	for bed := range 7 {
		lines = append(lines, fmt.Sprintf("Bed %d: water at 06:30 and 18:00", bed+1))
	}
	picture := must.Get(testpeer.Picture(lines...))
	b.Write("picture.jpg", picture)
	b.build("./accel/internal/bench/...")
	b.freshNode(fmt.Sprintf("infer: {runtime: %q, provider: cpu}\nmodels: {lines: {file: %q}, turn: {file: %q}}", library, ocr.Detector, ocr.Orientation))
	defer func() { _, _ = b.Try("stop") }() // so that the next part meets no worker

	onHost := exec.Command(b.Dir+"/direct", library, ocr.Detector, ocr.Orientation)
	onHost.Dir = b.Dir
	direct := startCaller(onHost)
	defer direct.close()
	guest := startCaller(b.Command("run", "-i", "--infer", "lines", "--infer", "turn", "--in", "guest", "--in", "picture.jpg", "--", "./guest"))
	defer guest.close()

	for _, c := range []struct {
		what, call string
		rounds     int
		percent    time.Duration // of the direct call, which the target allows beside the channel; 0 for no target
	}{
		{fmt.Sprintf("Image call from a guest, %d KB", len(picture)/1000), "picture", 61, 103},
		{"Tensor call from a guest, 10 KB", "tensor 1 18", 61, 0},
		{"Tensor call from a guest, 1 MB", "tensor 9 192", 21, 0},
		{"Tensor call from a guest, 5 MB", "tensor 45 192", 41, 110},
	} {
		ours, peer, channel := timeCalls(guest, direct, c.call, c.rounds)
		exact := func(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }
		figure, peers := fmt.Sprintf("%s (%.2fx)", exact(ours), ours.Seconds()/peer.Seconds()), "direct: "+exact(peer)+", channel: "+exact(channel)
		if c.percent > 0 {
			most := peer*c.percent/100 + channel
			b.report(c.what, figure, peers, fmt.Sprintf("<= %.2fx + channel: %s", float64(c.percent)/100, exact(most)), ours <= most)
		} else {
			b.inform(c.what, figure, peers)
		}
	}
}

// timeCalls returns medians. Each call in the guest follows one on the host, so all meet the same caches.
func timeCalls(guest, direct *caller, call string, rounds int) (ours, peer, channel time.Duration) {
	const warmUp = 5
	var times [3][]time.Duration
	for round := range warmUp + rounds {
		peer, want := direct.time(call)
		ours, got := guest.time(call)
		direct.time(call)
		channel, _ := guest.time("drop-" + call)
		if got != want {
			must.Failf("%s: the guest's result is not that of the direct call", call)
		}
		if round >= warmUp {
			times = [3][]time.Duration{append(times[0], ours), append(times[1], peer), append(times[2], channel)}
		}
	}
	return median(times[0]), median(times[1]), median(times[2])
}

// caller is a process that makes and times the calls that it is told to.
type caller struct {
	cmd     *exec.Cmd
	orders  io.WriteCloser
	answers *bufio.Reader
}

func startCaller(cmd *exec.Cmd) *caller {
	c := &caller{cmd, must.Get(cmd.StdinPipe()), bufio.NewReader(must.Get(cmd.StdoutPipe()))}
	cmd.Stderr = os.Stderr
	must.Do(cmd.Start())
	return c
}

func (c *caller) time(call string) (took time.Duration, checksum uint32) {
	must.Get(fmt.Fprintln(c.orders, call))
	if _, err := fmt.Fscanln(c.answers, &took, &checksum); err != nil {
		must.Failf("%s: %w", call, err)
	}
	time.Sleep(10 * time.Millisecond) // so that the VM is at rest for the next one
	return took, checksum
}

func (c *caller) close() {
	c.orders.Close()
	_ = c.cmd.Wait()
}
