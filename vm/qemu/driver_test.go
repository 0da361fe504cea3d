package qemu

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/hutch/hutch/internal/jail"
	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/channel"
	"github.com/hutch/hutch/vm/checkpoint"
	"github.com/hutch/hutch/vm/image"
	"github.com/hutch/hutch/vm/internal/conformance"
)

// templates is shared by the tests, so that each shape boots once.
var templates string

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == asWriter {
		tryToChange(os.Args[2])
		return
	}
	var err error
	if templates, err = os.MkdirTemp("", "hutch,qemu"); err != nil { // the comma tests the quoting
		panic(err)
	}
	code := m.Run()
	os.RemoveAll(templates)
	os.Exit(code)
}

func skipIfShort(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("needs QEMU, and the kernel, hutch-guest and base image in lib/")
	}
}

func newDriver(t *testing.T, arch string) (*Driver, vm.Spec) {
	t.Helper()
	skipIfShort(t)
	assets := "../../lib/hutch/" + arch
	base, err := image.NewStore(t.TempDir(), assets+"/images").Get("base")
	if err != nil {
		t.Fatalf("%v (make test builds it)", err)
	}
	d, err := New(arch, assets, templates)
	if err != nil {
		t.Fatal(err)
	}
	return d, vm.Spec{Image: base, CPUs: 1, Memory: 256 << 20, Accel: vm.Auto}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestConformance(t *testing.T) {
	for _, arch := range []string{"amd64", "arm64"} {
		t.Run(arch, func(t *testing.T) {
			d, spec := newDriver(t, arch)
			conformance.Run(t, conformance.Subject{Driver: d, Spec: spec, Arch: arch})
		})
	}
}

func TestOnlyTheFirstOfAShapeBoots(t *testing.T) {
	d, spec := newDriver(t, runtime.GOARCH)
	conformance.Start(t, d, spec)
	if conformance.Start(t, d, spec).Origin().Booted {
		t.Error("the second clone booted")
	}
}

func TestTheSmallestAndAnOddShapeBoot(t *testing.T) {
	d, spec := newDriver(t, runtime.GOARCH)
	spec.CPUs, spec.Memory, spec.Disk = 2, 128<<20-1, 16<<20+1
	small, chain := conformance.Start(t, d, spec), checkpoint.Chain(t.TempDir())
	small.SaveAs(chain, 1)
	if got := small.Restore(chain, 1).Sh("nproc; taskset 2 curl --version >/dev/null"); got != "2" {
		t.Errorf("processors: %q", got)
	}
}

func TestCheckpointsUnderTrafficDisturbNothing(t *testing.T) {
	d, spec := newDriver(t, runtime.GOARCH)
	live, chain := conformance.Start(t, d, spec), checkpoint.Chain(t.TempDir())
	echo := live.Exec(channel.Exec{Key: "echo", Stdin: true}, "cat")
	block := bytes.Repeat([]byte("0123456789abcdef"), 1000)
	go func() {
		for {
			if _, err := echo.Write(channel.Record{Type: channel.Stdin, Data: block}.Append(nil)); err != nil {
				return
			}
		}
	}()
	echoed := make(chan error)
	go func() {
		position := 0
		_, err := echo.Output(func(record channel.Record) error {
			for _, c := range record.Data {
				if c != block[position%16] {
					return fmt.Errorf("wrong byte at %d", position)
				}
				position++
			}
			select {
			case echoed <- nil:
			default:
			}
			return nil
		})
		select {
		case echoed <- err:
		case <-t.Context().Done():
		}
	}()
	for number := 1; number <= 100; number++ {
		must(t, <-echoed)
		live.SaveAs(chain, number)
	}
	must(t, <-echoed)
	live.Close()
	for number := 10; number <= 100; number += 18 {
		restored := live.Restore(chain, number)
		if got := restored.Sh("pidof cat >/dev/null && echo alive"); got != "alive" {
			t.Errorf("checkpoint %d: %q", number, got)
		}
		restored.Close()
	}
}

func TestQEMUIsConfined(t *testing.T) {
	d, spec := newDriver(t, runtime.GOARCH)
	method, err := d.confinement()
	must(t, err)
	proc := fmt.Sprint("/proc/", conformance.Start(t, d, spec).Machine.(*machine).cmd.Process.Pid)
	status, err := os.ReadFile(proc + "/status")
	must(t, err)
	for _, want := range []string{"Name:\tqemu-system", "NoNewPrivs:\t1", "Seccomp:\t2", "CapEff:\t0000000000000000"} {
		if !bytes.Contains(status, []byte(want)) {
			t.Errorf("QEMU's status lacks %q", want)
		}
	}
	if visible, _ := filepath.Glob(proc + "/root" + templates + "/*/*"); method == jail.Namespaces && len(visible) > 2 {
		t.Errorf("of the templates, QEMU sees %v, want its own RAM and image alone", visible)
	}
}

func TestLandlockServesWhereNamespacesAreForbidden(t *testing.T) {
	d, spec := newDriver(t, runtime.GOARCH)
	d.confinement = func() (jail.Method, error) { return jail.Landlock, nil }
	spec.Memory += 1 << 20 // so that it boots, too
	if (jail.Cell{Method: jail.Landlock}).Command().Run() != nil {
		t.Log("this kernel has no Landlock, so no VM may start under it")
		if _, err := d.Start(t.Context(), spec); err == nil || !strings.Contains(err.Error(), "confine") {
			t.Errorf("start: %v", err)
		}
		return
	}
	first, chain := conformance.Start(t, d, spec), checkpoint.Chain(t.TempDir())
	first.Sh("echo kept >note")
	first.SaveAs(chain, 1)
	if got := first.Restore(chain, 1).Sh("cat note"); got != "kept" {
		t.Errorf("got %q", got)
	}
}

func TestAChangedTemplateIsMadeAgain(t *testing.T) {
	d, spec := newDriver(t, runtime.GOARCH)
	first := conformance.Start(t, d, spec)
	first.Close()
	ram, err := os.OpenFile(filepath.Join(templates, templateName(first.Origin().Template), ramFile), os.O_WRONLY, 0)
	must(t, err)
	_, err = io.WriteString(ram, "spoiled")
	must(t, err)
	must(t, ram.Close())

	if second := conformance.Start(t, d, spec); !second.Origin().Booted || second.Sh("echo fine") != "fine" {
		t.Errorf("origin %+v, want a new boot", second.Origin())
	}
	_, err = d.Restore(t.Context(), first.Origin().Template, vm.Auto, nil)
	if err == nil || !strings.Contains(err.Error(), "made anew") {
		t.Errorf("restore on the old template: %v", err)
	}
}

func TestKVMCanBeRequired(t *testing.T) {
	d, _ := newDriver(t, map[string]string{"amd64": "arm64", "arm64": "amd64"}[runtime.GOARCH])
	if accel, why, err := d.Probe(t.Context(), vm.Auto); accel != vm.Emulated || why == "" || err != nil {
		t.Errorf("auto: %q, %q, %v", accel, why, err)
	}
	if _, _, err := d.Probe(t.Context(), vm.KVM); err == nil || !strings.Contains(err.Error(), "set it to auto") {
		t.Errorf("kvm: %v", err)
	}
}
