package tasklog

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/hutch/hutch/vm/channel"
)

// A line takes 10 bytes, so the head has 20 lines and each part of the tail 10.
const (
	lineSize = 10
	limit    = 40 * lineSize
)

func lines(from, to int) string {
	var text strings.Builder
	for i := from; i < to; i++ {
		fmt.Fprintf(&text, "%04d\n", i)
	}
	return text.String()
}

func gap(count int) string {
	return fmt.Sprintf("%d bytes of the log are not kept (limits.log in hutch.yaml)", count*lineSize)
}

func write(ctx context.Context, l *Log, from, to int) (err error) {
	for i := from; i < to && err == nil; i++ {
		if err = l.AwaitRoom(ctx, limit); err == nil {
			err = l.Append(channel.Record{Type: channel.Stdout, Data: []byte(lines(i, i+1))}, limit)
		}
	}
	return errors.Join(err, l.Sync())
}

func read(t *testing.T, f *Follower) (string, <-chan struct{}) {
	t.Helper()
	var text strings.Builder
	more, err := f.Read(func(record channel.Record) error {
		text.Write(record.Data)
		return nil
	})
	must(t, err)
	return text.String(), more
}

func wantText(t *testing.T, f *Follower, want string) {
	t.Helper()
	if got, _ := read(t, f); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestTheHeadAndTheTailAreKept(t *testing.T) {
	l := Open(t.TempDir())
	must(t, write(t.Context(), l, 0, 40))
	wantText(t, l.Follow(false), lines(0, 40))
	must(t, write(t.Context(), l, 40, 75))
	l = Open(l.dir)
	must(t, write(t.Context(), l, 75, 105))
	wantText(t, l.Follow(false), lines(0, 20)+gap(70)+lines(90, 105))
	if files, _ := os.ReadDir(l.dir); len(files) != 3 {
		t.Errorf("the log is in %d files", len(files))
	}
}

func TestCut(t *testing.T) {
	for at, want := range map[int]string{
		0:   "",
		7:   lines(0, 7),
		20:  lines(0, 20),
		50:  lines(0, 20) + gap(30),
		90:  lines(0, 20) + gap(70),
		95:  lines(0, 20) + gap(70) + lines(90, 95),
		105: lines(0, 20) + gap(70) + lines(90, 105),
	} {
		t.Run(fmt.Sprint("at line ", at), func(t *testing.T) {
			l := Open(t.TempDir())
			must(t, write(t.Context(), l, 0, 105))
			follower := l.Follow(false)
			read(t, follower)
			must(t, l.Cut(int64(at*lineSize)))
			must(t, write(t.Context(), l, 500, 503))
			wantText(t, follower, lines(500, 503))
			wantText(t, Open(l.dir).Follow(false), want+lines(500, 503))
		})
	}
}

func TestWhatAPowerCutTookIsAGap(t *testing.T) {
	l := Open(t.TempDir())
	must(t, write(t.Context(), l, 0, 5))
	must(t, os.Truncate(l.path(0), 8*lineSize))
	wantText(t, Open(l.dir).Follow(false), lines(0, 5)+gap(3))
}

func TestAnAttachedFollowerMissesNothing(t *testing.T) {
	const count = 500
	l := Open(t.TempDir())
	follower := l.Follow(true)
	written := make(chan error, 1)
	go func() { written <- write(t.Context(), l, 0, count) }()
	var all string
	for last := lines(count-1, count); ; {
		text, more := read(t, follower)
		all += text
		if strings.HasSuffix(all, last) {
			break
		}
		<-more
	}
	must(t, <-written)
	if all != lines(0, count) {
		t.Errorf("the follower read:\n%s", all)
	}
}

func TestOnlyAnAttachedFollowerHoldsUpTheTask(t *testing.T) {
	l := Open(t.TempDir())
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	attached := l.Follow(true)
	l.Follow(false)
	if err := write(impatient, l, 0, 100); !errors.Is(err, context.Canceled) || l.End() != limit {
		t.Fatalf("the task wrote %d bytes and got %v", l.End(), err)
	}
	attached.Close()
	must(t, write(impatient, l, 40, 100))
}
