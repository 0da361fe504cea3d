package converge

import (
	"encoding/json"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/retry"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/sync/desired"
	"github.com/hutch/hutch/sync/message"
)

var records = store.Declare("deployments") // by name

// record is what a node remembers of one deployment.
type record struct {
	Name string `json:"name"`
	attempt
	Good    *version                  `json:"good,omitempty"` // the last that the node had whole
	Holds   map[desired.Claim]holding `json:"holds"`
	Running *running                  `json:"running,omitempty"`

	stored        string // as it is on disk
	state, reason string // as of the last pass
	retryAt       time.Time
	backoff       retry.Backoff
}

// attempt is how the node has fared with the newest version, or with the removal.
type attempt struct {
	Serial  int64  `json:"serial"`
	Wanted  bool   `json:"wanted"`
	Reached bool   `json:"reached,omitempty"`
	Failure string `json:"failure,omitempty"` // while it is set, the node aims at Good
	// Skipped has the keys of the steps that have failed on the way back. A removal's is empty.
	Skipped []string `json:"skipped,omitempty"`
	// Costly is set once this try has downloaded something, or may have cut the node off. Wasted counts the tries that then failed.
	Costly bool `json:"costly,omitempty"`
	Wasted int  `json:"wasted,omitempty"`
}

// mostWasted bounds what a version that keeps failing can cost.
const mostWasted = 2

type version struct {
	Number int            `json:"number"`
	Steps  []desired.Step `json:"steps"`
}

// holding is something on the node that is the deployment's.
type holding struct {
	Key    string `json:"key,omitempty"`    // of the step that set it; empty while it is only reserved
	Seen   string `json:"seen,omitempty"`   // what Observe said just after that
	Before string `json:"before,omitempty"` // a config key, as the deployment found it
	Found  bool   `json:"found,omitempty"`  // it was there before the deployment, so a failed version does not remove it
	// Spare marks an image or a model of another version. It is kept, so that going to that version needs no transfer.
	Spare bool `json:"spare,omitempty"`
	// Runs is how many a schedule had made before this version.
	Runs *int `json:"runs,omitempty"`
}

// running is a command that may be under way. It is stored before the command is.
type running struct {
	ID       string          `json:"id"`
	Name     string          `json:"name"`
	Key      string          `json:"key,omitempty"` // empty for a removal
	Claims   []desired.Claim `json:"claims"`
	Kind     message.Kind    `json:"kind"`
	Outdated bool            `json:"outdated,omitempty"` // it is not of the newest version, so its failure means nothing
}

func (r *record) owns(claim desired.Claim) bool {
	h, held := r.Holds[claim]
	return held && !h.Spare
}

func (r *record) change(claim desired.Claim, edit func(*holding)) {
	h := r.Holds[claim]
	edit(&h)
	r.Holds[claim] = h
}

// save commits only if the record has changed, or there is news for the audit log.
func (c *Converger) save(r *record, news ...audit.Record) error {
	encoded, err := json.Marshal(r)
	if err != nil || string(encoded) == r.stored && len(news) == 0 {
		return err
	}
	err = c.db.Commit(func(tx *audit.Tx) error {
		for _, entry := range news {
			tx.Record(entry)
		}
		return records.In(tx.Tx).Put([]byte(r.Name), encoded)
	})
	if err == nil {
		r.stored = string(encoded)
	}
	return err
}

func (c *Converger) forget(r *record, why string) error {
	err := c.db.Commit(func(tx *audit.Tx) error {
		tx.Record(entry(r, "removed", why))
		return records.In(tx.Tx).Delete([]byte(r.Name))
	})
	if err == nil {
		delete(c.records, r.Name)
	}
	return err
}

func entry(r *record, state, detail string) audit.Record {
	return audit.Record{Kind: audit.Fleet, Principal: "fleet:" + message.Admin, Method: "deploy", State: state, Detail: r.Name + " " + detail}
}

// Erase is for a node that wipes itself.
func Erase(tx *bolt.Tx) error { return records.Empty(tx) }
