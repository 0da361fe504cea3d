package node

import (
	"errors"
	"maps"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/sync/link"
)

const (
	noticesKey = "notices"
	noticeLife = 7 * 24 * time.Hour
)

// notice is a loss that the node has got over. It is a problem for a while, so that an operator gets to see it.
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

// postNotice replaces the notice of a topic.
func postNotice(tx *audit.Tx, topic, text string) error {
	notices, err := storedNotices(tx.Tx)
	notices[topic] = notice{text, time.Now().UTC(), audit.Size(tx.Tx)}
	return errors.Join(err, store.Meta.Put(tx.Tx, noticesKey, notices))
}

// notices are those of the last week. In a fleet the week starts once the hub has the records that tell of them.
func (n *Node) notices() (texts []string) {
	inFleet := link.InFleet(n.home)
	_ = n.DB.View(func(tx *bolt.Tx) error { // the log reports its own failures
		notices, err := storedNotices(tx)
		for _, topic := range slices.Sorted(maps.Keys(notices)) {
			posted := notices[topic]
			if inFleet && link.Held(tx) <= posted.Seq {
				n.unheard.Store(topic, time.Now())
			}
			unheard, known := n.unheard.Load(topic)
			if time.Since(posted.Time).Abs() < noticeLife || known && time.Since(unheard.(time.Time)) < noticeLife {
				texts = append(texts, posted.Text)
			}
		}
		return err
	})
	return texts
}
