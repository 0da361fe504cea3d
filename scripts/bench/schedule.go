package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/hutch/hutch/scripts/internal/must"
	"github.com/hutch/hutch/scripts/internal/rig"
)

// The task has all that costs a write: a source, an audited call, a state that changes, and a log.
const watchTask = `name: watch
state: 1MiB
grants: [source: camera, read: "http://sensor.test/**"]
steps: [run: 'wc -c <sources/camera; curl -fs http://sensor.test/soil; date +%s >/state/last']
`

// scheduleRuns returns how often a schedule has run, and whether its last run has succeeded, so that it is between two.
func (b *bench) scheduleRuns(name string) (runs int64, between bool) {
	var listed []struct {
		Name      string
		Runs      int64
		LastState string `json:"last_state"`
		LastError string `json:"last_error"`
	}
	b.JSON(&listed, "schedule", "ls")
	for _, s := range listed {
		if s.Name == name && s.LastError == "" {
			return s.Runs, s.LastState == "succeeded"
		}
	}
	must.Failf("the schedule %s has failed or is gone: %+v", name, listed)
	return 0, false
}

// awaitWatch waits until the schedule has ended at least so many runs, and is between two. It returns how many.
func (b *bench) awaitWatch(least int64) (runs int64) {
	rig.Await(func() (between bool) {
		runs, between = b.scheduleRuns("watch")
		return runs >= least && between
	})
	return runs
}

func (b *bench) scheduleDisk() {
	const keptRuns, measuredRuns, target = 20, 8, 256 << 10
	sensor := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "0.31") }))
	defer sensor.Close()
	n := b.freshNode(fmt.Sprintf("hosts: {sensor.test: {address: %q}}\nsources: {camera: {file: %q}}", sensor.Listener.Addr(), b.Dir+"/picture"))
	b.Write("picture", make([]byte, mebibyte))
	b.Write("watch.yaml", []byte(watchTask))
	// First a log of some depth, and as many runs as are kept, so that each new one prunes another.
	b.Run("run", "--read", "http://sensor.test/**", "--", "curl", "-fs", "http://sensor.test/[1-1000]")
	b.Run("run", "--every", "1s", "watch.yaml")
	kept := b.awaitWatch(keptRuns)
	b.Run("run", "--every", "3s", "watch.yaml")
	first, atFirst := b.awaitWatch(kept+2), n.diskWrites()
	last, atLast := b.awaitWatch(first+measuredRuns), n.diskWrites()
	b.Run("schedule", "rm", "watch")
	b.Run("run", "watch.yaml")
	each, byHand := (atLast-atFirst)/(last-first), n.diskWrites()-atLast
	if each == 0 {
		must.Failf("the file system of %s counts no writes (set TMPDIR to a folder on a disk)", b.Dir)
	}
	b.report("Disk writes of a scheduled run", fmt.Sprint(each>>10, " KiB"), fmt.Sprint("by hutch run: ", byHand>>10, " KiB"), "< 256 KiB", each < target)
}
