package driverutil

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/hutch/hutch/internal/durable"
)

// PrepareFolder makes a driver's folder, clears it of what a crash left, and returns its real path.
func PrepareFolder(dir string) (string, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	dir, err := RealPath(dir)
	if err == nil {
		durable.Sweep(dir)
	}
	return dir, err
}

// RealPath is absolute, and has no links in it.
func RealPath(path string) (string, error) {
	real, err := filepath.EvalSymlinks(path)
	if err != nil {
		return "", fmt.Errorf("find %s: %w", path, err)
	}
	return filepath.Abs(real)
}

// Stamp changes when the file does.
func Stamp(path string) string {
	info, err := os.Stat(path)
	if err != nil {
		return ""
	}
	return fmt.Sprintln(path, info.Size(), info.ModTime().UnixNano())
}

// Digest is the SHA-256 of the files, one after the other.
func Digest(paths ...string) (string, error) {
	hash := sha256.New()
	for _, path := range paths {
		if err := CopyFile(hash, path); err != nil {
			return "", err
		}
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}

// CopyFile writes out the file at path.
func CopyFile(to io.Writer, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(to, file)
	return err
}

// MarkUsed sets a folder's time, which pruning reads as its last use. To spare an SD card, it writes at most once an hour.
func MarkUsed(dir string) {
	if info, err := os.Stat(dir); err == nil && time.Since(info.ModTime()).Abs() > time.Hour {
		_ = os.Chtimes(dir, time.Time{}, time.Now())
	}
}

// UnsharedBytes is the space that removing dir would free: that of its files that have no other hard link.
func UnsharedBytes(dir string) (total int64) {
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		var stat syscall.Stat_t
		if syscall.Lstat(path, &stat) == nil && stat.Nlink == 1 {
			total += stat.Blocks * 512
		}
		return nil
	})
	return total
}
