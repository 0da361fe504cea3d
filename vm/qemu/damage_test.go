package qemu

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/checkpoint"
	"github.com/hutch/hutch/vm/internal/conformance"
)

// saved is a checkpoint of a guest that has ended, whose file note says "kept".
type saved struct {
	driver   *Driver
	template string
	chain    checkpoint.Chain
}

func save(t *testing.T, d *Driver, spec vm.Spec) saved {
	t.Helper()
	g, chain := conformance.Start(t, d, spec), checkpoint.Chain(t.TempDir())
	defer g.Close()
	g.Sh("echo kept >note")
	g.SaveAs(chain, 1)
	return saved{d, g.Origin().Template, chain}
}

func (s saved) file(name string) string {
	return filepath.Join(s.driver.dir, templateName(s.template), name)
}

func (s saved) restore(t *testing.T) error {
	m, err := s.driver.Restore(t.Context(), s.template, vm.Auto, func(sink vm.Sink) error { return s.chain.Load(1, sink) })
	if err == nil {
		m.Close()
	}
	return err
}

// mapForDamage returns the start of a file. Its pages are dirty already, so a change to them leaves
// the file's times alone, as damage on a card does.
func mapForDamage(t *testing.T, path string, length int) []byte {
	t.Helper()
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	must(t, err)
	defer file.Close()
	mapped, err := unix.Mmap(int(file.Fd()), 0, length, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	must(t, err)
	t.Cleanup(func() { must(t, unix.Munmap(mapped)) })
	copy(mapped, append([]byte(nil), mapped...))
	return mapped
}

func TestADamagedTemplateIsMadeAgainAndNoTaskFails(t *testing.T) {
	d, spec := newDriver(t, runtime.GOARCH)
	spec.Disk = 64 << 20
	before := save(t, d, spec)
	for _, name := range []string{devicesFile, diskFile, manifestFile, ramFile} {
		content := mapForDamage(t, before.file(name), 64)
		must(t, before.restore(t))
		content[40] ^= 1
		if err := before.restore(t); !errors.Is(err, vm.ErrUnloadable) {
			t.Errorf("a restore with one wrong bit in %s: %v", name, err)
		}
		content[40] ^= 1
	}

	ram := mapForDamage(t, before.file(ramFile), 32<<20)
	must(t, before.restore(t))
	clear(ram)
	var starts sync.WaitGroup
	origins := make([]vm.Origin, 2)
	for i := range origins {
		starts.Go(func() {
			m, err := d.Start(t.Context(), spec)
			if err != nil {
				t.Errorf("a start on zeroed RAM: %v", err)
				return
			}
			origins[i] = m.Origin()
			m.Close()
		})
	}
	starts.Wait()
	if origins[0].Booted == origins[1].Booted || origins[0].Template != origins[1].Template {
		t.Fatalf("two starts at once gave %+v, want one boot for both", origins)
	}
	if got := conformance.Start(t, d, spec).Sh("echo fine"); got != "fine" {
		t.Errorf("got %q", got)
	}
	if err := before.restore(t); !errors.Is(err, vm.ErrUnloadable) {
		t.Errorf("a restore on the old template: %v", err)
	}
}

func TestAStandbyIsNotUsedOnceItsTemplateIsDamaged(t *testing.T) {
	d, spec := newDriver(t, runtime.GOARCH)
	d.recheckAfter = 0
	m, err := d.Start(t.Context(), spec)
	must(t, err)
	defer m.Close()
	must(t, m.WarmUp(t.Context()))
	ram := mapForDamage(t, saved{driver: d, template: m.Origin().Template}.file(ramFile), 64)
	ram[0] ^= 1
	if err := m.Resume(t.Context()); !errors.Is(err, vm.ErrUnloadable) {
		t.Errorf("resume: %v", err)
	}
	ram[0] ^= 1
	must(t, m.Resume(t.Context()))
}

func TestATemplateWithoutChecksumsIsKeptOnlyIfItsRAMIsSound(t *testing.T) {
	d, spec := newDriver(t, runtime.GOARCH)
	old := save(t, d, spec)
	must(t, os.Remove(old.file("checksums.json")))
	ram := mapForDamage(t, old.file(ramFile), 64)
	ram[0] ^= 1
	if err := old.restore(t); !errors.Is(err, vm.ErrUnloadable) {
		t.Errorf("a restore on damaged RAM: %v", err)
	}
	ram[0] ^= 1
	must(t, old.restore(t))
	_, err := os.Stat(old.file("checksums.json"))
	must(t, err)
}

func TestATemplateLetsGoOfAnImageFileThatWasReplaced(t *testing.T) {
	d, spec := newDriver(t, runtime.GOARCH)
	d.dir = t.TempDir()
	sound, err := os.ReadFile(spec.Image.Path)
	must(t, err)
	spec.Image.Path, spec.Memory, spec.Accel = filepath.Join(t.TempDir(), "image"), 128<<20, vm.Emulated
	replace := func() {
		must(t, os.WriteFile(spec.Image.Path+".new", sound, 0o600))
		must(t, os.Rename(spec.Image.Path+".new", spec.Image.Path))
	}
	replace()
	before := save(t, d, spec)
	wantPinned := func() {
		t.Helper()
		pinned, pinErr := os.Stat(before.file(imageFile))
		stored, storeErr := os.Stat(spec.Image.Path)
		must(t, errors.Join(pinErr, storeErr))
		if !os.SameFile(pinned, stored) {
			t.Error("the template keeps the file that was replaced")
		}
	}

	replace()
	must(t, before.restore(t))
	wantPinned()

	clear(mapForDamage(t, spec.Image.Path, 1<<20)[512<<10:])
	replace()
	if err := before.restore(t); !errors.Is(err, vm.ErrUnloadable) {
		t.Errorf("a restore on the damaged image: %v", err)
	}
	if !conformance.Start(t, d, spec).Origin().Booted {
		t.Error("a guest that may have cached the damage was used again")
	}
	wantPinned()
}
