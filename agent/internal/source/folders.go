package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/retry"
)

// halfWrittenFor is how long a file may stay half-written before that is a problem.
const halfWrittenFor = time.Minute

// fileFollower feeds a source from its files. It is for one goroutine.
type fileFollower struct {
	*feed
	notifier *notifier

	half      string // the file that was half-written at the last look, if any
	halfSince time.Time
}

// followFiles works until ctx ends. While all is well it does nothing until the kernel tells of a change.
func followFiles(ctx context.Context, source *feed) {
	f := &fileFollower{feed: source, notifier: newNotifier()}
	defer f.notifier.close()
	for ctx.Err() == nil {
		began, mounted := time.Now(), f.news.mounted.Next()
		f.notifier.stirred = false
		f.notifier.watch(routeTo(f.source))
		missing := checkFolder(f.source)
		path, err := locate(f.source)
		busy := time.Since(began)
		if !f.state().tried {
			f.setLost(missing) // the look may wait long for a file to settle
		}
		var fault error
		if err == nil {
			fault = f.look(ctx, path)
		} else {
			f.half = ""
		}
		f.setLost(cmp.Or(missing, fault))
		// However large and busy the folder is, reading it takes a tenth of a core at most.
		retry.Sleep(ctx, max(10*busy, leastPause))
		f.notifier.wait(ctx, mounted, f.notifier.deaf || f.half != "" || fault != nil)
	}
}

func routeTo(s config.Source) (r route) {
	if s.Newest != "" {
		r.add(s.Newest, fileWritten)
	} else {
		r.addFile(s.File, fileWritten)
	}
	return r
}

// checkFolder says why there is no folder in which the node could find a source's files.
func checkFolder(s config.Source) error {
	place := filepath.Dir(cmp.Or(s.File, s.Newest))
	folders, _ := filepath.Glob(filepath.Dir(cmp.Or(s.Newest, escapeGlob.Replace(s.File))))
	if len(folders) == 0 {
		return fmt.Errorf("the node finds no folder %s (make it, or let the node's user into it)", place)
	}
	if len(folders) > 1 || s.Newest == "" {
		return nil
	}
	folder, err := os.OpenFile(folders[0], os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err == nil {
		folder.Close()
	}
	return err
}

// look notes the file as a change if it is new and whole, and returns what a person would have to mend.
func (f *fileFollower) look(ctx context.Context, path string) error {
	err := f.putIfWhole(ctx, path)
	if !errors.Is(err, errHalfWritten) {
		f.half = ""
		return err
	}
	if f.half != path {
		f.half, f.halfSince = path, time.Now()
	}
	// A recorder opens its next file as it closes the last, so its newest is never whole.
	if f.source.Newest != "" {
		if before, err := newest(f.source.Newest, path); err == nil {
			_ = f.putIfWhole(ctx, before) // the newest is the one to complain of
		}
	}
	if time.Since(f.halfSince) < halfWrittenFor {
		return nil
	}
	return err
}

func (f *fileFollower) putIfWhole(ctx context.Context, path string) error {
	file, info, err := openRegular(f.source, path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	mark := markOf(path, info)
	if latest := f.state().latest; latest != nil && !mark.Follows(latest.Mark) {
		return nil
	}
	if !awaitSettled(ctx, f.source, info) {
		return nil
	}
	sign := cmp.Or(signOfTruncation(path, io.NewSectionReader(file, 0, info.Size())), signOfWriter(file, info))
	if sign == "" && f.notifier.beingWritten(path) {
		sign = openForWriting
	}
	if sign != "" {
		return fmt.Errorf("%s %w: %s", path, errHalfWritten, sign)
	}
	f.putFile(mark)
	return nil
}
