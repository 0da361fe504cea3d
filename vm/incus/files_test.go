package incus

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/image"
	"github.com/hutch/hutch/vm/internal/driverutil"
)

func TestDamagedBootFilesAreMadeAgain(t *testing.T) {
	skipIfShort(t, "mkfs.ext4")
	d, spec := newDriver(t, shortDir(t), Options{})
	stored := filepath.Join(filepath.Dir(d.dir), "image")
	store := func() {
		must(t, os.WriteFile(stored+".new", bytes.Repeat([]byte("image"), 1000), 0o600))
		must(t, os.Rename(stored+".new", stored))
	}
	store()
	digest, err := driverutil.Digest(stored)
	must(t, err)
	spec.Image, spec.Disk = image.Image{Digest: "sha256:" + digest, Path: stored}, 16<<20

	for _, name := range []string{kernelFile, initramfsFile, diskFile, imageFile, "checksums.json"} {
		before, err := d.ensureFiles(t.Context(), spec)
		must(t, err)
		file, err := os.OpenFile(before.path(name), os.O_WRONLY, 0)
		must(t, err)
		_, err = file.Write(make([]byte, vm.PageSize))
		must(t, errors.Join(err, file.Close()))
		if name == imageFile {
			store()
		}
		wantUnloadable := func() {
			if _, err := d.openFiles(t.Context(), before.name(), ""); !errors.Is(err, vm.ErrUnloadable) {
				t.Errorf("a snapshot's folder with a damaged %s: %v", name, err)
			}
		}
		wantUnloadable()
		after, err := d.ensureFiles(t.Context(), spec)
		must(t, err)
		content, err := os.ReadFile(after.path(name))
		must(t, err)
		if bytes.HasPrefix(content, make([]byte, vm.PageSize)) {
			t.Errorf("a new VM gets the damaged %s", name)
		}
		wantUnloadable()
		if again, err := d.ensureFiles(t.Context(), spec); again != after || err != nil {
			t.Errorf("the next VM gets %v, %v; want %v", again, err, after)
		}
	}
}

func TestBootFilesWithoutChecksumsServeTheirSnapshots(t *testing.T) {
	d, spec := newDriver(t, shortDir(t), Options{})
	files, err := d.ensureFiles(t.Context(), spec)
	must(t, err)
	must(t, os.Remove(files.path("checksums.json")))
	_, err = d.openFiles(t.Context(), files.name(), "")
	must(t, err)
}
