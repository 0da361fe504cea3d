package hub

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/eventlog"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/sync/report"
)

// usages has, by address, how much of hub.db is a node's. It changes in the commits that store and remove that.
const usages store.Bucket = "usage"

const usageCountedKey = "usage-counted"

// usage is in bytes.
type usage struct {
	Total  int64 `json:"total"`
	Urgent int64 `json:"urgent,omitempty"` // the part that is commands, proposals and their bodies
}

// entryOverhead stands for what the database and its indexes add to each value, so that tiny ones are not free.
const entryOverhead = 512

func isUrgent(kind report.Kind) bool {
	return kind == report.KindAnswer || kind == report.KindProposal || kind == report.KindBody
}

// ownerOf returns the address to which an entry counts, and whether the entry is urgent.
func ownerOf(bucket store.Bucket, key []byte) (address string, urgent bool) {
	name, _, _ := strings.Cut(string(key), "\n")
	switch bucket {
	case schedules:
		return name, false
	case files, chunks:
		kind, rest, _ := strings.Cut(name, "/")
		return addressIn(rest), isUrgent(report.Kind(kind))
	}
	return addressIn(name), bucket != taskTable.rows()
}

func costOf(value []byte) int64 {
	if value == nil {
		return 0
	}
	return entryOverhead + int64(len(value))
}

func (u *usage) add(size int64, urgent bool) {
	u.Total += size
	if urgent {
		u.Urgent += size
	}
}

func charge(tx *bolt.Tx, address string, size int64, urgent bool) error {
	var u usage
	err := usages.GetIfPresent(tx, address, &u)
	u.add(size, urgent)
	return errors.Join(err, usages.Put(tx, address, u))
}

// setCharged stores a value, or removes it if it is nil, and counts the difference to its node.
func setCharged(tx *bolt.Tx, bucket store.Bucket, key, value []byte) error {
	address, urgent := ownerOf(bucket, key)
	err := charge(tx, address, costOf(value)-costOf(bucket.In(tx).Get(key)), urgent)
	if value == nil {
		return errors.Join(err, bucket.In(tx).Delete(key))
	}
	return errors.Join(err, bucket.In(tx).Put(key, value))
}

// putCharged is setCharged for a value that is stored as JSON.
func putCharged(tx *bolt.Tx, bucket store.Bucket, key string, value any) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return setCharged(tx, bucket, []byte(key), encoded)
}

// countUsage adds up all that the database holds.
func countUsage(tx *bolt.Tx) map[string]usage {
	counted := map[string]usage{}
	for _, bucket := range []store.Bucket{taskTable.rows(), proposalTable.rows(), commandTable.rows(), schedules, files, chunks, batches} {
		for key, value := range withPrefix(tx, bucket, "") {
			address, urgent := ownerOf(bucket, key)
			if bucket == batches {
				head, _, _ := bytes.Cut(value, []byte("\n"))
				address, urgent = string(head), false
			}
			u := counted[address]
			u.add(costOf(value), urgent)
			counted[address] = u
		}
	}
	for _, value := range withPrefix(tx, eventlog.Bucket, "") {
		var e api.NodeEvent
		_ = json.Unmarshal(value, &e) // one that is damaged counts for nothing
		if cost, urgent := eventCost(e, int64(len(value))); cost > 0 {
			u := counted[e.Address]
			u.add(cost, urgent)
			counted[e.Address] = u
		}
	}
	return counted
}

// countUsageOnce is for a database from before there were quotas.
func countUsageOnce(db *database) error {
	if get[bool](db, store.Meta, usageCountedKey) {
		return nil
	}
	return db.commit(func(tx *bolt.Tx) (err error) {
		for address, u := range countUsage(tx) {
			err = errors.Join(err, usages.Put(tx, address, u))
		}
		return errors.Join(err, store.Meta.Put(tx, usageCountedKey, true))
	})
}
