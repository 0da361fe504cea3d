package qemu

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/hutch/hutch/vm/image"
	"github.com/hutch/hutch/vm/internal/driverutil"
)

// A card can damage a template at any time, and a guest may then compute wrong results without a sign.
// So its files are read for every clone, while QEMU starts.

// files are those that have a checksum.
func (s shape) files() []string {
	if s.Disk > 0 {
		return []string{ramFile, devicesFile, diskFile}
	}
	return []string{ramFile, devicesFile}
}

// checksumsOf reads a template's checksums. A template that was stored without them gets them now, if its RAM still has the
// digest in the manifest.
func checksumsOf(ctx context.Context, dir string, m manifest) (driverutil.Checksums, error) {
	sums, err := driverutil.ReadChecksums(dir)
	if !errors.Is(err, driverutil.ErrNoChecksums) {
		return sums, err
	}
	digest, err := driverutil.Digest(filepath.Join(dir, ramFile))
	if err != nil {
		return sums, err
	}
	if digest != m.RAM {
		return sums, fmt.Errorf("its file %s is damaged", ramFile)
	}
	sums, err = driverutil.NewChecksums(ctx, dir, image.Image{Digest: m.Image}, m.files()...)
	if err == nil {
		_ = sums.Write(dir) // on a full disk, the next clone hashes again
	}
	return sums, err
}

func (l launch) verify(ctx context.Context) error {
	return driverutil.MarkUnloadable(ctx, l.checksums.Verify(ctx, l.dir))
}

// recheck returns the check that a standby VM must pass before it is used. After only a short wait it does not read the files
// again, since the purpose of a standby is to start at once.
func (d *Driver) recheck(id, image string) func(context.Context) error {
	cloned := time.Now()
	return func(ctx context.Context) error {
		l, err := d.openTemplate(ctx, id, image)
		if err == nil && time.Since(cloned) >= d.recheckAfter {
			err = l.verify(ctx)
		}
		if err != nil {
			return fmt.Errorf("template %s: %w", id, err)
		}
		return nil
	}
}
