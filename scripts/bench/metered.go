package main

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/hutch/hutch/internal/testpeer"
	"github.com/hutch/hutch/scripts/internal/must"
	"github.com/hutch/hutch/scripts/internal/rig"
)

// meteredFleet is a fleet whose one node is the bench's own, on a link whose bytes are counted.
type meteredFleet struct {
	*bench
	admin *rig.Fleet
	link  *testpeer.Relay
}

func (b *bench) metered() {
	b.freshNode("")
	defer b.freshNode("")
	b.WithFleet(func(f *rig.Fleet) {
		link := must.Get(testpeer.NewRelay(f.Broker.Addr))
		defer link.Close()
		meteredFleet{b, f, link}.measure()
	})
}

// order sends a command to the node through the hub, and waits for its outcome.
func (m meteredFleet) order(args ...string) {
	m.admin.Run(append(append([]string{"fleet"}, args...), "--all", "--wait", "5m")...)
}

// measure sets up examples/greenhouse, and counts the bytes between the node and its broker.
func (m meteredFleet) measure() {
	models := must.Get(testpeer.OCRModels())
	writeGreenhouse(m.admin, "15m")
	token := m.admin.Run("hub", "invite", "metered", "--label", "job=greenhouse")
	m.Run("join", token, "--broker", "mqtt://"+m.link.Addr, "--allow", "apply", "--wait", "1m")
	m.order("push", "model", "lines", models.Detector)
	size, moved := m.cutPush("ocr", models.Recogniser, "--labels", models.Keys, "--detector", "lines")
	// Runs must be far enough apart that each has a report of its own, as it would every 15 minutes.
	m.Run("run", "--", "true")
	began := time.Now()
	m.admin.Run("fleet", "deploy", "deployment.yaml")
	m.mark(1)
	writeGreenhouse(m.admin, (time.Since(began)*3/2 + 5*time.Second).Round(time.Second).String())
	m.admin.Run("fleet", "deploy", "deployment.yaml")
	each, records := m.quietRuns()
	m.admin.Run("fleet", "deploy", "--rm", "greenhouse")
	m.Run("leave")
	m.compareSizes("Link bytes of a push that is cut ten times", moved, "the file", size, 1.2)
	m.report("Link bytes of a scheduled run that proposes nothing", fmt.Sprint(each, " B"), fmt.Sprint("its audit records as JSON: ", records, " B"),
		"< 1.5 KiB", each < 1536)
}

// cutPush returns the size of a model's file, and the bytes that pushing it has moved.
func (m meteredFleet) cutPush(name, file string, flags ...string) (size, moved int64) {
	const cuts = 10
	fetched := func() (bytes int64) {
		parts, _ := os.ReadDir(m.Home() + "/incoming")
		for _, part := range parts {
			if info, err := part.Info(); err == nil {
				bytes = max(bytes, info.Size())
			}
		}
		return bytes
	}
	rig.Await(func() bool { return fetched() == 0 })
	size, before := must.Get(os.Stat(file)).Size(), m.link.Bytes()
	pushed := make(chan error, 1)
	go func() {
		_, err := m.admin.Try(append([]string{"fleet", "push", "model", name, file, "--all", "--wait", "10m"}, flags...)...)
		pushed <- err
	}()
	for cut, cutAt := int64(1), int64(0); cut <= cuts; time.Sleep(time.Millisecond) {
		if len(pushed) > 0 {
			must.Do(errors.Join(fmt.Errorf("the push ended before cut %d", cut), <-pushed))
		}
		// A piece that was on its way at the last cut does not show that the link is up again.
		if have := fetched(); have >= max(cut*size/(cuts+3), cutAt+256<<10) {
			m.link.Cut()
			m.link.Mend()
			cut, cutAt = cut+1, have
		}
	}
	must.Do(<-pushed)
	return size, m.link.Bytes() - before
}

// mark waits until the hub has all of at least so many runs, and the next has not begun.
func (m meteredFleet) mark(least int64) (runs, bytes, logged int64) {
	rig.Await(func() bool {
		count, between := m.scheduleRuns("greenhouse")
		var status struct{ Fleet struct{ Backlog int } }
		m.JSON(&status, "status")
		runs, bytes = count, m.link.Bytes()
		return runs >= least && between && status.Fleet.Backlog == 0
	})
	return runs, bytes, int64(len(m.admin.Run("fleet", "audit", "export", "metered")))
}

// quietRuns returns what one run costs on the link, and the size of its audit records.
func (m meteredFleet) quietRuns() (each, records int64) {
	const warmRuns, measuredRuns = 2, 3
	firstRun, firstBytes, firstLogged := m.mark(warmRuns)
	lastRun, bytes, logged := m.mark(firstRun + measuredRuns)
	runs := lastRun - firstRun
	return (bytes - firstBytes) / runs, (logged - firstLogged) / runs
}
