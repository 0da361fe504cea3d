package main

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"

	"github.com/hutch/hutch/scripts/internal/rig"
)

func init() { parts = append(parts, part{"schedule", (*bench).scheduleDisk}) }

// The task has all that costs a write: a source, an audited call, a state that changes, and a log.
const watchTask = `name: watch
state: 1MiB
grants: [source: camera, read: "http://sensor.test/**"]
steps: [run: 'wc -c <sources/camera; curl -fs http://sensor.test/soil; date +%s >/state/last']
`

// diskWrites is what the node, and the children that it has waited for, have caused to be written.
func (n node) diskWrites() (bytes int64, err error) {
	counters, err := os.ReadFile(string(n) + "/io")
	_, value, _ := strings.Cut(string(counters), "\nwrite_bytes:")
	_, scanErr := fmt.Sscan(value, &bytes)
	return bytes, errors.Join(err, scanErr)
}

// awaitWatch waits until the schedule has ended at least so many runs, and is between two. It returns how many.
func (b *bench) awaitWatch(least int) (runs int, err error) {
	err = rig.Await(func() (bool, error) {
		var listed []struct {
			Name      string
			Runs      int
			LastState string `json:"last_state"`
			LastError string `json:"last_error"`
		}
		err := b.JSON(&listed, "schedule", "ls")
		for _, s := range listed {
			if s.Name == "watch" && s.LastError != "" {
				return false, errors.New(s.LastError)
			} else if s.Name == "watch" {
				runs = s.Runs
				return runs >= least && s.LastState == "succeeded", nil
			}
		}
		return false, errors.Join(err, errors.New("the schedule is gone"))
	})
	return runs, err
}

func (b *bench) scheduleDisk() error {
	const keptRuns, measuredRuns, target = 20, 8, 256 << 10
	sensor := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "0.31") }))
	defer sensor.Close()
	n, err := b.freshNode(fmt.Sprintf("hosts: {sensor.test: {address: %q}}\nsources: {camera: {file: %q}}", sensor.Listener.Addr(), b.Dir+"/picture"))
	err = errors.Join(err, os.WriteFile(b.Dir+"/picture", make([]byte, mebibyte), 0o600), os.WriteFile(b.Dir+"/watch.yaml", []byte(watchTask), 0o600))
	var runs int
	var marks []int64
	hutch := func(args ...string) {
		if err == nil {
			_, err = b.Output(args...)
		}
	}
	await := func(least int) int {
		if err == nil {
			runs, err = b.awaitWatch(least)
		}
		return runs
	}
	mark := func() {
		written, readErr := n.diskWrites()
		marks, err = append(marks, written), errors.Join(err, readErr)
	}
	// First a log of some depth, and as many runs as are kept, so that each new one prunes another.
	hutch("run", "--read", "http://sensor.test/**", "--", "curl", "-fs", "http://sensor.test/[1-1000]")
	hutch("run", "--every", "1s", "watch.yaml")
	await(keptRuns)
	hutch("run", "--every", "3s", "watch.yaml")
	first := await(runs + 2)
	mark()
	last := await(first + measuredRuns)
	mark()
	hutch("schedule", "rm", "watch")
	hutch("run", "watch.yaml")
	mark()
	if err != nil {
		return err
	}
	each := (marks[1] - marks[0]) / int64(last-first)
	if each == 0 {
		return fmt.Errorf("the file system of %s counts no writes (set TMPDIR to a folder on a disk)", b.Dir)
	}
	b.report("Disk writes of a scheduled run", fmt.Sprint(each>>10, " KiB"), fmt.Sprint("by hutch run: ", (marks[2]-marks[1])>>10, " KiB"), "< 256 KiB", each < target)
	return nil
}
