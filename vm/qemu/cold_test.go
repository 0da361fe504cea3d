package qemu

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/internal/conformance"
)

func TestAHostWhoseClonesNeverWakeBootsEachTask(t *testing.T) {
	d, spec := newDriver(t, runtime.GOARCH)
	t.Cleanup(func() { os.Remove(filepath.Join(templates, restoreProbe(vm.Emulated)+".json")) })
	spec.Accel = vm.Emulated
	probeSleep, timeout := d.probeSleep, d.wakeTimeout

	d.probeSleep, d.wakeTimeout = time.Hour, time.Second
	if found := d.Examine(t.Context(), vm.Emulated); found.Restore == nil || !strings.Contains(found.Restore.Error(), "did not wake") {
		t.Fatalf("with a guest that sleeps on: %+v", found)
	}
	restarted, _ := newDriver(t, runtime.GOARCH)
	withDisk := spec
	withDisk.Disk = 16 << 20
	cold := conformance.Start(t, restarted, withDisk)
	if origin := cold.Origin(); origin != (vm.Origin{Accel: vm.Emulated, Booted: true}) {
		t.Errorf("origin %+v, want a boot and no template", origin)
	}
	must(t, cold.Pause(t.Context()))
	if err := cold.Save(t.Context(), nil, true); !errors.Is(err, errCold) {
		t.Errorf("save: %v", err)
	}
	must(t, cold.Resume(t.Context()))
	if got := cold.Sh("echo kept >note; sync; echo 3 >/proc/sys/vm/drop_caches; sleep 0.1; cat note"); got != "kept" {
		t.Errorf("got %q", got)
	}
	cold.Close()

	d.probeSleep, d.wakeTimeout = probeSleep, timeout
	found := d.Examine(t.Context(), vm.Emulated)
	must(t, errors.Join(found.Guest, found.Boot, found.Restore, found.Save))
	if origin := conformance.Start(t, restarted, spec).Origin(); origin.Template == "" || origin.Booted {
		t.Errorf("once clones wake: origin %+v, want the probe's template", origin)
	}
}
