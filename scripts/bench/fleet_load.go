package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/internal/testpeer"
	"github.com/hutch/hutch/scripts/internal/rig"
)

const recordMaker = "./sync/link/load"

// allowManyFiles passes the limit that Go has raised for this program on to Mosquitto.
func allowManyFiles() error {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return err
	}
	return syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)
}

func recordsAt(f *rig.Fleet) (int64, error) {
	var status struct{ Records int64 }
	err := f.JSON(&status, "fleet", "status")
	return status.Records, err
}

// transfer is what it took to send some records.
type transfer struct {
	took  time.Duration
	bytes int64 // both ways

	heap, resident int64 // the node's peaks: without the pages of files, and with them
}

func (b *bench) backlog(f *rig.Fleet) error {
	const records = 100_000
	relay, err := testpeer.NewRelay(f.Broker.Addr)
	if err != nil {
		return err
	}
	defer relay.Close()
	load, loadErr := b.build(recordMaker)
	n, err := f.Member("pi", "", "mqtt://"+relay.Addr)
	if err := errors.Join(err, loadErr); err != nil {
		return err
	}
	var tenth, ours transfer
	if tenth, err = sendBacklog(f, n, relay, load, records/10); err == nil {
		ours, err = sendBacklog(f, n, relay, load, records)
	}
	if err != nil {
		return err
	}
	_, verifyErr := f.Output("fleet", "audit", "verify")
	export, err := f.Output("fleet", "audit", "export", "pi")
	if err := errors.Join(verifyErr, err, n.Stop()); err != nil {
		return err
	}
	lines := slices.Collect(strings.Lines(export + "\n"))
	peer, err := publishLines(relay, lines[len(lines)-records:])
	if err != nil {
		return err
	}
	b.compare("100,000 records reach the hub, verified", ours.took, "mosquitto_pub -l -q 1", peer.took, 1)
	b.report("Their bytes", fmt.Sprintf("%s (%.2fx)", mib(ours.bytes), float64(ours.bytes)/float64(peer.bytes)), "mosquitto_pub: "+mib(peer.bytes),
		"<= 0.2x", ours.bytes*5 <= peer.bytes)
	memory := func(t transfer) string { return fmt.Sprintf("%s (%s with files)", mib(t.heap), mib(t.resident)) }
	b.report("The node's peak memory meanwhile", memory(ours), "a tenth of them: "+memory(tenth), "< 4 MiB more", ours.heap-tenth.heap < 4*mebibyte)
	return nil
}

// sendBacklog times from the node's first byte until the hub has stored all that was added while it was cut off.
func sendBacklog(f *rig.Fleet, n *rig.Server, relay *testpeer.Relay, load string, records int64) (t transfer, err error) {
	relay.Cut()
	stopErr := n.Stop()
	_, fillErr := rig.Output(exec.Command(load, "fill", n.Home(), fmt.Sprint(records)))
	if err := errors.Join(stopErr, fillErr, n.Start()); err != nil {
		return t, err
	}
	held, err := recordsAt(f)
	if err != nil {
		return t, err
	}
	before, proc := relay.Bytes(), procOf(n.PID())
	relay.Mend()
	for deadline := time.Now().Add(3 * time.Minute); relay.Bytes() == before && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	began := time.Now()
	for now := held; now < held+records && err == nil; {
		for range 10 {
			time.Sleep(5 * time.Millisecond)
			t.heap = max(t.heap, proc.memory("RssAnon"))
		}
		now, err = recordsAt(f)
		if time.Since(began) > 5*time.Minute {
			err = fmt.Errorf("only %d records arrived", now-held)
		}
	}
	t.took = time.Since(began)
	if err == nil {
		err = n.AwaitSynced()
	}
	t.bytes, t.resident = relay.Bytes()-before, proc.memory("VmHWM")
	return t, err
}

// publishLines has nobody listen, and nothing stored. It goes in several runs, since mosquitto_pub
// knows its last message by an id of 16 bits.
func publishLines(relay *testpeer.Relay, lines []string) (transfer, error) {
	const topic = "bench/0123456789abcdef/pi/up" // as long as the node's
	host, port, _ := net.SplitHostPort(relay.Addr)
	before, acksBefore, began := relay.Bytes(), relay.Down.Load(), time.Now()
	for some := range slices.Chunk(lines, 50_000) {
		cmd := exec.Command("mosquitto_pub", "-h", host, "-p", port, "-t", topic, "-l", "-q", "1", "--nodelay")
		cmd.Stdin = strings.NewReader(strings.Join(some, ""))
		if _, err := rig.Output(cmd); err != nil {
			return transfer{}, err
		}
	}
	const ackSize = 4
	if acks := int(relay.Down.Load()-acksBefore) / ackSize; acks < len(lines) {
		return transfer{}, fmt.Errorf("mosquitto_pub sent only %d of %d records", acks, len(lines))
	}
	return transfer{took: time.Since(began), bytes: relay.Bytes() - before}, nil
}

func processorTime(pid int) time.Duration {
	var used unix.Timespec
	_ = unix.ClockGettime(int32(^pid<<3|2), &used) // as clock_getcpuclockid does; it fails only if the process has gone
	return time.Duration(used.Nano())
}

// links has the hub keep up if no record waits much longer than the two seconds for which a link gathers them.
func (b *bench) links(f *rig.Fleet) error {
	const count, seconds = 1000, 30
	load, loadErr := b.build(recordMaker)
	token, err := f.Output("hub", "invite", "load", "--count", fmt.Sprint(count))
	cmd := exec.Command(load, "links", f.Dir, token, fmt.Sprint(count), fmt.Sprint(seconds))
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	output, pipeErr := cmd.StdoutPipe()
	if err := errors.Join(loadErr, err, pipeErr); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	var longest time.Duration
	_, enrolErr := fmt.Fscanln(output, new(string))
	hubTime, brokerTime, began := processorTime(f.PID()), processorTime(f.Broker.PID()), time.Now()
	_, err = fmt.Fscanln(output, &longest)
	share := func(pid int, from time.Duration) float64 {
		return 100 * float64(processorTime(pid)-from) / float64(time.Since(began))
	}
	hubShare, brokerShare, memory := share(f.PID(), hubTime), share(f.Broker.PID(), brokerTime), procOf(f.PID()).memory("VmHWM")
	if err := errors.Join(cmd.Wait(), enrolErr, err); err != nil {
		return err
	}
	var logs []struct{ Size int }
	if err := f.JSON(&logs, "fleet", "audit", "verify"); err != nil {
		return err
	}
	if len(logs) != count || slices.ContainsFunc(logs, func(l struct{ Size int }) bool { return l.Size < seconds }) {
		return fmt.Errorf("the hub has %d logs, or lacks records of one", len(logs))
	}
	b.report("1,000 links, a record a second: the slowest", fmt.Sprintf("%.1f s (hub: %.0f%% of a core, %s)", longest.Seconds(), hubShare, mib(memory)),
		fmt.Sprintf("Mosquitto: %.0f%% of a core", brokerShare), "<= 5 s", longest <= 5*time.Second)
	return nil
}
