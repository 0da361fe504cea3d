package source

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hutch/hutch/internal/mqtt"
	"github.com/hutch/hutch/internal/retry"
)

// ownAddress is the node's end of a connection in an error. Its port differs at each try, which would make one outage many problems.
var ownAddress = regexp.MustCompile(`\S+:\d+->`)

// followBroker feeds the topic sources of one broker from one connection after another, until ctx ends.
func followBroker(ctx context.Context, name string, feeds []*feed, dial func() (*mqtt.Conn, error)) {
	// What is published meanwhile is lost, and a device broker is near, so the waits stay short.
	backoff := retry.Backoff{Least: 250 * time.Millisecond, Most: 15 * time.Second}
	for {
		began := time.Now()
		conn, err := dial()
		if err == nil {
			err = listen(conn, byFilter(feeds))
			conn.Close()
		}
		if ctx.Err() != nil {
			return
		}
		for _, f := range feeds {
			f.setLost(fmt.Errorf("broker %s: %s", name, ownAddress.ReplaceAllString(err.Error(), "")))
		}
		if time.Since(began) > backoff.Most {
			backoff.Reset()
		}
		if !retry.Sleep(ctx, backoff.Next()) {
			return
		}
	}
}

// listen returns why the connection has ended. A filter that the broker refuses is asked for again, and costs the others nothing.
func listen(conn *mqtt.Conn, wanted map[string][]*feed) error {
	const askAgain = time.Minute
	for ctx := conn.Context(); ; {
		for filter, feeds := range wanted {
			err := conn.Subscribe(ctx, filter, func(m mqtt.Message) { deliver(m, feeds) })
			if err != nil && !errors.Is(err, mqtt.ErrSubscriptionRefused) {
				return err
			}
			for _, f := range feeds {
				f.setLost(err)
			}
			if err == nil {
				delete(wanted, filter)
			}
		}
		if !retry.Sleep(ctx, askAgain) {
			return context.Cause(ctx)
		}
	}
}

func deliver(m mqtt.Message, feeds []*feed) {
	for _, f := range feeds {
		if overlap(f.source.Filter, m.Topic) {
			f.putMessage(m)
		}
	}
}

// byFilter groups feeds under filters of which no two overlap, since a broker may send a message once for each that fits.
func byFilter(feeds []*feed) map[string][]*feed {
	groups := map[string][]*feed{}
	for _, f := range feeds {
		filter, group := f.source.Filter, []*feed{f}
		for {
			others := slices.Sorted(maps.Keys(groups))
			at := slices.IndexFunc(others, func(other string) bool { return overlap(filter, other) })
			if at < 0 {
				break
			}
			filter, group = union(filter, others[at]), append(group, groups[others[at]]...)
			delete(groups, others[at])
		}
		groups[filter] = group
	}
	return groups
}

// overlap reports whether some topic fits both filters. A topic is a filter that fits only itself.
func overlap(a, b string) bool {
	if strings.HasPrefix(a, "$") != strings.HasPrefix(b, "$") { // no wildcard reaches the broker's own topics
		return false
	}
	x, y := strings.Split(a, "/"), strings.Split(b, "/")
	for i := range max(len(x), len(y)) {
		switch {
		case i < len(x) && x[i] == "#", i < len(y) && y[i] == "#":
			return true
		case i >= len(x), i >= len(y), x[i] != y[i] && x[i] != "+" && y[i] != "+":
			return false
		}
	}
	return true
}

// union returns the narrowest filter that fits all the topics of two that overlap.
func union(a, b string) string {
	x, y := strings.Split(a, "/"), strings.Split(b, "/")
	for i := range max(len(x), len(y)) {
		switch {
		case i >= len(x), i >= len(y), x[i] == "#", y[i] == "#":
			return strings.Join(append(x[:i], "#"), "/")
		case x[i] != y[i]:
			x[i] = "+"
		}
	}
	return strings.Join(x, "/")
}
