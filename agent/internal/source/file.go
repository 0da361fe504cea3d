package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/retry"
	"github.com/hutch/hutch/internal/units"
)

var errHalfWritten = errors.New("is half-written")

const openForWriting = "a program has it open for writing (for a log, use command: tail)"

// awaitFile tries until the file is whole, or ctx ends. It takes the file at chosen, unless that is "" or no longer the source's.
func awaitFile(ctx context.Context, s config.Source, chosen string, limit Limit) (*Copy, error) {
	const pause = 250 * time.Millisecond
	var fault error
	for ctx.Err() == nil {
		c, err := abandonIfStuck(ctx, func() (*Copy, error) { return takeFile(ctx, s, chosen, limit) })
		if errors.Is(err, errHalfWritten) {
			fault = err
			retry.Sleep(ctx, pause)
		} else if err == nil || ctx.Err() == nil {
			return c, err
		}
	}
	return nil, cmp.Or(fault, context.Cause(ctx))
}

// abandonIfStuck returns when ctx ends even if take hangs, as it does on a lost network mount.
func abandonIfStuck(ctx context.Context, take func() (*Copy, error)) (*Copy, error) {
	type result struct {
		*Copy
		err error
	}
	done := make(chan result)
	go func() {
		c, err := take()
		select {
		case done <- result{c, err}:
		case <-ctx.Done():
			c.Close()
		}
	}()
	select {
	case r := <-done:
		return r.Copy, r.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// locate returns the path of a source's file as it is now.
func locate(s config.Source) (string, error) {
	if s.Newest == "" {
		return s.File, nil
	}
	return newest(s.Newest)
}

func openRegular(s config.Source, path string) (*os.File, fs.FileInfo, error) {
	flags := os.O_RDONLY | unix.O_NONBLOCK
	if s.Newest != "" {
		// Whoever can write in a camera's folder must not be able to point at the node's own files.
		flags |= unix.O_NOFOLLOW
	}
	file, err := os.OpenFile(path, flags, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a regular file (use newest: for a folder, and command: for a device)", path)
	}
	if err != nil {
		file.Close()
		return nil, nil, err
	}
	return file, info, nil
}

// awaitSettled returns false if ctx ends before the file is as old as the source's settle.
func awaitSettled(ctx context.Context, s config.Source, file fs.FileInfo) bool {
	return retry.Sleep(ctx, time.Duration(*s.Settle)-max(time.Since(file.ModTime()), 0))
}

func takeFile(ctx context.Context, s config.Source, path string, limit Limit) (_ *Copy, err error) {
	fits, _ := filepath.Match(s.Newest, path)
	if _, gone := os.Lstat(path); gone != nil || !fits {
		if path, err = locate(s); err != nil {
			return nil, err
		}
	}
	file, before, err := openRegular(s, path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if err := checkAge(time.Since(before.ModTime()), s.MaxAge); err != nil {
		return nil, fmt.Errorf("%s %w", path, err)
	}
	if !awaitSettled(ctx, s, before) {
		return nil, context.Cause(ctx)
	}
	c, err := read(file, limit)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	c.From, c.Modified = path, before.ModTime()
	if sign := cmp.Or(signOfWriter(file, before), signOfTruncation(path, c.Content())); sign != "" {
		c.Close()
		return nil, fmt.Errorf("%s %w: %s", path, errHalfWritten, sign)
	}
	return c, nil
}

func checkAge(age time.Duration, most units.Duration) error {
	switch {
	case most == 0:
	case age < -time.Minute:
		return errors.New("is dated in the future, so max_age cannot be checked (set the node's clock)")
	case age > time.Duration(most):
		return fmt.Errorf("is %v old, and max_age is %v (see to what writes it)", units.Duration(age.Round(time.Second)), most)
	}
	return nil
}

// signOfWriter describes the evidence that a program is still writing the file, or returns "".
func signOfWriter(file *os.File, before fs.FileInfo) string {
	if now, err := file.Stat(); err != nil || now.Size() != before.Size() || !now.ModTime().Equal(before.ModTime()) {
		return "it keeps changing (write it under another name and rename it, or lower settle)"
	}
	// The kernel refuses a lease while there is a writer. It tells this only to the file's owner and root.
	_, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	_, _ = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
	if errors.Is(err, unix.EAGAIN) && !remote(file) {
		return openForWriting
	}
	return ""
}

// remote reports whether the file is on a server, which may refuse a lease for reasons of its own.
func remote(file *os.File) bool {
	var mount unix.Statfs_t
	_ = unix.Fstatfs(int(file.Fd()), &mount)
	return isRemote(mount)
}

func isRemote(mount unix.Statfs_t) bool {
	return slices.Contains([]uint32{unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC}, uint32(mount.Type))
}

// newest returns the regular file that was changed last; of equals, the last by name. As in a shell, * skips hidden files.
func newest(pattern string, except ...string) (found string, err error) {
	matches, err := filepath.Glob(pattern)
	if err != nil {
		return "", err
	}
	var latest time.Time
	for _, path := range slices.DeleteFunc(matches, func(path string) bool { return slices.Contains(except, path) }) {
		hidden := strings.HasPrefix(filepath.Base(path), ".") && !strings.HasPrefix(filepath.Base(pattern), ".")
		if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() && !hidden && (found == "" || !sortTime(info).Before(latest)) {
			found, latest = path, sortTime(info)
		}
	}
	if found == "" {
		return "", fmt.Errorf("no file matches %s%s", pattern, whyNone(pattern))
	}
	return found, nil
}

// sortTime orders files by age. One that is dated far ahead was written before the board lost the date, so it is older than the rest.
func sortTime(file fs.FileInfo) time.Time {
	if time.Until(file.ModTime()) > 24*time.Hour {
		return file.ModTime().AddDate(-1000, 0, 0)
	}
	return file.ModTime()
}

func whyNone(pattern string) string {
	dir, wanted := filepath.Split(pattern)
	if _, err := os.ReadDir(dir); err != nil && !strings.ContainsAny(dir, "*?[") {
		return ": " + err.Error()
	}
	neighbours, _ := filepath.Glob(dir + "*")
	for _, path := range neighbours {
		if alike, _ := filepath.Match(strings.ToLower(wanted), strings.ToLower(filepath.Base(path))); alike {
			return fmt.Sprintf(" (%q does not count: letter case matters, and links, folders and hidden files are left out)", filepath.Base(path))
		}
	}
	return ""
}
