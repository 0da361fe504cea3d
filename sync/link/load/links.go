package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/broker"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/sync/link"
	"github.com/hutch/hutch/sync/report"
)

// board is a real link and audit log, on a node that runs nothing.
type board struct {
	broker broker.Options
	log    *audit.DB
	link   *link.Link
}

var errNoNode = errors.New("this link has no node")

func (*board) Status() report.Status                            { return report.Status{Version: "load"} }
func (*board) Screen(link.Command) (bool, error)                { return false, errNoNode }
func (*board) Obey(context.Context, link.Command) (any, error)  { return nil, errNoNode }
func (*board) Source(report.Kind, string) (*link.Source, error) { return nil, nil }
func (*board) Activity() link.Activity                          { return link.Activity{} }

func (b *board) Settings() link.Settings {
	return link.Settings{Broker: b.broker, KeepRecords: math.MaxInt64}
}

func openBoard(dir string, token link.Token) (*board, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	db, err := store.Open(filepath.Join(dir, "hutch.db"))
	if err != nil {
		return nil, err
	}
	db.NoSync = true // boards have a disk each, and these share the hub's
	b := &board{broker: token.Broker}
	if b.log, err = audit.Open(db, dir, filepath.Base(dir)); err != nil {
		return nil, err
	}
	member, err := token.Enrol(filepath.Base(dir), b.log.Key(), nil)
	if err == nil {
		b.link, err = link.Open(b.log, member, b, filepath.Join(dir, "incoming"))
	}
	return b, err
}

// awaitSynced returns once the hub has acknowledged the whole log.
func (b *board) awaitSynced(ctx context.Context) error {
	for {
		changed, status := b.link.Changed(), b.link.Status()
		if status.Synced && status.Backlog == 0 {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return fmt.Errorf("%s did not sync: %s", status.Address, cmp.Or(status.Refused, status.Alarm, status.Problem))
		}
	}
}

// work adds a record each second. It returns the longest that one took, from when it was due until its ack was seen.
func (b *board) work(ctx context.Context, from time.Time, seconds int) (longest time.Duration, err error) {
	task, due := store.NewID(), func(record int) time.Time { return from.Add(time.Duration(record) * time.Second) }
	for added, acked := 0, 0; acked < seconds && err == nil; {
		changed := b.link.Changed()
		if held := added - int(b.link.Status().Backlog); held > acked {
			longest, acked = max(longest, time.Since(due(acked))), held
			continue
		}
		var next <-chan time.Time
		if added < seconds {
			next = time.After(time.Until(due(added)))
		}
		select {
		case <-next:
			added, err = added+1, b.log.Append(read(task))
		case <-changed:
		case <-ctx.Done():
			err = fmt.Errorf("the hub acknowledged %d of %d records", acked, added)
		}
	}
	return longest, err
}

// runLinks needs a counted token for the name load. It prints a line once all have
// enrolled, and at the end the longest that a record took, in nanoseconds.
func runLinks(dir, word string, count, seconds int) error {
	token, err := link.ParseToken(word)
	boards := make([]*board, count)
	for i := 0; i < count && err == nil; i++ {
		boards[i], err = openBoard(filepath.Join(dir, fmt.Sprint("load-", i)), token)
	}
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Duration(seconds)*time.Second+5*time.Minute)
	var running, working sync.WaitGroup
	defer running.Wait()
	defer cancel()
	for _, b := range boards {
		running.Go(func() { b.link.Run(ctx) })
	}
	for _, b := range boards {
		if err := b.awaitSynced(ctx); err != nil {
			return err
		}
	}
	fmt.Println("enrolled")
	began, longest, failures := time.Now(), make([]time.Duration, count), make([]error, count)
	for i, b := range boards {
		working.Go(func() {
			longest[i], failures[i] = b.work(ctx, began.Add(time.Second*time.Duration(i)/time.Duration(count)), seconds)
		})
	}
	working.Wait()
	fmt.Println(slices.Max(longest).Nanoseconds())
	return cmp.Or(failures...)
}
