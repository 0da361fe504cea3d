package tasklog

import (
	"errors"

	"github.com/hutch/hutch/vm/channel"
)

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
