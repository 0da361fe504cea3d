package qemu

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/hutch/hutch/vm/image"
	"github.com/hutch/hutch/vm/internal/kit"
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

// checksumsOf gives checksums to a template that has none, if its RAM still has the digest in the manifest.
func checksumsOf(ctx context.Context, dir string, m manifest) (kit.Checksums, error) {
	sums, err := kit.ReadChecksums(dir)
	if !errors.Is(err, kit.ErrNoChecksums) {
		return sums, err
	}
	digest, err := kit.Digest(filepath.Join(dir, ramFile))
	if err != nil {
		return sums, err
	}
	if digest != m.RAM {
		return sums, fmt.Errorf("its file %s is damaged", ramFile)
	}
	sums, err = kit.NewChecksums(ctx, dir, image.Image{Digest: m.Image}, m.files()...)
	if err == nil {
		_ = sums.Write(dir) // on a full disk, the next clone hashes again
	}
	return sums, err
}

func (l launch) verify(ctx context.Context) error {
	return kit.Unloadable(ctx, l.checksums.Verify(ctx, l.dir))
}

// recheck returns the check for a clone that has waited unused since now. After a
// short wait the files are not read again, since a standby is there to start at once.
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
