package main

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/hutch/hutch/scripts/internal/must"
	"github.com/hutch/hutch/scripts/internal/rig"
)

// agedNode is a node with a past, and what has been measured of it.
type agedNode struct {
	*rig.Server
	times  map[string][]time.Duration
	memory []int64
}

const (
	cleanStart = "Start-up"
	crashStart = "Start-up after a crash"
)

var historyCommands = []struct {
	row  string
	args []string
}{
	{"ps", []string{"ps"}}, {"ps --all", []string{"ps", "--all"}},
	{"proposals", []string{"proposals"}}, {"proposals --all", []string{"proposals", "--all"}},
	{"show NAME, of the oldest task", []string{"show", "past-0"}},
}

func (b *bench) age(tasks int) *agedNode {
	n := &agedNode{Server: b.Node(fmt.Sprint("history-", tasks)), times: map[string][]time.Duration{}}
	n.Configure(fmt.Sprintf("retention: {tasks: %d}", tasks))
	images := filepath.Join(b.Binary, "../../lib/hutch", runtime.GOARCH, "images")
	output("go", "run", "./agent/internal/node/internal/fillnode", "-home", n.Home(), "-images", images, "-tasks", fmt.Sprint(tasks))
	syscall.Sync() // or the first start would pay for the filling
	return n
}

// start times the node until its socket takes a connection.
func (n *agedNode) start(row string) {
	for began := n.Launch(); time.Since(began) < time.Minute; time.Sleep(200 * time.Microsecond) {
		if conn, err := net.Dial("unix", n.Socket()); err == nil {
			n.times[row] = append(n.times[row], time.Since(began))
			conn.Close()
			return
		}
	}
	must.Failf("the node did not start: %s", n.Log())
}

// measure starts the node, lists, crashes it and starts it again.
func (n *agedNode) measure() {
	defer func() { _ = n.Stop() }()
	n.start(cleanStart)
	for range 5 {
		for _, command := range historyCommands {
			n.times[command.row] = append(n.times[command.row], timed(func() { n.Run(command.args...) }))
		}
	}
	n.memory = append(n.memory, process(n.PID()).memory("VmHWM"))
	_ = n.End(syscall.SIGKILL) // the error only says that it was killed
	n.start(crashStart)
	rig.Await(func() bool { return strings.Contains(n.Log(), "the database is sound") })
}

func (b *bench) history() {
	const tasks, rounds, flat = 1000, 7, 1.25
	small := b.age(tasks)
	defer os.RemoveAll(small.Dir)
	large := b.age(10 * tasks)
	defer os.RemoveAll(large.Dir)
	for range rounds {
		small.measure()
		large.measure()
	}
	rows := []string{cleanStart, crashStart}
	for _, command := range historyCommands {
		rows = append(rows, command.row)
	}
	for _, row := range rows {
		b.compare(row+", with 10,000 tasks", median(large.times[row]), "with 1,000", median(small.times[row]), flat)
	}
	b.compareSizes("Node's peak memory, with 10,000 tasks", median(large.memory), "with 1,000", median(small.memory), flat)
}
