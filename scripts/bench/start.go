package main

import (
	"fmt"
	"os"
	"time"

	"github.com/hutch/hutch/scripts/internal/must"
	"github.com/hutch/hutch/scripts/internal/rig"
)

func (b *bench) start() {
	ours, peer := b.timeStarts("", func() {})
	b.compare("Warm hutch run -- true", ours, "bare restore + true", peer, 1.5)
}

func (b *bench) standby() {
	ours, peer := b.timeStarts("vm: {standby: true}", func() {
		rig.Await(func() bool {
			var status struct{ Standby bool }
			b.JSON(&status, "status")
			return status.Standby
		})
	})
	b.freshNode("")
	b.compare("hutch run -- true, with a standby VM", ours, "bare restore + true", peer, 0.3)
	runsc := func() { output("runsc", "--rootless", "--network=none", "do", "true") }
	gVisor := "does not run here"
	if err := must.Catch(func() { gVisor = ms(medianOf(21, func() time.Duration { return timed(runsc) })) }); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	b.inform("The same, beside gVisor", ms(ours), "runsc do true: "+gVisor)
}

// timeStarts takes turns between the two, so that a noisy machine treats them alike. It calls settle before each.
func (b *bench) timeStarts(config string, settle func()) (ours, peer time.Duration) {
	args := b.bareCommand()
	b.freshNode(config)
	runTrue := func() { b.Run("run", "--", "true") }
	runTrue()
	var hutch []time.Duration
	peer = medianOf(21, func() time.Duration {
		settle()
		hutch = append(hutch, timed(runTrue))
		settle()
		began := time.Now()
		vm := startBare(args)
		defer vm.close()
		vm.run("true")
		return time.Since(began)
	})
	return median(hutch), peer
}

// clones counts the PSS of all that idle VMs need, with one and with eight. hutch's includes the node.
func (b *bench) clones() {
	const count, idle = 8, "echo up; exec sleep 999"
	args := b.bareCommand()
	n := b.freshNode(fmt.Sprintf("limits: {running: %d, memory: 4GiB}", count))
	total := func() int64 {
		time.Sleep(3 * time.Second)
		sum := n.pss()
		for vm := range b.vmCommands() {
			sum += vm.pss()
		}
		return sum
	}
	further := func(add func()) int64 {
		add()
		withOne := total()
		for range count - 1 {
			add()
		}
		return (total() - withOne) / (count - 1)
	}
	var ids []string
	defer b.cancel(&ids)
	ours := further(func() {
		id := b.Run("run", "-d", "--", "sh", "-c", idle)
		ids = append(ids, id)
		rig.Await(func() bool { return b.Run("logs", id) != "" })
	})
	b.cancel(&ids)
	var clones []*bare
	defer func() {
		for _, vm := range clones {
			vm.close()
		}
	}()
	peer := further(func() {
		vm := startBare(args)
		clones = append(clones, vm)
		vm.begin("sh", "-c", idle)
	})
	b.compareSizes("Each further idle VM, of 8 (PSS)", ours, "bare clone", peer, 1.15)
}
