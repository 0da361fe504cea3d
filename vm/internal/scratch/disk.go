// Package scratch is a VM's scratch disk. The node serves it to QEMU, and so
// knows exactly which pages each checkpoint has to keep.
package scratch

import (
	"errors"
	"fmt"
	"math/bits"
	"os"
	"os/exec"
	"sync"

	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/vm"
)

// Disk is a copy-on-write view of a template's disk: pages that the VM has written come from own, and the rest from base.
type Disk struct {
	size int64
	base *os.File
	own  *os.File

	mu      sync.Mutex
	written bitmap // every page that is in own
	dirty   bitmap // the pages written since the last Save
}

// Format makes an empty file system in a new sparse file.
func Format(path string, size int64) error {
	if err := errors.Join(os.WriteFile(path, nil, 0o600), os.Truncate(path, size)); err != nil {
		return err
	}
	mkfs, err := exec.LookPath("mkfs.ext4")
	if err != nil {
		mkfs = "/sbin/mkfs.ext4" // not on an ordinary user's PATH
	}
	// No journal: after a crash the disk comes from a checkpoint, together with the guest's cache.
	output, err := exec.Command(mkfs, "-qF", "-b4096", "-m0", "-O^has_journal,^resize_inode", "-Elazy_itable_init,nodiscard", path).CombinedOutput()
	if err != nil {
		return fmt.Errorf("format the scratch disk (install e2fsprogs): %w %s", err, output)
	}
	return nil
}

// Open gives a disk whose writes go to the file itself.
func Open(path string) (*Disk, error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	return newDisk(file, file)
}

// Clone gives a disk whose writes go to a nameless file in dir.
func Clone(path, dir string) (*Disk, error) {
	own, err := os.CreateTemp(dir, durable.TempPrefix)
	if err != nil {
		return nil, err
	}
	base, err := os.Open(path)
	if err := errors.Join(err, os.Remove(own.Name())); err != nil {
		own.Close()
		return nil, err
	}
	return newDisk(base, own)
}

func newDisk(base, own *os.File) (*Disk, error) {
	d := &Disk{base: base, own: own}
	info, err := base.Stat()
	if err != nil {
		d.Close()
		return nil, err
	}
	d.size = info.Size()
	words := d.size/vm.PageSize/64 + 1
	d.written, d.dirty = make(bitmap, words), make(bitmap, words)
	return d, nil
}

// Close releases the disk's files. It does nothing on a nil Disk, which stands for a VM without one.
func (d *Disk) Close() {
	if d != nil {
		d.base.Close()
		d.own.Close()
	}
}

func (d *Disk) read(into []byte, offset int64) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	for len(into) > 0 {
		part, source := into[:min(len(into), int(vm.PageSize-offset%vm.PageSize))], d.base
		if d.written.has(offset / vm.PageSize) {
			source = d.own
		}
		if _, err := source.ReadAt(part, offset); err != nil {
			return err
		}
		into, offset = into[len(part):], offset+int64(len(part))
	}
	return nil
}

func (d *Disk) write(content []byte, offset int64, dirty bool) error {
	if offset%vm.PageSize != 0 || len(content)%vm.PageSize != 0 || offset+int64(len(content)) > d.size {
		return errors.New("write is not of whole pages on the disk")
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, err := d.own.WriteAt(content, offset); err != nil {
		return err
	}
	for page := offset / vm.PageSize; page < (offset+int64(len(content)))/vm.PageSize; page++ {
		d.written.set(page)
		if dirty {
			d.dirty.set(page)
		}
	}
	return nil
}

// Restore puts back a page that Save gave.
func (d *Disk) Restore(index uint32, content []byte) error {
	return d.write(content, int64(index)*vm.PageSize, false)
}

// Save gives sink the pages written since the last Save, or all that were ever written.
func (d *Disk) Save(sink vm.Sink, all bool) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	wanted := d.dirty
	if all {
		wanted = d.written
	}
	content := make([]byte, vm.PageSize)
	for i, word := range wanted {
		for ; word != 0; word &= word - 1 {
			page := int64(i*64 + bits.TrailingZeros64(word))
			if _, err := d.own.ReadAt(content, page*vm.PageSize); err != nil {
				return err
			}
			if err := sink.Page(vm.Page{Disk: true, Index: uint32(page)}, content); err != nil {
				return err
			}
		}
	}
	clear(d.dirty)
	return nil
}

type bitmap []uint64

func (b bitmap) has(i int64) bool { return b[i/64]&(1<<(i%64)) != 0 }
func (b bitmap) set(i int64)      { b[i/64] |= 1 << (i % 64) }
