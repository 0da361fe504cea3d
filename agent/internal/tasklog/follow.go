package tasklog

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/hutch/hutch/vm/channel"
)

// Follower reads a log as it grows. One goroutine uses it.
type Follower struct {
	log      *Log
	attached bool

	// Under log.mu.
	offset int64
	cut    bool
}

// Follow starts at the beginning. An attached follower misses nothing: the task waits for it.
func (l *Log) Follow(attached bool) *Follower {
	l.mu.Lock()
	defer l.mu.Unlock()
	f := &Follower{log: l, attached: attached}
	l.followers = append(l.followers, f)
	return f
}

// Close stops following.
func (f *Follower) Close() {
	f.log.mu.Lock()
	defer f.log.mu.Unlock()
	f.log.followers = slices.DeleteFunc(f.log.followers, func(other *Follower) bool { return other == f })
	f.log.changed.Raise()
}

// Read gives visit what is new, and returns a channel that is closed when there may be more.
func (f *Follower) Read(visit func(channel.Record) error) (<-chan struct{}, error) {
	l := f.log
	for until := l.End(); ; {
		l.mu.Lock()
		changed, from := l.changed.Next(), f.offset
		f.cut = false
		if from >= min(until, l.end) {
			more := from < l.end
			l.mu.Unlock()
			if more {
				l.changed.Raise()
			}
			return changed, nil
		}
		at, exact := slices.BinarySearch(l.starts, from)
		if !exact {
			at = max(at-1, 0)
		}
		start, to := l.starts[at], l.end
		if at+1 < len(l.starts) {
			to = l.starts[at+1]
		}
		file, _ := os.Open(l.path(start)) // a nil file fails its reads, and counts as dropped
		l.mu.Unlock()

		err := readRecords(io.NewSectionReader(file, from-start, to-from), visit)
		file.Close()
		if err != nil {
			return nil, err
		}
		l.mu.Lock()
		if !f.cut {
			f.offset = to
		}
		l.mu.Unlock()
		if f.attached {
			l.changed.Raise()
		}
	}
}

func readRecords(part *io.SectionReader, visit func(channel.Record) error) error {
	reader := bufio.NewReaderSize(part, 32<<10)
	for left := part.Size(); left > 0; {
		record, err := channel.ReadRecord(reader)
		if err != nil || len(record.Data) == 0 { // a power cut can leave zeros
			return visit(channel.Record{Data: fmt.Appendf(nil, "%d bytes of the log are not kept (limits.log in hutch.yaml)", left)})
		}
		if err := visit(record); err != nil {
			return err
		}
		left -= record.Size()
	}
	return nil
}

var errEnough = errors.New("enough")

// ReadPart gives visit the records from an offset on until it returns false, and returns the offset after the last.
func (l *Log) ReadPart(offset int64, visit func(channel.Record) bool) (next int64) {
	f := &Follower{log: l, offset: offset}
	next, start := offset, offset
	if _, err := f.Read(func(record channel.Record) error {
		if f.offset != start { // it has gone on to another file
			start, next = f.offset, f.offset
		}
		// A note may stand for the rest of a file, whatever its own size, so no part ends on one.
		next += record.Size()
		if !visit(record) && record.Type != channel.Message {
			return errEnough
		}
		return nil
	}); err != nil {
		return next
	}
	return f.offset
}
