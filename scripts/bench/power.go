package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hutch/hutch/internal/osutil"
	"github.com/hutch/hutch/scripts/internal/must"
)

// The board passes for an Orin Nano, whose profile has other figures: the node must learn these.
const (
	idleWatts, wattsPerCore, budgetWatts = 3.0, 6.0, 6.0
	inputRail                            = "sys/bus/i2c/drivers/ina3221/1-0040/hwmon/hwmon1/"
)

// board is a tree of sensor files whose watts follow the processor time of a node's VMs and models.
type board struct {
	root string

	mu   sync.Mutex
	used map[int]time.Duration // by each process, also those that have ended
}

func (d *board) set(name, value string) error {
	path := filepath.Join(d.root, name)
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(d.root+"/new", []byte(value), 0o644), os.Rename(d.root+"/new", path))
}

// joules is all the energy above idle so far.
func (d *board) joules() (total float64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, used := range d.used {
		total += wattsPerCore * used.Seconds()
	}
	return total
}

// follow shows the mean of each tenth of a second, until ctx ends.
func (d *board) follow(ctx context.Context, n process) (err error) {
	before, at := 0.0, time.Now()
	for err == nil && ctx.Err() == nil {
		time.Sleep(100 * time.Millisecond)
		lists, _ := filepath.Glob(n.path("task/*/children"))
		for _, list := range lists {
			children, _ := os.ReadFile(list)
			for child := range strings.FieldsSeq(string(children)) {
				pid, _ := strconv.Atoi(child)
				if used := osutil.CPUTime(pid); used > 0 {
					d.mu.Lock()
					d.used[pid] = used
					d.mu.Unlock()
				}
			}
		}
		joules, now := d.joules(), time.Now()
		watts := idleWatts + (joules-before)/now.Sub(at).Seconds()
		before, at, err = joules, now, d.set(inputRail+"curr1_input", fmt.Sprintf("%.0f", watts/5*1000))
	}
	return err
}

// means returns the watts of each of some spans of ten seconds.
func (d *board) means(spans int) (watts []float64) {
	for range spans {
		before, began := d.joules(), time.Now()
		time.Sleep(10 * time.Second)
		watts = append(watts, idleWatts+(d.joules()-before)/time.Since(began).Seconds())
	}
	return watts
}

// nodeOn restarts the node so that it reads the board.
func (b *bench) nodeOn(d *board, config string) process {
	defer os.Unsetenv("HOST_SYS")
	defer os.Unsetenv("HOST_PROC")
	must.Do(errors.Join(
		d.set("proc/device-tree/compatible", "nvidia,p3767-0005\x00"), d.set(inputRail+"in1_label", "VDD_IN"),
		d.set(inputRail+"in1_input", "5000"), d.set(inputRail+"curr1_input", fmt.Sprint(idleWatts/5*1000)),
		os.Setenv("HOST_SYS", d.root+"/sys"), os.Setenv("HOST_PROC", d.root+"/proc"),
	))
	return b.freshNode(config)
}

// simulateBoard restarts the node on a board whose sensor follows it, until stop.
func (b *bench) simulateBoard(config string) (_ *board, stop func()) {
	d := &board{root: b.Dir + "/board", used: map[int]time.Duration{}}
	n := b.nodeOn(d, config)
	ctx, cancel := context.WithCancel(context.Background())
	followed := make(chan error)
	go func() { followed <- d.follow(ctx, n) }()
	return d, func() {
		cancel()
		must.Do(<-followed)
		b.freshNode("")
	}
}

func (b *bench) power() {
	b.Run("run", "--", "true") // so that there is a template
	d, stop := b.simulateBoard(fmt.Sprintf("power: {budget: %vW}", budgetWatts))
	defer stop()

	var ids []string
	for range 4 {
		ids = append(ids, b.Run("run", "-d", "--", "sh", "-c", "while :; do :; done"))
	}
	held := d.means(6)[1:]
	b.Run("power", "set", "--budget", "off")
	free := d.means(1)[0]
	b.Run("power", "set", "--reset")
	b.Run(append([]string{"cancel"}, ids...)...)
	var charged, used float64
	for _, id := range ids {
		var task struct{ Joules float64 }
		b.JSON(&task, "show", id)
		charged += task.Joules
	}
	for _, watts := range held {
		used += (watts - idleWatts) / (budgetWatts - idleWatts) / float64(len(held))
	}
	worst, drawn := slices.Max(held), d.joules()
	b.report("Worst 10 s mean under a 6 W budget", fmt.Sprintf("%.2f W", worst), fmt.Sprintf("no budget: %.2f W", free),
		"<= 6.30 W", worst <= 1.05*budgetWatts && free > 1.05*budgetWatts)
	b.report("Headroom used", fmt.Sprintf("%.0f%%", 100*used), fmt.Sprintf("idle: %.2f W", idleWatts), ">= 80%", used >= 0.8)
	b.report("Joules charged to tasks", fmt.Sprintf("%.0f J (%+.1f%%)", charged, 100*(charged/drawn-1)), fmt.Sprintf("above idle: %.0f J", drawn),
		"within 10%", math.Abs(charged/drawn-1) <= 0.1)
}

func (b *bench) solar() {
	type week struct {
		Lowest         float64
		High, HighDone int
	}
	var weeks struct {
		Floor          float64
		Governed, Free week
	}
	// A program of its own, since the governor is internal to the agent.
	must.Do(json.Unmarshal([]byte(output("go", "run", "./agent/internal/power/sim/week")), &weeks))
	ours := weeks.Governed
	b.report("Simulated solar week: lowest charge", fmt.Sprintf("%.0f%%, %d of %d urgent jobs done", ours.Lowest, ours.HighDone, ours.High),
		fmt.Sprintf("no limits: %.0f%%", weeks.Free.Lowest), fmt.Sprintf(">= %v%%, all done", weeks.Floor),
		ours.Lowest >= weeks.Floor && ours.HighDone == ours.High)
}
