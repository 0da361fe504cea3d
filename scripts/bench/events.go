package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/hutch/hutch/internal/broker"
	"github.com/hutch/hutch/internal/mqtt"
	"github.com/hutch/hutch/internal/osutil"
	"github.com/hutch/hutch/scripts/internal/must"
	"github.com/hutch/hutch/scripts/internal/rig"
)

const eventSources = "brokers: {home: {url: %q}}\nsources: {door: {mqtt: 'mqtt://home/door'}, camera: {newest: '%s/camera/*.jpg'}}\n"

func (b *bench) events(f *rig.Fleet) {
	must.Do(os.MkdirAll(b.Dir+"/camera", 0o700))
	sources := fmt.Sprintf(eventSources, f.Broker.URL(), b.Dir)
	b.timeMessages(f.Broker.URL(), sources)
	b.waitForEvents(f, sources)
}

// timeMessages takes turns between a message and a command. Each is timed until the end that the node records for its task.
func (b *bench) timeMessages(brokerURL, sources string) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	device := must.Get(mqtt.Dial(ctx, broker.Options{URLs: []string{brokerURL}}, mqtt.Client{ID: "door"}))
	b.freshNode(sources + "vm: {standby: true}")
	defer b.freshNode("")
	b.Run("run", "--name", "by-hand", "--", "true")
	b.Run("run", "--name", "by-message", "--on", "door", "--", "true")
	defer b.Run("schedule", "rm", "by-message")
	untilEnd := func(name string, start func()) time.Duration {
		rig.Await(func() bool {
			var status struct{ Standby bool }
			b.JSON(&status, "status")
			return status.Standby
		})
		began := time.Now()
		start()
		time.Sleep(time.Second) // asking sooner would compete with the task
		var task struct {
			State string
			Ended time.Time
		}
		rig.Await(func() bool {
			if _, err := b.Try("show", name); err == nil {
				b.JSON(&task, "show", name)
			}
			return task.Ended.After(began)
		})
		if task.State != "succeeded" {
			must.Failf("the task %s has %s", name, task.State)
		}
		return task.Ended.Sub(began)
	}
	var byMessage []time.Duration
	byHand := medianOf(21, func() time.Duration {
		byMessage = append(byMessage, untilEnd("by-message", func() { must.Do(device.Publish(ctx, mqtt.Message{Topic: "door", Payload: []byte("open")})) }))
		return untilEnd("by-hand", func() { b.Run("run", "--name", "by-hand", "--", "true") })
	})
	b.compare("From a message to its task's end, with a standby VM", median(byMessage), "hutch run", byHand, 1.5)
}

// waitForEvents watches two idle nodes of a fleet side by side. One waits for a topic and a folder.
func (b *bench) waitForEvents(f *rig.Fleet, sources string) {
	const rest, watch = 80 * time.Second, 130 * time.Second
	plain, waiting := f.Member("plain", "", f.Broker.URL()), f.Member("waiting", sources, f.Broker.URL())
	waiting.Run("run", "--name", "watch", "--on", "door,camera", "--", "true")
	time.Sleep(rest)
	ours, peer := process(waiting.PID()), process(plain.PID())
	writtenBefore, usedBefore := ours.diskWrites(), osutil.CPUTime(waiting.PID())
	var resident, private [2][]int64 // ours, and the peer's
	for end := time.Now().Add(watch); time.Now().Before(end); time.Sleep(time.Second) {
		for i, p := range []process{ours, peer} {
			resident[i], private[i] = append(resident[i], p.memory("VmRSS")), append(private[i], p.memory("RssAnon"))
		}
	}
	written, share := ours.diskWrites()-writtenBefore, 100*float64(osutil.CPUTime(waiting.PID())-usedBefore)/float64(watch)
	added := func(what string, ours, peer int64) {
		b.report(what, fmt.Sprintf("%+d KiB", (ours-peer)>>10), "idle node: "+mib(peer), "< 1 MiB", ours-peer < mebibyte)
	}
	added("Waiting for a topic and a folder: most resident", slices.Max(resident[0]), slices.Max(resident[1]))
	added("The same, as a median", median(resident[0]), median(resident[1]))
	added("The same, without mapped files", median(private[0]), median(private[1]))
	b.report("Its disk writes and processor time", fmt.Sprintf("%d B, %.3f%% of a core", written, share), "-", "0 B", written == 0)
}
