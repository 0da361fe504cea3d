package incus

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"

	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/image"
	"github.com/hutch/hutch/vm/internal/driverutil"
	"github.com/hutch/hutch/vm/internal/scratch"
)

// format rises with any change to a VM's devices or to these files, and when the host can no longer talk to an older hutch-guest.
const format = 1

const (
	kernelFile    = "kernel"
	initramfsFile = "initramfs"
	imageFile     = "image"
	diskFile      = "disk" // an empty file system
)

// filesPrefix starts the name of each folder of bootFiles.
var filesPrefix = fmt.Sprintf("boot%d-", format)

// bootFiles is a folder that VMs of one image and disk size start from. It
// never changes, so their snapshots outlast an upgrade of kernel or guest.
type bootFiles struct {
	dir     string
	image   string // its real path, which is what AppArmor sees
	hasDisk bool
}

func (f bootFiles) name() string            { return filepath.Base(f.dir) }
func (f bootFiles) path(file string) string { return filepath.Join(f.dir, file) }

// newDisk returns nil for a VM that has none.
func (f bootFiles) newDisk() (*scratch.Disk, error) {
	if !f.hasDisk {
		return nil, nil
	}
	return scratch.Clone(f.path(diskFile), filepath.Dir(f.dir))
}

// plainPath matches the paths that need no quoting for a shell, for QEMU's options or for AppArmor.
var plainPath = regexp.MustCompile(`^[\w/.+:-]+$`)

func checkPath(path string) error {
	if !plainPath.MatchString(path) {
		return fmt.Errorf("the path %q cannot be given to Incus (keep hutch and its state folder under paths of letters, digits and ._+-)", path)
	}
	return nil
}

// openFiles verifies the named folder. image is the path of the image in its store, or "".
func (d *Driver) openFiles(ctx context.Context, name, image string) (f bootFiles, err error) {
	f.dir = filepath.Join(d.dir, filepath.Base(name))
	if err := d.verify(ctx, f, image); err != nil {
		return f, driverutil.MarkUnloadable(ctx, err)
	}
	if f.image, err = driverutil.RealPath(f.path(imageFile)); err != nil {
		return f, driverutil.MarkUnloadable(ctx, err)
	}
	_, err = os.Stat(f.path(diskFile))
	f.hasDisk = err == nil
	driverutil.MarkUsed(f.dir)
	return f, errors.Join(checkPath(f.dir), checkPath(f.image))
}

func (d *Driver) verify(ctx context.Context, f bootFiles, image string) error {
	sums, err := driverutil.ReadChecksums(f.dir)
	if errors.Is(err, driverutil.ErrNoChecksums) && image == "" {
		return nil // A snapshot can use only this folder, so it goes unchecked. A new VM gets a new folder instead.
	}
	if err != nil {
		return err
	}
	if err := d.pins.Check(f.path(imageFile), image, sums); err != nil {
		return err
	}
	return sums.Verify(ctx, f.dir)
}

// ensureFiles returns verified boot files for a spec, and makes them if need be. The caller holds d.lock.
func (d *Driver) ensureFiles(ctx context.Context, spec vm.Spec) (bootFiles, error) {
	boot, err := driverutil.FindBoot(d.assets)
	if err == nil && boot.Stamp != d.bootStamp {
		if d.bootDigest, err = boot.Digest(); err == nil {
			d.bootStamp = boot.Stamp
		}
	}
	if err != nil {
		return bootFiles{}, err
	}
	disk := driverutil.RoundUpToMiB(spec.Disk)
	// A snapshot fits only the disk that it was taken on, so the folder that replaces a damaged one gets another name.
	for seed := fmt.Appendln(nil, d.bootDigest, spec.Image.Digest, disk); ; seed = append(seed, '+') {
		name := fmt.Sprintf("%s%.8x", filesPrefix, sha256.Sum256(seed))
		dir := filepath.Join(d.dir, name)
		if _, err := os.Lstat(dir); err != nil {
			if err := makeFiles(ctx, dir, boot, spec.Image, disk); err != nil {
				return bootFiles{}, driverutil.ExplainDiskFull(d.dir, err)
			}
			return d.openFiles(ctx, name, spec.Image.Path)
		}
		files, err := d.openFiles(ctx, name, spec.Image.Path)
		if !errors.Is(err, vm.ErrUnloadable) {
			return files, err
		}
		files.discard(err)
	}
}

// discard empties a folder. Its name stays taken until Prune finds that no instance refers to it.
func (f bootFiles) discard(why error) {
	entries, _ := os.ReadDir(f.dir)
	if len(entries) == 0 {
		return
	}
	slog.Warn("boot files cannot be used, so they are made again", "folder", f.dir, "error", why)
	_ = os.Remove(f.path(imageFile)) // The image goes first, so that what a crash leaves is never mistaken for boot files.
	for _, entry := range entries {
		_ = os.Remove(f.path(entry.Name()))
	}
}

func makeFiles(ctx context.Context, dir string, boot driverutil.Boot, root image.Image, disk int64) error {
	parent := filepath.Dir(dir)
	work, err := os.MkdirTemp(parent, durable.TempPrefix)
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	if err := (bootFiles{dir: work}).fill(ctx, boot, root, disk); err != nil {
		return driverutil.PreferDiskFull(ctx, work, err)
	}
	return errors.Join(os.Rename(work, dir), durable.Sync(parent))
}

func (f bootFiles) fill(ctx context.Context, boot driverutil.Boot, root image.Image, disk int64) (err error) {
	if root.Path, err = driverutil.RealPath(root.Path); err != nil {
		return err
	}
	kernel, err := durable.Create(f.dir)
	if err != nil {
		return err
	}
	defer kernel.Discard()
	names := []string{kernelFile, initramfsFile}
	if disk > 0 {
		if err := errors.Join(scratch.Format(f.path(diskFile), disk), durable.Sync(f.path(diskFile))); err != nil {
			return err
		}
		names = append(names, diskFile)
	}
	if err := errors.Join(
		driverutil.Pin(root.Path, f.path(imageFile)),
		boot.WriteInitramfs(f.path(initramfsFile)), durable.Sync(f.path(initramfsFile)),
		driverutil.CopyFile(kernel, boot.Kernel), kernel.Commit(f.path(kernelFile)),
	); err != nil {
		return err
	}
	sums, err := driverutil.NewChecksums(ctx, f.dir, root, names...)
	if err != nil {
		return err
	}
	return sums.Write(f.dir)
}
