package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hutch/hutch/internal/broker"
	"github.com/hutch/hutch/internal/mqtt"
	"github.com/hutch/hutch/internal/testpeer"
)

type powerReport struct {
	Watts, Budget           float64
	Estimated               bool
	Source, Board, Throttle string
	Battery                 *float64
	TodayWh                 float64 `json:"today_wh"`
	Warnings                []string
	Tasks                   []struct {
		ID     string
		Joules float64
		Cores  *float64
	}
}

func (n *node) awaitPower(what string, done func(powerReport) bool) (p powerReport) {
	n.t.Helper()
	eventually(n.t, what, func() bool { p = decode[powerReport](n, "power"); return done(p) })
	return p
}

func (n *node) awaitReason(id, state, reason string) {
	n.t.Helper()
	eventually(n.t, "the task is "+state+" for "+reason, func() bool {
		found := n.task(id)
		return found.State == state && strings.Contains(found.Reason, reason)
	})
}

const inputRail = "sys/bus/i2c/drivers/ina3221/1-0040/hwmon/hwmon3/"

// orinNano gives a node the files of that board, at 5 W and on a battery, and returns a function that changes one.
// They show no processor load, so what else runs on this machine does not count.
func (n *node) orinNano() (set func(name, value string)) {
	root := n.t.TempDir()
	n.env = append(n.env, "HOST_SYS="+root+"/sys", "HOST_PROC="+root+"/proc")
	set = func(name, value string) {
		writeFile(n.t, root+"/new", value+"\n")
		writeFile(n.t, root+"/"+name+".dir", "")
		must(n.t, os.Rename(root+"/new", root+"/"+name))
	}
	set("proc/device-tree/compatible", "nvidia,p3768-0000+p3767-0005-super\x00nvidia,tegra234\x00")
	set(inputRail+"in1_label", "VDD_IN")
	set(inputRail+"in1_input", "5000")
	set(inputRail+"curr1_input", "1000")
	set("sys/class/power_supply/ups/type", "Battery")
	set("sys/class/power_supply/ups/capacity", "80")
	return set
}

func TestPowerGovernsTasks(t *testing.T) {
	t.Parallel()
	n := stoppedNode(t, "power: {budget: 4 w, battery_floor: 20%}")
	set := n.orinNano()
	n.seed("base")
	n.start()

	// A budget below idle power is reported as such, and can be raised while the node runs.
	low := n.ok(sh("echo begun; while [ ! -e /tmp/go ]; do :; done; echo ended", "-d", "--priority", "low")...)
	n.awaitReason(low, "queued", "below the board's idle power")
	contains(t, n.ok("power"), "Jetson Orin Nano", "5.0 W, measured by ina3221", "80%, floor 20%", "below the board's idle power")
	contains(t, n.run("status").stdout, "below the board's idle power")
	n.ok("power", "set", "--budget", "30000mW")
	eventually(t, "the task has begun", func() bool { return strings.Contains(n.ok("logs", low), "begun") })

	// A sensor that reads nonsense gives way to the estimate, by which the task is throttled and charged.
	set(inputRail+"curr1_input", "-1")
	n.ok("power", "set", "--budget", "5,1W")
	p := n.awaitPower("the task is throttled by the estimate", func(p powerReport) bool {
		return p.Estimated && p.Throttle != "" && p.Tasks[0].Cores != nil && p.Tasks[0].Joules > 0
	})
	contains(t, fmt.Sprint(p.Warnings), "ina3221", "estimated")
	contains(t, n.ok("power"), "an estimate")
	n.ok("power", "set", "--budget", "30W")

	// Near the floor, low priority is parked while high priority still runs, until its energy cap.
	set("sys/class/power_supply/ups/capacity", "24")
	n.awaitReason(low, "parked", "battery")
	eventually(t, "its VM is gone", func() bool { return len(n.vms()) == 0 })
	n.fails(124, sh("while :; do :; done", "--priority", "high", "--energy", "0.05J"), "energy cap of 0.05J")

	// The day's total, the task's joules and the changed budget outlast a restart.
	before := decode[powerReport](n, "power")
	n.stop()
	n.start()
	after := decode[powerReport](n, "power")
	totalKept := before.TodayWh > 0 && after.TodayWh >= before.TodayWh
	if !totalKept && !justAfterMidnight() || after.Budget != 30 || after.Tasks[0].Joules != before.Tasks[0].Joules {
		t.Errorf("before a restart: %+v; after it: %+v", before, after)
	}
	n.awaitReason(low, "parked", "battery")

	set("sys/class/power_supply/ups/capacity", "60")
	n.awaitState(low, "running")
	n.run("exec", low, "--", "touch", "/tmp/go") // the task may end before this has its exit code
	n.awaitState(low, "succeeded")
	equal(t, "the log", n.ok("logs", low), "begun\nended")
	if got := decode[struct{ Joules float64 }](n, "show", low).Joules; got <= before.Tasks[0].Joules {
		t.Errorf("the task ended with %v J, and had %v J when it was parked", got, before.Tasks[0].Joules)
	}
	records := n.audit("power")
	contains(t, fmt.Sprint(records), "the limits are now: budget 5.1W, battery_floor 20%", "each low-priority task waits for the battery")
	if !slices.ContainsFunc(records, func(r record) bool { return r.State == "set" && r.Principal != "" }) {
		t.Errorf("no change names its principal: %+v", records)
	}

	// An edit of hutch.yaml wins over the earlier change.
	n.configure("power: {budget: 7W}")
	equal(t, "the budget", decode[powerReport](n, "power").Budget, 7)
	n.fails(1, []string{"power", "set", "--budget", "6Wh"}, "not a unit of power")
	n.fails(1, []string{"power", "set", "--battery-floor", "120%"}, "at most 90%")
	n.configure("power: {budget: 6,5W}")
	contains(t, n.run("status").stdout, "a comma ends the value")
	equal(t, "the budget while the file is broken", decode[powerReport](n, "power").Budget, 7)
}

