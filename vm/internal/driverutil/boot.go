// Package driverutil holds what every driver needs: the files that a guest boots from, and ways to talk to one.
package driverutil

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/hutch/hutch/vm/image"
)

// KernelOptions suit every architecture. A VM holds one task, so the guest's own hardening would only cost time.
const KernelOptions = " quiet panic=-1 mitigations=off init_on_alloc=0 cryptomgr.notests audit=0 transparent_hugepage=never"

// ErrNoGuest marks a kernel, hutch-guest or base image that is missing.
var ErrNoGuest = errors.New("run make setup build")

// Boot names the files that a VM boots from.
type Boot struct {
	Kernel, Guest string
	Small         bool // the kernel is that of kernel-configs, and needs no modules
	Modules       []string
	Stamp         string // changes when the kernel or the guest does
}

// FindBoot looks in the folder of one architecture's assets.
func FindBoot(assets string) (b Boot, err error) {
	b = Boot{Kernel: filepath.Join(assets, "kernel-small"), Small: true, Guest: filepath.Join(assets, "hutch-guest")}
	if _, err := os.Lstat(b.Kernel); err != nil {
		b.Kernel, b.Small = filepath.Join(assets, "kernel"), false
		b.Modules, _ = filepath.Glob(filepath.Join(assets, "modules", "*.ko"))
	}
	for _, path := range []*string{&b.Kernel, &b.Guest} {
		if *path, err = RealPath(*path); err != nil {
			return b, fmt.Errorf("%w (%w)", err, ErrNoGuest)
		}
		b.Stamp += Stamp(*path)
	}
	return b, nil
}

// BaseImage returns the built-in image that test VMs boot. dir is the driver's own folder.
func BaseImage(assets, dir string) (image.Image, error) {
	return image.NewStore(filepath.Join(dir, "none"), filepath.Join(assets, "images")).Get("base")
}

// Digest is the SHA-256 of the kernel, its modules and hutch-guest.
func (b Boot) Digest() (string, error) {
	return Digest(append([]string{b.Kernel, b.Guest}, b.Modules...)...)
}

// WriteInitramfs packs hutch-guest and the modules as a "newc" cpio archive.
func (b Boot) WriteInitramfs(path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(file)
	pad := func(length int64) { _, _ = out.Write(make([]byte, -length&3)) }
	header := func(name string, mode, size int64) {
		n, _ := fmt.Fprintf(out, "070701%08x%08x%016x%08x%08x%08x%032x%08x%08x%s\x00", 0, mode, 0, 1, 0, size, 0, len(name)+1, 0, name)
		pad(int64(n))
	}
	add := func(name, source string) error {
		info, err := os.Stat(source)
		if err != nil {
			return err
		}
		header(name, 0o100755, info.Size())
		defer pad(info.Size())
		return CopyFile(out, source)
	}
	err = add("init", b.Guest)
	header("modules", 0o40755, 0)
	for _, module := range b.Modules {
		err = errors.Join(err, add("modules/"+filepath.Base(module), module))
	}
	header("TRAILER!!!", 0, 0)
	return errors.Join(err, out.Flush(), file.Close())
}

// WithBootDeadline allows a boot minutes, since a small board may have to emulate the guest.
func WithBootDeadline(ctx context.Context) (context.Context, context.CancelFunc) {
	const timeout = 3 * time.Minute
	return context.WithTimeoutCause(ctx, timeout, fmt.Errorf("the VM did not boot in %v", timeout))
}

// RoundUpToMiB rounds up to a size that suits every page size.
func RoundUpToMiB(bytes int64) int64 { return (bytes + 1<<20 - 1) &^ (1<<20 - 1) }
