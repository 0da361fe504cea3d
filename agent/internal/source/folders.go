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

// followFiles works until ctx ends. The kernel tells it of new files, and it looks for new folders itself.
func followFiles(ctx context.Context, source *feed) {
	f := &fileFollower{feed: source, notifier: newNotifier()}
	defer f.notifier.close()
	var fault error
	for ctx.Err() == nil {
		began := time.Now()
		folders, missing := foldersOf(f.source)
		f.notifier.watch(folders)
		busy := time.Since(began)
		// One file is cheap to look at, and may be a link to a folder that is not watched.
		if f.notifier.stirred || f.half != "" || fault != nil || f.source.File != "" {
			f.notifier.stirred = false
			path, err := locate(f.source)
			busy, fault = time.Since(began), nil
			if err == nil {
				fault = f.look(ctx, path)
			}
		}
		f.setLost(cmp.Or(missing, fault))
		// However large and busy the folder is, reading it takes a tenth of a core at most.
		retry.Sleep(ctx, max(10*busy, 20*time.Millisecond))
		if !f.notifier.stirred {
			f.notifier.wait(checkEvery)
		}
	}
}

// foldersOf returns the folders in which a source's files may be.
func foldersOf(s config.Source) (folders []string, missing error) {
	place := filepath.Dir(cmp.Or(s.File, s.Newest))
	if s.Newest != "" {
		folders, _ = filepath.Glob(place)
	} else if _, err := os.Stat(place); err == nil {
		folders = []string{place}
	}
	if len(folders) == 0 {
		return nil, fmt.Errorf("the node finds no folder %s (make it, or let the node's user into it)", place)
	}
	kept := folders[:0]
	for _, path := range folders {
		folder, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
		if err == nil {
			kept = append(kept, path)
			folder.Close()
		} else if len(folders) == 1 && s.Newest != "" {
			missing = err
		}
	}
	return kept, missing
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
