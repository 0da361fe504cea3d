package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/hutch/hutch/internal/broker"
	"github.com/hutch/hutch/internal/mqtt"
	"github.com/hutch/hutch/internal/testpeer"
	"github.com/hutch/hutch/scripts/internal/rig"
)

func init() {
	parts = append(parts, fleetPart("dispatch", (*bench).dispatch), fleetPart("backlog", (*bench).backlog),
		fleetPart("links", (*bench).links), fleetPart("idle", (*bench).idleLink))
}

// fleetPart gives a part a fleet of its own, with the broker's queue as examples/mosquitto has it.
func fleetPart(name string, run func(*bench, *rig.Fleet) error) part {
	return part{name, func(b *bench) error {
		if err := allowManyFiles(); err != nil {
			return err
		}
		return b.WithFleet(func(f *rig.Fleet) error { return run(b, f) }, "max_queued_messages 30000")
	}}
}

func procOf(pid int) node { return node(fmt.Sprint("/proc/", pid)) }

// dispatch times whole commands on one node, in turns.
func (b *bench) dispatch(f *rig.Fleet) error {
	n, err := f.Member("pi", "", f.Broker.URL())
	if err != nil {
		return err
	}
	timed := func(at *rig.Server, args ...string) time.Duration {
		began := time.Now()
		_, runErr := at.Output(append(args, "--", "true")...)
		took := time.Since(began)
		err = errors.Join(err, runErr)
		return took
	}
	timed(n, "run") // boots the template
	var ours, local []time.Duration
	for i := 0; i < 31 && err == nil; i++ {
		ours, local = append(ours, timed(f.Server, "fleet", "run", "--node", "pi")), append(local, timed(n, "run"))
	}
	if err != nil {
		return err
	}
	added := median(ours) - median(local)
	b.report("What dispatch adds to hutch run -- true", fmt.Sprintf("%s (%s in all)", ms(added), ms(median(ours))), "local: "+ms(median(local)),
		"<= 50 ms", added <= 50*time.Millisecond)
	return nil
}

// idleLink counts one keep-alive's time and one status, and works out a day from them.
func (b *bench) idleLink(f *rig.Fleet) error {
	const (
		watch                = 130 * time.Second
		keepAlives, statuses = 24 * 60 / 2, 24 * 60 / 15
		// An exchange is a packet, its answer and TCP's ack of that, over IPv6 with timestamps. The first two are TLS records.
		headers = 3*(40+32) + 2*22
	)
	relay, err := testpeer.NewRelay(f.Broker.Addr)
	if err != nil {
		return err
	}
	defer relay.Close()
	n, err := f.Member("pi-athens-3", "labels: {site: athens}", "mqtt://"+relay.Addr)
	if err != nil {
		return err
	}
	time.Sleep(5 * time.Second)
	proc := procOf(n.PID())
	busy := proc.memory("VmRSS")
	usedAtFirst := processorTime(n.PID())
	writtenBefore, beforeErr := proc.diskWrites()
	time.Sleep(time.Minute) // this holds the daily check of images and models
	before, usedBefore := relay.Bytes(), processorTime(n.PID())
	var most int64
	for end := time.Now().Add(watch); time.Now().Before(end); time.Sleep(time.Second) {
		most = max(most, proc.memory("VmRSS"))
	}
	quiet, daily := relay.Bytes()-before, usedBefore-usedAtFirst
	share := 100 * (float64(processorTime(n.PID())-usedBefore)/float64(watch) + float64(daily)/float64(24*time.Hour))
	written, err := proc.diskWrites()
	if err := errors.Join(beforeErr, err); err != nil {
		return err
	}
	written -= writtenBefore
	if quiet == 0 {
		return errors.New("there was no keep-alive to count")
	}
	// Pages of the binary would be shared with the hub and the bench's own node, and a board has one hutch.
	_, err = b.Output("stop")
	err = errors.Join(err, f.Stop())
	memory, private := proc.proportional(), proc.memory("RssAnon")
	status, statusErr := statusBytes(relay)
	day := keepAlives*(quiet+headers) + statuses*(status+headers)
	b.report("An idle node's traffic in a day, both ways", fmt.Sprintf("%d kB (%d B in 130 s, %d B a status)", day/1000, quiet, status),
		fmt.Sprintf("MQTT's pings alone: %d kB", keepAlives*(4+headers)/1000), "< 1 MB", day < 1e6)
	b.report("Idle node, connected to a broker (PSS)", mib(memory),
		fmt.Sprintf("not files: %s; resident at most: %s; just after joining: %s", mib(private), mib(most), mib(busy)),
		"<= 16 MiB", memory > 0 && max(memory, most) <= 16*mebibyte)
	b.report("Its processor time and disk writes", fmt.Sprintf("%.3f%% of a core, %d B", share, written), "of which the daily check: "+ms(daily),
		"< 0.1%, 0 B", share < 0.1 && written == 0)
	return errors.Join(err, statusErr)
}

// proportional is the PSS.
func (n node) proportional() (bytes int64) {
	rollup, _ := os.ReadFile(string(n) + "/smaps_rollup")
	_, value, _ := strings.Cut(string(rollup), "\nPss:")
	_, _ = fmt.Sscan(value, &bytes)
	return bytes << 10
}

// statusBytes publishes the node's retained status once more, rather than wait 15 minutes for the node to.
func statusBytes(relay *testpeer.Relay) (int64, error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	conn, err := mqtt.Dial(ctx, broker.Options{URLs: []string{"mqtt://" + relay.Addr}}, mqtt.Client{ID: "bench"})
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	retained := make(chan mqtt.Message, 16)
	if err := conn.Subscribe(ctx, "hutch/+/+/status", func(m mqtt.Message) { retained <- m }); err != nil {
		return 0, err
	}
	select {
	case status := <-retained:
		status.Topic = strings.Replace(status.Topic, "hutch", "bench", 1) // so that it does not come back
		before := relay.Bytes()
		err := conn.Publish(ctx, status)
		return relay.Bytes() - before, err
	case <-ctx.Done():
		return 0, errors.New("the broker has no status of the node")
	}
}
