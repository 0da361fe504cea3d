package node_test

import (
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"

	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/console"
	"github.com/hutch/hutch/internal/mqtt"
	"github.com/hutch/hutch/internal/task"
	"github.com/hutch/hutch/internal/testpeer"
)

// house is a node with a device broker, and a folder for a camera.
type house struct {
	*rig
	broker *testpeer.Broker
	camera string
}

func newHouse(t *testing.T) *house {
	h := &house{rig: newRig(t, ""), broker: testpeer.Mosquitto(t), camera: t.TempDir() + "/camera"}
	h.configure("door/*", "")
	return h
}

func (h *house) configure(doorTopic, more string) {
	const settings = "hosts: {shop.test: {address: %q}}\nbrokers: {home: {url: %q}}\n" +
		"sources: {door: {mqtt: 'mqtt://home/%s'}, bell: {mqtt: 'mqtt://home/bell'}, camera: {newest: '%s/*.txt', settle: 10ms}}\n%s"
	h.must(os.WriteFile(h.home.Config(), fmt.Appendf(nil, settings, h.shop.address, h.broker.URL(), doorTopic, h.camera, more), 0o600))
}

func (h *house) publish(topic string, retained bool, payloads ...string) {
	h.t.Helper()
	device := paho.NewClient(paho.NewClientOptions().AddBroker(h.broker.URL()).SetAutoReconnect(false))
	await := func(token paho.Token) {
		token.Wait()
		h.must(token.Error())
	}
	await(device.Connect())
	defer device.Disconnect(0)
	for _, payload := range payloads {
		await(device.Publish(topic, 1, retained, payload))
	}
}

// awaitHeard returns once the node has a message as a source's latest change.
func (h *house) awaitHeard(source, payload string) {
	h.t.Helper()
	h.await("the latest message", "["+payload+"]", func() string {
		if change := h.node.Schedules.Sources.Latest(source); change != nil {
			return "[" + string(change.Payload) + "]"
		}
		return ""
	})
}

// runs returns the tasks, oldest first.
func (h *house) runs() []api.Task {
	tasks, err := h.node.Tasks.List(taskstore.Everyone, 100)
	h.must(err)
	slices.SortFunc(tasks, func(a, b api.Task) int { return a.Created.Compare(b.Created) })
	return tasks
}

// awaitRuns waits until the tasks have printed just this, with a space between two.
func (h *house) awaitRuns(want string) {
	h.t.Helper()
	h.await("the runs", "["+want+"]", func() string {
		return "[" + words(h.runs(), func(t api.Task) any { return strings.TrimSpace(h.log(t.ID, api.Stdout)) }) + "]"
	})
}

func (h *house) problems() string { return fmt.Sprint(h.node.Health.Problems()) }

func (h *house) schedule() api.Schedule {
	s, err := h.node.Schedules.Get("watch")
	h.must(err)
	return s
}

func (h *house) photograph(name, content string) {
	h.must(os.MkdirAll(h.camera, 0o700))
	h.must(os.WriteFile(h.camera+"/"+name, []byte(content), 0o600))
}

func TestAMessageStartsItsTaskAndARetainedOneDoesNot(t *testing.T) {
	h := newHouse(t)
	h.publish("door/front", true, "stale")
	equal(t, "the first run", h.submit("name: watch\non: door", "cat sources/door"), "")
	equal(t, "VMs while it waits", h.vms.Machines(), 0)
	h.publish("door/back", false, "open")
	h.awaitRuns("open")
	run := h.runs()[0]
	equal(t, "the trigger", run.Trigger, "on door")
	contains(t, "the audit log", words(h.records(run.ID), func(r audit.Record) any { return fmt.Sprint(r.Kind, ":", r.Detail) }), "source:door/back")

	h.broker.Stop()
	h.await("the node's problems", "messages for bell, door are missed", h.problems)
	contains(t, "the schedule's problem", h.schedule().Problem, "source door: broker home")
	h.must(h.broker.Start())
	h.await("the node's problems", "[]", h.problems)
	h.publish("door/front", true, "live")
	h.awaitRuns("open live")

	h.awaitState(h.runs()[1].ID, api.Succeeded, "")
	h.stop()
	h.start()
	h.submit("name: watch\non: door", "cat sources/door") // it returns once the node has subscribed, and so been sent the retained one
	h.publish("door/back", false, "shut")
	h.awaitRuns("open live shut")
}

