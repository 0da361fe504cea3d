// Package tasklog keeps the head and the tail of a task's output.
//
// A log is a run of channel records, cut into files that are named by their
// offset in the whole. The first file and the last two are kept.
package tasklog

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/hutch/hutch/internal/notify"
	"github.com/hutch/hutch/vm/channel"
)

const prefix = "log."

// Log is safe for concurrent use. Notes from hutch itself are records of type Message.
type Log struct {
	dir     string
	changed notify.Signal

	mu        sync.Mutex
	starts    []int64 // of the files
	end       int64
	cuts      int      // that have discarded something
	file      *os.File // the last, while it is being written
	followers []*Follower
}

// Open finds the log in dir, which need not have one yet.
func Open(dir string) *Log {
	l := &Log{dir: dir}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if number, ok := strings.CutPrefix(entry.Name(), prefix); ok {
			start, _ := strconv.ParseInt(number, 10, 64)
			l.starts = append(l.starts, start)
			if info, err := entry.Info(); err == nil {
				l.end = max(l.end, start+info.Size())
			}
		}
	}
	slices.Sort(l.starts)
	return l
}

func (l *Log) path(start int64) string { return filepath.Join(l.dir, fmt.Sprint(prefix, start)) }

// End is the offset after the last record.
func (l *Log) End() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.end
}

// Append adds a record, and keeps about limit bytes in all.
func (l *Log) Append(record channel.Record, limit int64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.changed.Raise()
	if l.full(limit) {
		if err := l.close(); err != nil {
			return err
		}
		for l.starts = append(l.starts, l.end); len(l.starts) > 3; {
			_ = os.Remove(l.path(l.starts[1]))
			l.starts = slices.Delete(l.starts, 1, 2)
		}
	}
	start := l.starts[len(l.starts)-1]
	if l.file == nil {
		file, err := os.OpenFile(l.path(start), os.O_WRONLY|os.O_CREATE, 0o600)
		if err != nil {
			return err
		}
		l.file = file
	}
	if _, err := l.file.WriteAt(record.Append(nil), l.end-start); err != nil {
		return err
	}
	l.end += record.Size()
	return nil
}

func (l *Log) full(limit int64) bool {
	if len(l.starts) < 2 {
		return len(l.starts) == 0 || l.end >= limit/2
	}
	return l.end-l.starts[len(l.starts)-1] >= limit/4
}

// AwaitRoom blocks while the next Append would drop what an attached follower has not read.
func (l *Log) AwaitRoom(ctx context.Context, limit int64) error {
	for {
		l.mu.Lock()
		changed := l.changed.Next()
		behind := len(l.starts) >= 3 && l.full(limit) &&
			slices.ContainsFunc(l.followers, func(f *Follower) bool { return f.attached && f.offset < l.starts[len(l.starts)-1] })
		l.mu.Unlock()
		if !behind {
			return nil
		}
		if err := notify.Wait(ctx, changed); err != nil {
			return err
		}
	}
}

// Sync puts the log on disk, and lets go of its file until the next Append.
func (l *Log) Sync() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.close()
}

func (l *Log) close() error {
	if l.file == nil {
		return nil
	}
	defer func() { l.file = nil }()
	return errors.Join(l.file.Sync(), l.file.Close())
}

// Cut drops everything after an offset, which must be one that End has returned.
func (l *Log) Cut(offset int64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	err := l.close()
	if offset < l.end {
		l.cuts++
	}
	for len(l.starts) > 0 && l.starts[len(l.starts)-1] >= offset {
		_ = os.Remove(l.path(l.starts[len(l.starts)-1]))
		l.starts = l.starts[:len(l.starts)-1]
	}
	l.end = 0
	if len(l.starts) > 0 {
		start := l.starts[len(l.starts)-1]
		if info, statErr := os.Stat(l.path(start)); statErr == nil && start+info.Size() < offset {
			l.starts = append(l.starts, offset) // the offset is in a part that was dropped
		} else {
			err = errors.Join(err, os.Truncate(l.path(start), offset-start))
		}
		l.end = offset
	}
	for _, f := range l.followers {
		f.offset, f.cut = min(f.offset, l.end), true
	}
	return err
}

// Cuts counts the times since Open that records were discarded. When it changes, what a reader has shown may no longer be in the log.
func (l *Log) Cuts() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.cuts
}
