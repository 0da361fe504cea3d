package qemu

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/hutch/hutch/vm"
)

// pretend returns an amd64 driver whose QEMU can only tell its version, and whose assets are the files named.
func pretend(t *testing.T, version string, assets ...string) *Driver {
	t.Helper()
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	must(t, os.WriteFile(dir+"/qemu-system-x86_64", []byte("#!/bin/sh\necho 'QEMU emulator version "+version+"'\n"), 0o755))
	must(t, os.Mkdir(dir+"/modules", 0o755))
	for _, name := range assets {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(name), 0o644))
	}
	d, err := New("amd64", dir, t.TempDir())
	must(t, err)
	return d
}

func commandLine(t *testing.T, d *Driver, l launch) string {
	t.Helper()
	var err error
	l.tools, err = d.findTools()
	must(t, err)
	l.shape = l.tools.shape(d.arch, vm.KVM)
	return strings.Join(l.arguments(), " ") + " " + strings.Join(l.tools.Modules, " ")
}

func TestTheSmallKernelIsUsedWhenPresent(t *testing.T) {
	d := pretend(t, "7.2.0", "hutch-guest", "kernel", "modules/01-erofs.ko")
	before := commandLine(t, d, launch{initramfs: "initramfs"})
	must(t, os.WriteFile(d.assets+"/kernel-small", nil, 0o644))
	after := commandLine(t, d, launch{initramfs: "initramfs"})
	for part, small := range map[string]bool{"/kernel ": false, "acpi=on": false, "erofs.ko": false, "/kernel-small ": true, "acpi=off": true} {
		if strings.Contains(before, part) == small || strings.Contains(after, part) != small {
			t.Errorf("%q belongs to the small kernel: %v\nwithout it: %s\nwith it: %s", part, small, before, after)
		}
	}
}

func TestEachQEMUGetsOnlyOptionsThatItKnows(t *testing.T) {
	for version, readOnly := range map[string]bool{"6.2.0 (Debian 1:6.2+dfsg-2ubuntu6)": false, "7.2.22": false, "8.2.2": true, "10.0.2": true} {
		if line := commandLine(t, pretend(t, version, "hutch-guest", "kernel"), launch{}); strings.Contains(line, "rom=off") != readOnly {
			t.Errorf("QEMU %s: %s", version, line)
		}
	}
}

func TestExamineNamesWhatIsMissing(t *testing.T) {
	old := pretend(t, "4.2.1", "hutch-guest", "kernel").Examine(t.Context(), vm.Emulated)
	if old.QEMU == nil || !strings.Contains(old.QEMU.Error(), "is version 4.2, and hutch needs 6.2 or later") {
		t.Errorf("an old QEMU: %+v", old)
	}
	for _, assets := range [][]string{{"hutch-guest"}, {"kernel"}, {"hutch-guest", "kernel"}} {
		if found := pretend(t, "7.2.0", assets...).Examine(t.Context(), vm.Emulated); found.Guest == nil || found.QEMU != nil {
			t.Errorf("with only %v: %+v", assets, found)
		}
	}
}

func TestExamineDoesNotBlameKVMForTheDisk(t *testing.T) {
	d := pretend(t, "7.2.0", "hutch-guest", "kernel", "modules/01-erofs.ko")
	d.arch, d.kvmPath = runtime.GOARCH, os.DevNull
	must(t, os.Link(d.assets+"/qemu-system-x86_64", d.assets+"/qemu-system-aarch64"))
	_, err := d.findTools()
	must(t, errors.Join(err, os.RemoveAll(d.dir)))
	if found := d.Examine(t.Context(), "auto"); found.KVM != nil || !errors.Is(found.Probe, os.ErrNotExist) || found.Accel != "" {
		t.Errorf("with no place for the probe's files: %+v", found)
	}
}

// Checkpoints name their template, so these are the name and manifest that the first release wrote.
func TestATemplateKeepsItsNameAndManifest(t *testing.T) {
	const fields = `{"format":1,"arch":"arm64","accel":"kvm","qemu":[7,2],"boot":"b","image":"i","cpus":1,"memory":2,"disk":3`
	m := manifest{shape{Arch: "arm64", Accel: vm.KVM, QEMU: version{7, 2}, Boot: "b", Image: "i", CPUs: 1, Memory: 2, Disk: 3}, "r"}
	if want := fmt.Sprintf("%.8x", sha256.Sum256([]byte(fields+"}"))); m.name() != want {
		t.Errorf("the name is %s, want %s", m.name(), want)
	}
	file := manifestIn(t.TempDir())
	must(t, file.Save(m))
	if written, _ := os.ReadFile(file.Path); string(written) != fields+`,"ram":"r"}` {
		t.Errorf("the manifest is %s", written)
	}
}
