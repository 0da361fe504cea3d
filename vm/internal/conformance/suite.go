// Package conformance is the test suite that every vm.Driver passes, the fake one too.
package conformance

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/channel"
	"github.com/hutch/hutch/vm/checkpoint"
)

// Subject is a driver to test.
type Subject struct {
	Driver vm.Driver
	Spec   vm.Spec // of the base image, with one processor
	Arch   string
	// Departures are the virtio types that its guests have beyond the channel and their disks. docs/reference/security.md names each.
	Departures []string
}

// Run tests a driver. It uses few VMs, since one may take minutes on the emulated board.
func Run(t *testing.T, s Subject) {
	s.Spec.Disk = 64 << 20
	t.Run("DevicesLimitsAndTheEnd", s.devices)
	t.Run("Checkpoints", s.checkpoints)
	t.Run("ParkingAndPruning", s.parking)
}

func (s Subject) devices(t *testing.T) {
	const block, console = "0x0002", "0x0003"
	m, err := s.Driver.Start(t.Context(), s.Spec)
	must(t, err)
	t.Cleanup(m.Close)
	must(t, m.WarmUp(t.Context()))
	must(t, m.Resume(t.Context()))
	g := connect(t, s.Driver, m)

	devices := append([]string{block, block, console}, s.Departures...)
	slices.Sort(devices)
	for _, look := range []struct{ what, script, want string }{
		{"the machine", "uname -m", map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[s.Arch]},
		{"virtio devices", "cat /sys/bus/virtio/devices/*/device | sort", strings.Join(devices, "\n")},
		{"PCI devices but the host bridge", "cat /sys/bus/pci/devices/*/class 2>/dev/null | grep -v ^0x0600 || true", ""},
		{"network devices", "ls /sys/class/net", "lo"},
		{"disks", "grep -h . /sys/block/vd*/serial | sort; ls /sys/block | grep ^sd || true", "image\nscratch"},
		{"serial ports", "cat /sys/class/virtio-ports/*/name", "hutch"},
		{"interrupt translation services", "grep -rls gic-v3-its /sys/firmware/devicetree || true; grep ITS /proc/interrupts || true", ""},
		{"processors", "nproc", "1"},
	} {
		if got := g.Sh(look.script); got != look.want {
			t.Errorf("%s: got %q, want %q", look.what, got, look.want)
		}
	}
	if kiB, _ := strconv.ParseInt(g.Sh("awk '/^MemTotal/ { print $2 }' /proc/meminfo"), 10, 64); kiB<<10 > s.Spec.Memory || kiB<<11 < s.Spec.Memory {
		t.Errorf("the guest has %d KiB, and was given %d bytes", kiB, s.Spec.Memory)
	}
	if m.CPUTime() <= 0 {
		t.Error("all that took no processor time")
	}

	g.Exec(channel.Exec{}, "reboot -f")
	select {
	case <-m.Context().Done():
		t.Log("after a reboot:", context.Cause(m.Context()))
	case <-time.After(time.Minute):
		t.Error("a guest that reboots does not end")
	}
}

func (s Subject) checkpoints(t *testing.T) {
	const look = `sync; echo 3 >/proc/sys/vm/drop_caches; md5sum /task/* /dev/shm/*; pidof sleep`
	const random = "head -c 16 /dev/urandom | xxd -p"
	first, chain := Start(t, s.Driver, s.Spec), checkpoint.Chain(t.TempDir())
	one := first.Sh("date -s 2001-01-01 >/dev/null; head -c 1m /dev/urandom | tee /dev/shm/a >a; sleep 99999 & " + look)
	first.SaveAs(chain, 1)
	drawn := first.Sh(random + "; echo later >a")
	first.SaveAs(chain, 2)

	second := first.Restore(chain, 1)
	if second.Sh(random) == drawn {
		t.Error("a restored guest drew the same bytes as the first")
	}
	before := time.Now().Unix()
	if clock, _ := strconv.ParseInt(second.Sh("date +%s"), 10, 64); clock < before-1 || clock > time.Now().Unix()+1 {
		t.Errorf("the guest's clock says %d, and the host's said %d", clock, before)
	}
	if got := second.Sh(look); got != one {
		t.Fatalf("after one restore:\n%s\nwant\n%s", got, one)
	}
	if got := first.Sh("cat a"); got != "later" {
		t.Errorf("beside its restored copy, the first guest has %q", got)
	}
	first.Close()

	two := second.Sh("head -c 1m /dev/urandom >b; " + look)
	second.SaveAs(chain, 2)
	second.Close()
	if got := second.Restore(chain, 2).Sh("sleep 0.1; " + look); got != two {
		t.Fatalf("after two restores:\n%s\nwant\n%s", got, two)
	}
}

// parking saves a guest in the middle of its output, which must go on from what the host has kept.
func (s Subject) parking(t *testing.T) {
	live, chain := Start(t, s.Driver, s.Spec), checkpoint.Chain(t.TempDir())
	if got := live.Sh("ls /task /dev/shm"); got != "/dev/shm:\n\n/task:" {
		t.Fatalf("a new guest sees another's files: %q", got)
	}
	const lines = 100_000
	request, script := channel.Exec{Key: "count"}, fmt.Sprint("seq ", lines)
	var got, want bytes.Buffer
	keep := func(record channel.Record) error {
		request.Offset += record.Size()
		got.Write(record.Data)
		return nil
	}
	for stream := live.Exec(request, script); got.Len() < 200_000; {
		record, err := channel.ReadRecord(stream)
		must(t, err)
		must(t, keep(record))
	}
	live.Sh("sleep 1") // the guest runs as far ahead as it may
	prune := func(spared bool) {
		_, err := s.Driver.Prune(func(template string, _ time.Time) bool { return spared || template != live.Origin().Template })
		must(t, err)
	}
	prune(false) // it is in use
	live.SaveAs(chain, 1)
	live.Close()
	prune(true)

	restored := live.Restore(chain, 1)
	_, err := restored.Exec(request, script).Output(keep)
	must(t, err)
	for i := range lines {
		fmt.Fprintln(&want, i+1)
	}
	if !bytes.Equal(got.Bytes(), want.Bytes()) {
		t.Errorf("got %d bytes of output, want %d", got.Len(), want.Len())
	}

	restored.Close()
	prune(false)
	if _, err := live.restoreMachine(chain, 1); !errors.Is(err, vm.ErrUnloadable) {
		t.Errorf("a restore after its template was pruned: %v", err)
	}
}
