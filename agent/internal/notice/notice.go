// Package notice keeps losses that the node has got over among its problems for a while, so that an operator gets to see them.
package notice

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/store"
)

const (
	noticesKey = "notices"
	noticeLife = 7 * 24 * time.Hour
)

// Hub says how much of the audit log the fleet's hub holds.
type Hub interface {
	Joined() bool
	Held(*bolt.Tx) (records int64)
}

// Board shows the notices. Set the exported fields before use.
type Board struct {
	DB  *audit.DB
	Hub Hub

	unheard sync.Map // a notice's topic: when the hub was last seen to lack it
}

// notice is as it is stored.
type notice struct {
	Text string    `json:"text"`
	Time time.Time `json:"time"`
	Seq  int64     `json:"seq"` // the size of the log then
}

func storedNotices(tx *bolt.Tx) (map[string]notice, error) {
	notices := map[string]notice{}
	if err := store.Meta.Get(tx, noticesKey, &notices); !errors.Is(err, store.ErrNotFound) {
		return notices, err
	}
	return notices, nil
}

// Post replaces the notice of a topic.
func Post(tx *audit.Tx, topic, text string) error {
	notices, err := storedNotices(tx.Tx)
	notices[topic] = notice{text, time.Now().UTC(), audit.Size(tx.Tx)}
	return errors.Join(err, store.Meta.Put(tx.Tx, noticesKey, notices))
}

// Current returns the notices of the last week. In a fleet the week starts once the hub has the records that tell of them.
func (b *Board) Current() (texts []string) {
	inFleet := b.Hub.Joined()
	_ = b.DB.View(func(tx *bolt.Tx) error { // the log reports its own failures
		notices, err := storedNotices(tx)
		for _, topic := range slices.Sorted(maps.Keys(notices)) {
			posted := notices[topic]
			if inFleet && b.Hub.Held(tx) <= posted.Seq {
				b.unheard.Store(topic, time.Now())
			}
			unheard, known := b.unheard.Load(topic)
			if time.Since(posted.Time).Abs() < noticeLife || known && time.Since(unheard.(time.Time)) < noticeLife {
				texts = append(texts, posted.Text)
			}
		}
		return err
	})
	return texts
}