func TestABurstDuringARunLeavesOneMoreRunForEachSource(t *testing.T) {
	h := newHouse(t)
	h.submit("name: watch\non: [door, bell]", "cat sources/door; "+block)
	h.publish("door/front", false, "first")
	h.awaitRuns("first")
	h.publish("bell", false, "ring")
	h.publish("door/front", false, append(slices.Repeat([]string{"between"}, 50), "last")...)
	h.awaitHeard("door", "last")
	h.shop.release()
	h.awaitRuns("first last last")
	equal(t, "the triggers", words(h.runs(), func(t api.Task) any { return t.Trigger }), "on door on bell on door")
	contains(t, "the first run's notes", h.log(h.runs()[0].ID, api.Note), "source bell is left out: no message has come")
}

func TestAMessageOutlastsAStopAndACrash(t *testing.T) {
	h := newHouse(t)
	h.submit("name: watch\non: door", "cat sources/door; "+block)
	h.publish("door/front", false, "first")
	h.awaitRuns("first")
	h.crash()
	h.start()
	h.submit("name: watch\non: door", "cat sources/door; "+block)
	h.awaitState(h.runs()[0].ID, api.Running, "")
	h.publish("door/front", false, "second")
	h.awaitHeard("door", "second")
	h.stop()
	h.shop.release()
	h.start()
	h.awaitRuns("first second")
}

func TestAChangeWaitsForTheQueueAndSurvivesAReplacement(t *testing.T) {
	h := newHouse(t)
	h.configure("door/*", "limits: {running: 1}")
	h.awaitState(h.submit("", "echo busy; "+block), api.Running, "")
	h.submit("name: watch\non: door", "echo old")
	h.publish("door/front", false, "open")
	h.await("the run", "limits.running", func() string { return words(h.runs(), func(t api.Task) any { return t.Reason }) })
	h.submit("name: watch\non: door", "cat sources/door")
	h.shop.release()
	h.awaitRuns("busy  open")
}

func TestSourcesAndPolicyChangeWithoutARestart(t *testing.T) {
	h := newHouse(t)
	h.submit("name: watch\non: door", "cat sources/door")
	h.configure("gate", "policy: []")
	h.await("the schedule", "policy", func() string {
		h.publish("gate", false, "refused")
		return h.schedule().LastSkip
	})
	equal(t, "runs that the policy forbids", len(h.runs()), 0)
	h.configure("yard/**", "policy: [source: door]")
	h.await("the runs", "allowed", func() string {
		h.publish("yard/gate/1", false, "allowed")
		return words(h.runs(), func(t api.Task) any { return h.log(t.ID, api.Stdout) })
	})
	h.must(os.WriteFile(h.home.Config(), nil, 0o600))
	contains(t, "the schedule's problem", h.schedule().Problem, "this node has no source door")
}

func TestAnOversizedMessageStartsNothing(t *testing.T) {
	h := newHouse(t)
	h.submit("name: watch\non: door", "cat sources/door")
	h.publish("door/front", false, strings.Repeat("x", 4*mqtt.MaxPayload))
	h.await("the schedule's problem", "larger than 128KiB", func() string { return h.schedule().Problem })
	h.publish("door/front", false, "small")
	h.awaitRuns("small")
	equal(t, "the schedule's problem", h.schedule().Problem, "")
}

func TestAnyTaskCanReadATopicsLastMessage(t *testing.T) {
	h := newHouse(t)
	h.publish("bell", true, "quiet")
	spec, err := task.Parse("read.yaml", []byte("grants: [source: bell]\nsteps: [run: cat sources/bell]"))
	h.must(err)
	started, err := h.node.Queue.Submit(t.Context(), owner, api.Submission{Spec: *spec}, strings.NewReader(""))
	h.must(err)
	h.wantEnd(started.ID, api.Succeeded, 0, "quiet")
}

