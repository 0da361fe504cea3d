package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/hutch/hutch/scripts/internal/rig"
)

func (b *bench) start() error {
	ours, peer, err := b.timeStarts("", func() error { return nil })
	if err == nil {
		b.compare("Warm hutch run -- true", ours, "bare restore + true", peer, 1.5)
	}
	return err
}

func (b *bench) standby() error {
	ours, peer, err := b.timeStarts("vm: {standby: true}", func() error {
		return rig.Await(func() (bool, error) {
			var status struct{ Standby bool }
			err := b.JSON(&status, "status")
			return status.Standby, err
		})
	})
	_, nodeErr := b.freshNode("")
	if err := errors.Join(err, nodeErr); err != nil {
		return err
	}
	b.compare("hutch run -- true, with a standby VM", ours, "bare restore + true", peer, 0.3)
	gVisor := "runsc do true: "
	if took, err := timeRunsc(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		gVisor += "does not run here"
	} else {
		gVisor += ms(took)
	}
	b.inform("The same, beside gVisor", ms(ours), gVisor)
	return nil
}

// timeStarts takes turns between the two, so that a noisy machine treats them alike. It calls settle before each.
func (b *bench) timeStarts(config string, settle func() error) (ours, peer time.Duration, err error) {
	args, err := b.bareCommand()
	_, nodeErr := b.freshNode(config)
	_, runErr := b.Output("run", "--", "true")
	if err := errors.Join(err, nodeErr, runErr); err != nil {
		return 0, 0, err
	}
	var hutch, qemu []time.Duration
	for range 21 {
		settleErr := settle()
		began := time.Now()
		_, err := b.Output("run", "--", "true")
		hutch = append(hutch, time.Since(began))
		if err := errors.Join(settleErr, err, settle()); err != nil {
			return 0, 0, err
		}
		began = time.Now()
		vm, err := startBare(args)
		if err != nil {
			return 0, 0, err
		}
		err = vm.run("true")
		qemu = append(qemu, time.Since(began))
		vm.close()
		if err != nil {
			return 0, 0, err
		}
	}
	return median(hutch), median(qemu), nil
}

func timeRunsc() (time.Duration, error) {
	var times []time.Duration
	for range 21 {
		began := time.Now()
		if _, err := rig.Output(exec.Command("runsc", "--rootless", "--network=none", "do", "true")); err != nil {
			return 0, err
		}
		times = append(times, time.Since(began))
	}
	return median(times), nil
}

// clones counts the PSS of all that idle VMs need, with one and with eight. hutch's includes the node.
func (b *bench) clones() error {
	const count = 8
	args, err := b.bareCommand()
	n, nodeErr := b.freshNode(fmt.Sprintf("limits: {running: %d, memory: 4GiB}", count))
	if err := errors.Join(err, nodeErr); err != nil {
		return err
	}
	further := func(add func() error) (int64, error) {
		var totals []int64
		for i := range count {
			if err := add(); err != nil {
				return 0, err
			}
			if i == 0 || i == count-1 {
				time.Sleep(3 * time.Second)
				total := n.proportional()
				for vm := range b.vmCommands() {
					total += vm.proportional()
				}
				totals = append(totals, total)
			}
		}
		return (totals[1] - totals[0]) / (count - 1), nil
	}
	const idle = "echo up; exec sleep 999"
	var ids []string
	ours, err := further(func() error {
		id, err := b.Output("run", "-d", "--", "sh", "-c", idle)
		ids = append(ids, id)
		if err != nil {
			return err
		}
		return rig.Await(func() (bool, error) {
			said, err := b.Output("logs", id)
			return said != "", err
		})
	})
	if _, cancelErr := b.Output(append([]string{"cancel"}, ids...)...); err != nil || cancelErr != nil {
		return errors.Join(err, cancelErr)
	}
	var clones []*bare
	peer, err := further(func() error {
		vm, err := startBare(args)
		if err != nil {
			return err
		}
		clones = append(clones, vm)
		return vm.begin("sh", "-c", idle)
	})
	for _, vm := range clones {
		vm.close()
	}
	ratio := float64(ours) / float64(peer)
	b.report("Each further idle VM, of 8 (PSS)", fmt.Sprintf("%s (%.2fx)", mib(ours), ratio), "bare clone: "+mib(peer), "<= 1.15x", ratio <= 1.15)
	return err
}
