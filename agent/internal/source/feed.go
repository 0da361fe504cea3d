package source

import (
	"bytes"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/mqtt"
	"github.com/hutch/hutch/internal/notify"
	"github.com/hutch/hutch/internal/text"
)

// maxTopic is as long as a topic that a task may publish to.
const maxTopic = 1024

// news is what all feeds share.
type news struct {
	notify.Signal
	changes atomic.Uint64
	mounted notify.Signal // a disk has come or gone
}

// feed is what is known of one source that is being followed. It holds only the latest change, which is how bursts are coalesced.
type feed struct {
	name   string
	source config.Source
	news   *news

	mu sync.Mutex
	feedState
}

type feedState struct {
	latest  *Change // nil before the first
	message *Change // what a task reads from a topic: latest, or a retained message, whose Heard is zero
	tried   bool    // the first try to follow it has ended
	lost    error   // why changes cannot be seen
	unfit   error   // why the last one did not count
}

func (f *feed) state() feedState {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.feedState
}

func (f *feed) update(change func(*feedState)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change(&f.feedState)
	f.news.Raise()
}

// setLost ends a try to follow the source. It wakes nobody if that went as the one before.
func (f *feed) setLost(cause error) {
	if s := f.state(); !s.tried || fmt.Sprint(s.lost) != fmt.Sprint(cause) {
		f.update(func(s *feedState) { s.tried, s.lost = true, cause })
	}
}

func (f *feed) putFile(mark Mark) {
	f.update(func(s *feedState) {
		mark.Number = f.news.changes.Add(1)
		s.latest = &Change{Source: f.name, Mark: mark, Heard: time.Now()}
	})
}

func (f *feed) putMessage(m mqtt.Message) {
	f.update(func(s *feedState) {
		s.unfit = checkMessage(m)
		switch {
		case s.unfit != nil:
		case !m.Retained:
			s.latest = &Change{Source: f.name, Mark: Mark{Number: f.news.changes.Add(1)}, Topic: m.Topic, Payload: m.Payload, Heard: time.Now()}
			s.message = s.latest
		case s.message == nil || s.message.Topic != m.Topic || !bytes.Equal(s.message.Payload, m.Payload):
			s.message = &Change{Source: f.name, Topic: m.Topic, Payload: m.Payload}
		}
	})
}

func checkMessage(m mqtt.Message) error {
	switch {
	case len(m.Topic) > maxTopic || text.Line(m.Topic) != m.Topic:
		return fmt.Errorf("its last message was dropped: the topic is not a printable line of at most %d bytes (see to what publishes it)", maxTopic)
	case len(m.Payload) > mqtt.MaxPayload:
		return fmt.Errorf("its last message was dropped: it is larger than %dKiB (publish less, or use a file)", mqtt.MaxPayload>>10)
	}
	return nil
}
