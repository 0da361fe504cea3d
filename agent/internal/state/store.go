package state

import (
	"encoding/json"
	"errors"
	"maps"
	"os"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/store"
)

// Path is where a guest has its state.
const Path = "/state"

var states = store.Holds[current](store.Declare("states")) // by owner/name

// current names a state's version. Its file is on disk first, and this changes in
// the commit that ends a task, so a crash leaves the old state or the task's success.
type current struct {
	Version
	// Previous stands in if that file is damaged.
	Previous Version `json:"previous,omitzero"`
	Task     string  `json:"task"` // that left it
	Number   uint64  `json:"number"`
}

// Left is a new version that a task has left. Its file belongs to the task until Carry is committed.
type Left struct {
	Version
	Key, Task string
	Number    uint64 // the task's
}

// Store knows which version of each state is the current one.
type Store struct {
	DB  *audit.DB
	Dir Dir
}

func readCurrent(tx *bolt.Tx, key string) (c current, err error) {
	if err := states.Get(tx, key, &c); !errors.Is(err, store.ErrNotFound) {
		return c, err
	}
	return c, nil
}

func (s *Store) read(key string) (c current, err error) {
	err = s.DB.View(func(tx *bolt.Tx) error {
		c, err = readCurrent(tx, key)
		return err
	})
	return c, err
}

// Latest returns the current version of a state, and the task that left it.
func (s *Store) Latest(key string) (Left, error) {
	c, err := s.read(key)
	return Left{c.Version, key, c.Task, c.Number}, err
}

// Open returns a state's tar, or nil if there is none yet.
func (s *Store) Open(key string) (*os.File, error) {
	for tried := ""; ; {
		c, err := s.read(key)
		if err != nil || c.File == "" {
			return nil, err
		}
		file, err := s.Dir.Open(c.Version)
		if !errors.Is(err, ErrDamaged) || c.File == tried {
			return file, err
		}
		tried = c.File // another task may just have replaced it
	}
}

// Revert returns the version that is to stand in for a damaged state, which is zero if there is none, and the change that makes it current.
func (s *Store) Revert(key string) (Version, func(*audit.Tx) error, error) {
	c, err := s.read(key)
	damaged := c.Version
	c.Version, c.Previous = c.Previous, Version{}
	return c.Version, func(tx *audit.Tx) error {
		tx.OnCommit(func() { s.Dir.Remove(damaged) })
		return states.Put(tx.Tx, key, c)
	}, err
}

// Carry makes what a task has left, if anything, the current version, unless the task failed or a later one has left its own.
func (s *Store) Carry(tx *audit.Tx, left *Left, succeeded bool) error {
	if left == nil {
		return nil
	}
	old, err := readCurrent(tx.Tx, left.Key)
	if err != nil {
		return err
	}
	if !succeeded || old.Number > left.Number {
		tx.OnCommit(func() { s.Dir.Remove(left.Version) })
		return nil
	}
	tx.OnCommit(func() { s.Dir.Remove(old.Previous) })
	tx.Record(audit.Record{Kind: audit.State, Task: left.Task, State: "kept", Digest: left.Digest})
	return states.Put(tx.Tx, left.Key, current{left.Version, old.Version, left.Task, left.Number})
}

func allStates(tx *bolt.Tx) (map[string]current, error) {
	all := map[string]current{}
	return all, states.In(tx).ForEach(func(key, encoded []byte) error {
		var c current
		err := json.Unmarshal(encoded, &c)
		all[string(key)] = c
		return err
	})
}

// Sweep calls sweep with the folder, and the files in it that are in use.
func (s *Store) Sweep(sweep func(dir string, keep map[string]bool)) error {
	return s.DB.View(func(tx *bolt.Tx) error {
		all, err := allStates(tx)
		inUse := map[string]bool{}
		for _, c := range all {
			inUse[c.File], inUse[c.Previous.File] = true, true
		}
		if err == nil {
			sweep(string(s.Dir), inUse)
		}
		return err
	})
}

// Prune removes the states that are not wanted.
func (s *Store) Prune(tx *audit.Tx, principal string, wanted map[string]bool) (freed int64, _ error) {
	all, err := allStates(tx.Tx)
	maps.DeleteFunc(all, func(key string, _ current) bool { return wanted[key] })
	for key, c := range all {
		for _, v := range []Version{c.Version, c.Previous} {
			if v.File != "" {
				freed += space.Own(s.Dir.Path(v))
			}
			tx.OnCommit(func() { s.Dir.Remove(v) })
		}
		tx.Record(audit.Record{Kind: audit.State, State: "pruned", Principal: principal, Digest: c.Digest, Detail: key})
		err = errors.Join(err, states.In(tx.Tx).Delete([]byte(key)))
	}
	return freed, err
}
