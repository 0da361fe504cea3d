package driverutil

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"syscall"

	"github.com/hutch/hutch/internal/durable"
)

// IsDiskFull reports whether err is a lack of disk space.
func IsDiskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// PreferDiskFull returns the disk's own error in place of err if dir is full. A program that fails for that reason may not say
// so: QEMU gets a signal, or an error from KVM. Call it before removing anything that was written.
func PreferDiskFull(ctx context.Context, dir string, err error) error {
	if err == nil || IsDiskFull(err) || errors.Is(ctx.Err(), context.Canceled) {
		return err
	}
	if writeErr := tryWrite(dir); IsDiskFull(writeErr) {
		return writeErr
	}
	return err
}

// tryWrite writes several MiB, since a file system may hand out space 2 MiB at a time.
func tryWrite(dir string) error {
	file, err := durable.Create(dir)
	if err != nil {
		return err
	}
	defer file.Discard()
	block := make([]byte, 64<<10)
	for written := 0; written < 4<<20 && err == nil; written += len(block) {
		_, err = file.Write(block)
	}
	return err
}

// ExplainDiskFull rewords a lack of space for the operator, who has no use for the names of temporary files.
func ExplainDiskFull(dir string, err error) error {
	for _, cause := range []error{syscall.ENOSPC, syscall.EDQUOT} {
		if errors.Is(err, cause) {
			return fmt.Errorf("the disk is full: %w (free some space, or run hutch prune)", &fs.PathError{Op: "write", Path: dir, Err: cause})
		}
	}
	return err
}