func TestPowerThrottlesInference(t *testing.T) {
	t.Parallel()
	ocr, err := testpeer.OCRModels()
	must(t, err)
	picture, err := testpeer.Picture("Soil moisture 41%")
	must(t, err)
	n := stoppedNode(t, fmt.Sprintf("power: {board: orin-nano}\ninfer: {threads: 1, timeout: 10m}\nmodels: {ocr: {file: %q, labels: %q}}",
		ocr.Recogniser, ocr.Keys))
	n.env = []string{"HOST_SYS=" + n.dir, "HOST_PROC=" + n.dir} // no sensor, and no load but the node's
	n.seed("base")
	n.start()
	id := n.ok(sh("while hutch-guest infer ocr a.jpg; do :; done", "-d", "--infer", "ocr", "--in", n.file("a.jpg", string(picture)))...)
	eventually(t, "the task has used the model", func() bool { return len(n.audit("infer")) > 0 })
	n.ok("power", "set", "--budget", "5.1W")
	// The node shares this test's cgroup, so it throttles by duty cycle.
	stopped := regexp.MustCompile(fmt.Sprintf(`\(hutch-infer\) T %d `, n.cmd.Process.Pid))
	eventually(t, "the worker is held back", func() bool {
		processes, _ := filepath.Glob("/proc/[0-9]*/stat")
		return slices.ContainsFunc(processes, func(path string) bool { stat, _ := os.ReadFile(path); return stopped.Match(stat) })
	})
	n.ok("power", "set", "--reset")
	n.ok("cancel", id)
	if used := decode[struct {
		Joules    float64
		Estimated bool `json:"joules_estimated"`
	}](n, "show", id); used.Joules <= 0 || !used.Estimated {
		t.Errorf("%+v", used)
	}
}

func justAfterMidnight() bool { return time.Now().Hour() == 0 && time.Now().Minute() < 10 }

func TestPowerFromOutsideMeters(t *testing.T) {
	t.Parallel()
	url := testpeer.Mosquitto(t).URL()
	n := stoppedNode(t, fmt.Sprintf(`brokers: {home: {url: %q}}
power:
  board: shed
  meter: {broker: home, topic: tele/plug/SENSOR, field: ENERGY.Power, every: 1m}
  battery_meter: {command: cat charge}`, url))
	writeFile(t, n.home+"/charge", "55 %\r\n")
	writeFile(t, n.home+"/boards/shed.yaml", "idle: 2W\nload: 9W\n")
	n.start()
	p := n.awaitPower("the battery is read", func(p powerReport) bool { return p.Battery != nil })
	if p.Board != "shed" || *p.Battery != 55 || !p.Estimated || len(p.Warnings) == 0 {
		t.Errorf("before the meter's first message: %+v", p)
	}
	plug, err := mqtt.Dial(t.Context(), broker.Options{URLs: []string{url}}, mqtt.Client{ID: "plug"})
	must(t, err)
	defer plug.Close()
	must(t, plug.Publish(t.Context(), mqtt.Message{Topic: "tele/plug/SENSOR", Payload: []byte(`{"ENERGY":{"Power":7.5}}`), Retained: true}))
	n.awaitPower("the plug is read", func(p powerReport) bool { return p.Source == "meter" && p.Watts == 7.5 && !p.Estimated })
}

func TestThrottlingDoesNotTimeATaskOut(t *testing.T) {
	t.Parallel()
	n := stoppedNode(t, "power: {budget: 30W}")
	n.orinNano()(inputRail+"curr1_input", "-1") // so that the estimate decides
	n.seed("base")
	n.start()
	const timeout = 6 * time.Second
	id := n.ok(sh("echo begun; while :; do :; done", "-d", "--timeout", timeout.String(), "--no-checkpoints")...)
	n.awaitState(id, "running")
	n.ok("power", "set", "--budget", "5.1W")
	time.Sleep(timeout + time.Second)
	equal(t, "the throttled task, past its timeout", n.task(id).State, "running")
	n.ok("power", "set", "--budget", "30W")
	contains(t, n.awaitState(id, "failed").Reason, "timed out")
}
