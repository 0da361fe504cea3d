// Package store opens the node's database, and keeps JSON values in it.
package store

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/hutch/hutch/internal/durable"
)

// format is the version of the database, and of the task and proposal files that it refers to.
const format = 1

// Bucket is a table of the database.
type Bucket string

// The buckets, with their keys and values.
const (
	Meta          Bucket = "meta"           // name: value
	Records       Bucket = "audit"          // seq: record
	Hashes        Bucket = "audit-hashes"   // tlog index: hash
	Tasks         Bucket = "tasks"          // id: task
	TaskOrder     Bucket = "task-order"     // number: id
	LiveTasks     Bucket = "live-tasks"     // number: id
	Specs         Bucket = "specs"          // task id: spec
	Proposals     Bucket = "proposals"      // id: proposal
	ProposalOrder Bucket = "proposal-order" // number: id
	OpenProposals Bucket = "open-proposals" // number: id
	Writes        Bucket = "writes"         // task/digest/occurrence: proposal id
)

var buckets = []Bucket{Meta, Records, Hashes, Tasks, TaskOrder, LiveTasks, Specs, Proposals, ProposalOrder, OpenProposals, Writes}

// Declare adds a bucket to every database that is opened. Call it for a package-level variable.
func Declare(name Bucket) Bucket {
	buckets = append(buckets, name)
	return name
}

// binaryBuckets hold values that may have a zero byte. In any other, that is damage.
var binaryBuckets = []Bucket{Hashes}

// DeclareBinary is Declare for a bucket whose values are not text.
func DeclareBinary(name Bucket) Bucket {
	binaryBuckets = append(binaryBuckets, name)
	return Declare(name)
}

// ErrNotFound is wrapped by the error of a lookup that finds nothing.
var ErrNotFound = errors.New("not found")

// Open opens or creates the database. It never changes a file that it cannot use.
func Open(path string) (*bolt.DB, error) { return OpenWith(path, buckets) }

// OpenWith is Open for a database that has other buckets, and Meta.
func OpenWith(path string, buckets []Bucket) (db *bolt.DB, err error) {
	err = Guard(path, func() error {
		if info, err := os.Stat(path); err == nil && info.Size() == 0 { // bbolt would start it afresh
			return fmt.Errorf("%w: it is empty", bolterrors.ErrInvalid)
		}
		// bbolt would map only what is left of a file that was cut short, and take other memory for the pages after that.
		options := &bolt.Options{Timeout: time.Second, PageSize: pageSize, FreelistType: bolt.FreelistMapType, InitialMmapSize: committedSize(path)}
		db, err = bolt.Open(path, 0o600, options)
		switch {
		case errors.Is(err, bolterrors.ErrTimeout):
			return fmt.Errorf("another process has %s open (end that first)", path)
		case err != nil && strings.Contains(err.Error(), "file size too small"): // bbolt has no sentinel for it
			return fmt.Errorf("%w: %w", bolterrors.ErrInvalid, err)
		case err != nil:
			return err
		}
		db.AllocSize = 1 << 20
		return prepare(db, buckets)
	})
	if err == nil {
		return db, durable.Sync(filepath.Dir(path))
	}
	if db != nil && !errors.Is(err, ErrDamaged) { // a panic may have left its locks held
		db.Close()
	}
	return nil, err
}

func prepare(db *bolt.DB, buckets []Bucket) error {
	found, complete := "", false
	_ = db.View(func(tx *bolt.Tx) error {
		if meta := Meta.In(tx); meta != nil {
			found = string(meta.Get([]byte("format")))
		}
		complete = !slices.ContainsFunc(buckets, func(b Bucket) bool { return b.In(tx) == nil })
		return nil
	})
	switch found {
	case strconv.Itoa(format), "":
		if complete && found != "" {
			return nil
		}
		return db.Update(func(tx *bolt.Tx) error {
			for _, bucket := range buckets {
				if _, err := tx.CreateBucketIfNotExists([]byte(bucket)); err != nil {
					return err
				}
			}
			return Meta.Put(tx, "format", format)
		})
	}
	return fmt.Errorf("%s has format %s, and this hutch reads format %d: %w", db.Path(), found, format, durable.ErrNewerFormat)
}

// In returns the bucket within a transaction.
func (b Bucket) In(tx *bolt.Tx) *bolt.Bucket { return tx.Bucket([]byte(b)) }

// Put stores a value as JSON.
func (b Bucket) Put(tx *bolt.Tx, key string, value any) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return b.In(tx).Put([]byte(key), encoded)
}

// Get decodes a value, or returns ErrNotFound.
func (b Bucket) Get(tx *bolt.Tx, key string, into any) error {
	encoded := b.In(tx).Get([]byte(key))
	if encoded == nil {
		return ErrNotFound
	}
	return json.Unmarshal(encoded, into)
}

// GetIfPresent is Get that leaves into as it is, with no error, if the key is missing.
func (b Bucket) GetIfPresent(tx *bolt.Tx, key string, into any) error {
	if err := b.Get(tx, key, into); !errors.Is(err, ErrNotFound) {
		return err
	}
	return nil
}

// Index lists id under number, or takes it off the list.
func (b Bucket) Index(tx *bolt.Tx, number uint64, id string, listed bool) error {
	if listed {
		return b.In(tx).Put(Key(number), []byte(id))
	}
	return b.In(tx).Delete(Key(number))
}

// Empty removes every key.
func (b Bucket) Empty(tx *bolt.Tx) error {
	if err := tx.DeleteBucket([]byte(b)); err != nil {
		return err
	}
	_, err := tx.CreateBucket([]byte(b))
	return err
}

// Complete returns the one key that starts with prefix.
func (b Bucket) Complete(tx *bolt.Tx, prefix string) (string, error) {
	cursor := b.In(tx).Cursor()
	first, _ := cursor.Seek([]byte(prefix))
	if prefix == "" || !bytes.HasPrefix(first, []byte(prefix)) {
		return "", ErrNotFound
	}
	if second, _ := cursor.Next(); bytes.HasPrefix(second, []byte(prefix)) {
		return "", fmt.Errorf("more than one id starts with %q: give more of it", prefix)
	}
	return string(first), nil
}

// Below moves a cursor to the last key that is less than limit.
func Below(cursor *bolt.Cursor, limit []byte) (key, value []byte) {
	if key, _ = cursor.Seek(limit); key == nil {
		return cursor.Last()
	}
	return cursor.Prev()
}

// Key is a number in a form that sorts.
func Key(number uint64) []byte { return binary.BigEndian.AppendUint64(nil, number) }

// NewID returns a short random id.
func NewID() string {
	id := make([]byte, 6)
	_, _ = rand.Read(id)
	return hex.EncodeToString(id)
}

// Create makes a database with no buckets, for Salvage. It syncs nothing until Sync is called.
func Create(path string) (*bolt.DB, error) {
	return bolt.Open(path, 0o600, &bolt.Options{NoSync: true, PageSize: pageSize})
}

// Prepare adds the buckets that a salvaged database lacks. It refuses one of a newer format.
func Prepare(db *bolt.DB) error { return prepare(db, buckets) }
