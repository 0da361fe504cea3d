package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/mqtt"
	"github.com/hutch/hutch/internal/units"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newFeed(s config.Source) *feed {
	s.Settle, s.Timeout = new(units.Duration), units.Duration(time.Minute)
	return &feed{name: "test", source: s, news: new(news)}
}

func TestAFileCountsOnlyOnceItIsWhole(t *testing.T) {
	dir := t.TempDir()
	f := &fileFollower{feed: newFeed(config.Source{Newest: dir + "/*"}), notifier: newNotifier()}
	defer f.notifier.close()
	f.notifier.watch(routeTo(f.source))
	wantLatest := func(looked, want string) {
		t.Helper()
		check(t, f.look(t.Context(), dir+"/"+looked))
		got := ""
		if latest := f.state().latest; latest != nil {
			got = strings.TrimPrefix(latest.Path, dir+"/")
		}
		if got != want {
			t.Fatalf("after a look at %s the latest is %q, want %q", looked, got, want)
		}
	}
	begin := func(name string) *os.File {
		file, err := os.Create(dir + "/" + name)
		check(t, err)
		_, err = file.WriteString("half")
		check(t, err)
		t.Cleanup(func() { file.Close() })
		return file
	}
	first := begin("1.mp4")
	wantLatest("1.mp4", "")
	if !f.notifier.beingWritten(first.Name()) { // the only sign where the file is another user's
		t.Error("the kernel's word of the writer was missed")
	}
	check(t, first.Close())
	second := begin("2.mp4")
	wantLatest("2.mp4", "1.mp4")
	check(t, second.Close())
	wantLatest("2.mp4", "2.mp4")

	check(t, os.WriteFile(dir+"/3.json", []byte(`{"cut": [`), 0o600))
	wantLatest("3.json", "2.mp4")
	f.halfSince = f.halfSince.Add(-halfWrittenFor)
	if err := f.look(t.Context(), dir+"/3.json"); err == nil || !strings.Contains(err.Error(), "the JSON has no end") {
		t.Errorf("a file that stays cut short: %v", err)
	}

	// A run gets the file that started it, and not a later one.
	taken, err := f.state().latest.Copy(t.Context(), f.source, Limit{Size: units.MiB})
	check(t, err)
	defer taken.Close()
	if content, _ := io.ReadAll(taken.Content()); string(content) != "half" || taken.From != second.Name() {
		t.Errorf("the run got %q from %s", content, taken.From)
	}
}

func TestWhichFilesAreNews(t *testing.T) {
	seen := Mark{Path: "b", Size: 1, Modified: 10, Placed: 10}
	ahead := Mark{Path: "b", Size: 1, Modified: 10, Placed: time.Now().Add(time.Hour).UnixNano()}
	for name, c := range map[string]struct {
		now, seen Mark
		want      bool
	}{
		"the first":                   {seen, Mark{}, true},
		"the same, after chmod":       {Mark{Path: "b", Size: 1, Modified: 10, Placed: 20}, seen, false},
		"rewritten within one tick":   {Mark{Path: "b", Size: 2, Modified: 10, Placed: 10}, seen, true},
		"replaced, with an old date":  {Mark{Path: "b", Size: 1, Modified: 5, Placed: 20}, seen, true},
		"left over":                   {Mark{Path: "c", Size: 1, Modified: 5, Placed: 5}, seen, false},
		"left over from the one tick": {Mark{Path: "a", Size: 1, Modified: 10, Placed: 10}, seen, false},
		"after the clock went back":   {Mark{Path: "a", Size: 1, Modified: 5, Placed: 5}, ahead, true},
	} {
		if got := c.now.Follows(c.seen); got != c.want {
			t.Errorf("%s: %t", name, got)
		}
	}
}

func TestSourcesShareFiltersThatOverlap(t *testing.T) {
	for filters, want := range map[string]string{
		"a/b a/c": "a/b a/c", "a/b a/b a/+": "a/+", "a/+ +/b c/d": "+/+", "a a/#": "a/#", "a/b/c a/+": "a/+ a/b/c", "# $SYS/x a": "# $SYS/x",
	} {
		var feeds []*feed
		for filter := range strings.FieldsSeq(filters) {
			feeds = append(feeds, newFeed(config.Source{Filter: filter}))
		}
		groups := byFilter(feeds)
		if got := strings.Join(slices.Sorted(maps.Keys(groups)), " "); got != want || len(slices.Concat(slices.Collect(maps.Values(groups))...)) != len(feeds) {
			t.Errorf("%s: subscribes to %s, want %s", filters, got, want)
		}
	}
	one, all := newFeed(config.Source{Filter: "a/b"}), newFeed(config.Source{Filter: "a/+"})
	deliver(mqtt.Message{Topic: "a/c"}, []*feed{one, all})
	if one.state().latest != nil || all.state().latest == nil {
		t.Error("a message did not go to just the source that names its topic")
	}
}

func TestOnlyALiveMessageIsAChangeAndHasAnAge(t *testing.T) {
	f := newFeed(config.Source{MQTT: "mqtt://home/a", MaxAge: units.Duration(time.Hour)})
	read := func() string {
		taken, err := f.state().message.Copy(t.Context(), f.source, Limit{Size: units.MiB})
		taken.Close()
		return fmt.Sprint(err)
	}
	f.putMessage(mqtt.Message{Topic: "a", Payload: []byte("1"), Retained: true})
	if f.state().latest != nil || !strings.Contains(read(), "max_age cannot be checked") {
		t.Errorf("a retained message: %+v, %s", f.state(), read())
	}
	f.putMessage(mqtt.Message{Topic: "a", Payload: []byte("2")})
	live := f.state().latest
	f.putMessage(mqtt.Message{Topic: "a", Payload: []byte("2"), Retained: true}) // as after a reconnect
	f.putMessage(mqtt.Message{Topic: "a\x00", Payload: []byte("3")})
	if live == nil || f.state().latest != live || read() != "<nil>" {
		t.Errorf("a live message: %+v, %s", f.state(), read())
	}
	live.Heard = live.Heard.Add(-2 * time.Hour)
	if !strings.Contains(read(), "is 2h old") {
		t.Errorf("an old message: %s", read())
	}
}

func TestOneOutageReadsTheSameAtEachTry(t *testing.T) {
	f := newFeed(config.Source{Filter: "a"})
	ctx, stop := context.WithCancel(t.Context())
	followBroker(ctx, "home", []*feed{f}, func() (*mqtt.Conn, error) {
		if f.state().tried {
			stop()
		}
		return nil, errors.New("read tcp 192.0.2.1:43211->192.0.2.2:1883: connection reset by peer")
	})
	stop()
	if got := fmt.Sprint(f.state().lost); got != "broker home: read tcp 192.0.2.2:1883: connection reset by peer" {
		t.Error(got)
	}
}