func TestNewFilesStartTheirTask(t *testing.T) {
	h := newHouse(t)
	h.photograph("0.txt", "before")
	h.submit("name: watch\non: camera", "cat sources/camera")
	h.photograph("1.txt", "one")
	h.awaitRuns("one")

	h.must(os.Rename(h.camera, h.camera+".old"))
	h.await("the schedule's problem", "no folder", func() string { return h.schedule().Problem })
	h.photograph("2.txt", "two")
	h.awaitRuns("one two")
	h.awaitState(h.runs()[1].ID, api.Succeeded, "")

	h.stop()
	h.photograph("3.txt", "three")
	h.photograph("4.txt", "four")
	h.start()
	h.awaitRuns("one two four")
	h.awaitState(h.runs()[2].ID, api.Succeeded, "")

	// Neither a restart nor the removal of the newest file is a change.
	h.stop()
	h.must(os.Remove(h.camera + "/4.txt"))
	h.start()
	h.await("the latest file", "3.txt", func() string { return fmt.Sprint(h.node.Schedules.Sources.Latest("camera")) })
	h.photograph("5.txt", "five")
	h.awaitRuns("one two four five")
}

// lowBattery has the governor hold every task, until the result is called.
func (h *house) lowBattery() (charge func()) {
	gauge := h.t.TempDir() + "/gauge"
	h.must(os.WriteFile(gauge, []byte("5"), 0o600))
	h.configure("door/*", fmt.Sprintf("power: {battery_floor: 20%%, battery_meter: {command: 'cat %s', every: 1s}}", gauge))
	h.stop()
	h.start()
	h.await("the battery", "5", func() string {
		if charge := h.node.Energy.Report().Battery; charge != nil {
			return fmt.Sprint(*charge)
		}
		return ""
	})
	return func() { h.must(os.WriteFile(gauge, []byte("90"), 0o600)) }
}

func (h *house) awaitHeldRun() {
	h.await("the run", "battery", func() string { return words(h.runs(), func(t api.Task) any { return t.Reason }) })
}

func TestAMessageThatWaitsForPowerOutlastsARestartAndAReplacement(t *testing.T) {
	h := newHouse(t)
	charge := h.lowBattery()
	h.submit("name: watch\non: door", "echo old")
	h.publish("door/front", false, "open")
	h.awaitHeldRun()
	h.stop()
	h.start()
	h.awaitHeldRun()
	h.submit("name: watch\non: door", "cat sources/door")
	charge()
	h.awaitRuns(" open")
}

func TestACooldownCountsFromWhenItsRunGetsPower(t *testing.T) {
	const cooldown = 3 * time.Second
	h := newHouse(t)
	charge := h.lowBattery()
	h.submit(fmt.Sprint("name: watch\non: door\ncooldown: ", cooldown), "cat sources/door")
	h.publish("door/front", false, "first")
	h.awaitHeldRun()
	h.publish("door/front", false, "between", "last")
	h.awaitHeard("door", "last")
	time.Sleep(cooldown)
	charged := time.Now()
	charge()
	h.awaitRuns("first last")
	if gap := h.runs()[1].Created.Sub(charged); gap < cooldown {
		t.Errorf("the second run came %v after the first could start", gap)
	}
}

func TestAScheduleIsNotReadyUntilItHasSubscribed(t *testing.T) {
	h := newHouse(t)
	h.submit("name: watch\non: door", "true")
	readiness := func() string { return fmt.Sprint(h.schedule().Readiness) }
	h.await("the readiness", fmt.Sprint(api.Ready), readiness)
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	h.must(err)
	defer silent.Close()
	const settings = "brokers: {home: {url: 'mqtt://%s'}}\nsources: {door: {mqtt: 'mqtt://home/door'}}"
	h.must(os.WriteFile(h.home.Config(), fmt.Appendf(nil, settings, silent.Addr()), 0o600))
	equal(t, "with a broker that has yet to answer", h.schedule().Readiness, api.Starting)
	silent.Close()
	h.await("the readiness", fmt.Sprint(api.Impaired), readiness)
	equal(t, "failing schedules", console.CountFailing([]api.Schedule{h.schedule()}), 1)
}
