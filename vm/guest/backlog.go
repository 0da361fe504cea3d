package guest

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"

	"github.com/hutch/hutch/vm/channel"
)

const (
	maxUnsent = 2 * channel.MaxRecord
	// keepSent is how much sent output is kept. It covers what can be in transit at the instant of a checkpoint, or with the host
	// but not yet in its log.
	keepSent = channel.Window + 2*channel.MaxRecord
)

// backlog is the recent part of a process's records. A restored host asks for
// them from its own offset, so no output is lost or doubled.
type backlog struct {
	mu        sync.Mutex
	changed   sync.Cond
	records   []byte
	start     int64 // the offset of records[0]
	sent      int64
	finished  bool
	discarded bool
}

func newBacklog() *backlog {
	b := &backlog{}
	b.changed.L = &b.mu
	return b
}

func (b *backlog) end() int64 { return b.start + int64(len(b.records)) }

func (b *backlog) update(change func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change()
	b.changed.Broadcast()
}

// add blocks while the host is behind.
func (b *backlog) add(typ channel.RecordType, data []byte) {
	if len(data) == 0 {
		return
	}
	b.update(func() {
		for b.end()-b.sent > maxUnsent && !b.discarded {
			b.changed.Wait()
		}
		if !b.discarded {
			b.records = channel.Record{Type: typ, Data: data}.Append(b.records)
		}
	})
}

func (b *backlog) finish(exit channel.Exit) {
	data, _ := json.Marshal(exit)
	b.update(func() {
		b.records = channel.Record{Type: channel.Exited, Data: data}.Append(b.records)
		b.finished = true
	})
}

func (b *backlog) discard() { b.update(func() { b.discarded = true }) }

func (b *backlog) sendFrom(stream *channel.Stream, offset int64) error {
	ctx := stream.Context()
	defer context.AfterFunc(ctx, func() { b.update(func() {}) })()
	for {
		chunk, err := b.next(ctx, offset)
		if len(chunk) == 0 {
			return err
		}
		if _, err := stream.Write(chunk); err != nil {
			return err
		}
		offset += int64(len(chunk))
	}
}

// next marks the output before offset as sent, and waits for more. It returns nothing once the process has ended.
func (b *backlog) next(ctx context.Context, offset int64) ([]byte, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if offset < b.start || offset > b.end() {
		return nil, fmt.Errorf("output from offset %d is not kept", offset)
	}
	b.sent = offset
	if old := offset - b.start - keepSent; old > 0 {
		b.records, b.start = b.records[old:], b.start+old
	}
	b.changed.Broadcast()
	for offset == b.end() && !b.finished && ctx.Err() == nil {
		b.changed.Wait()
	}
	return b.records[offset-b.start:], context.Cause(ctx)
}
