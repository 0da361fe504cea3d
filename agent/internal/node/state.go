package node

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/agent/internal/state"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/archive"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/vm/channel"
)

const stateDir = "/state"

var states = store.Holds[carried](store.Declare("states")) // by owner/name

// carried names a state's version. Its file is on disk first, and this changes in
// the commit that ends a task, so a crash leaves the old state or the task's success.
type carried struct {
	state.Version
	// Previous stands in if that file is damaged.
	Previous state.Version `json:"previous,omitzero"`
	Task     string        `json:"task"` // that left it
	Number   uint64        `json:"number"`
}

// leftState is what a task has left in /state.
type leftState struct {
	state.Version
	changed bool // the file is the task's own, until it is carried
}

func (n *Node) states() state.Dir { return state.Dir(n.home.Path("states")) }

// stateKey tells local users by uid, and the fleet's operators, who share one, by name.
func (r *record) stateKey() string {
	if r.OwnerUID == math.MaxUint32 {
		return fmt.Sprintf("%q/%s", r.Owner, r.Name)
	}
	return fmt.Sprintf("%d/%s", r.OwnerUID, r.Name)
}

func currentState(tx *bolt.Tx, key string) (c carried, err error) {
	if err := states.Get(tx, key, &c); !errors.Is(err, store.ErrNotFound) {
		return c, err
	}
	return c, nil
}

func (n *Node) carried(key string) (c carried, err error) {
	err = n.DB.View(func(tx *bolt.Tx) error {
		c, err = currentState(tx, key)
		return err
	})
	return c, err
}

// openState returns a state's tar, or nil if there is none yet.
func (n *Node) openState(key string) (*os.File, error) {
	for tried := ""; ; {
		c, err := n.carried(key)
		if err != nil || c.File == "" {
			return nil, err
		}
		file, err := n.states().Open(c.Version)
		if !errors.Is(err, state.ErrDamaged) || c.File == tried {
			return file, err
		}
		tried = c.File // another task may just have replaced it
	}
}

// putState gives the VM its /state.
func (r *run) putState() error {
	if r.spec.State == 0 {
		return nil
	}
	var folder bytes.Buffer
	w := tar.NewWriter(&folder)
	_ = w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: stateDir[1:], Mode: 0o755})
	if err := errors.Join(w.Close(), r.session.Put(r.ctx, channel.Files{Path: "/", User: r.user()}, &folder)); err != nil {
		return fmt.Errorf("make %s: %w", stateDir, err)
	}
	key := new(r.node.snapshot(r.job)).stateKey()
	file, err := r.node.openState(key)
	for errors.Is(err, state.ErrDamaged) { // failing would stop an unattended board for good
		if err := r.fallBack(key, err); err != nil {
			return err
		}
		file, err = r.node.openState(key)
	}
	if file == nil {
		return err
	}
	defer file.Close()
	if err := r.session.Put(r.ctx, channel.Files{Path: stateDir, User: r.user()}, file); err != nil {
		return fmt.Errorf("copy %s in (for a large one, raise memory: or give a disk:): %w", stateDir, err)
	}
	return nil
}

// fallBack puts the previous version in the place of a damaged state. That may not know of
// the last run's writes, so each write of this one needs a person.
func (r *run) fallBack(key string, damage error) error {
	n := r.node
	c, err := n.carried(key)
	if err != nil {
		return err
	}
	damaged, outcome, note := c.Version, "reverted", "goes back to its previous version"
	c.Version, c.Previous = c.Previous, state.Version{}
	if c.File == "" {
		outcome, note = "lost", "starts empty, with no earlier version left"
	}
	entry := audit.Record{Kind: audit.State, State: outcome, Digest: c.Digest, Detail: damage.Error()}
	if err := n.updateWith(r.job, entry, func(stored *record) { stored.Restored = true }, func(tx *audit.Tx, stored *record) error {
		tx.OnCommit(func() { n.states().Remove(damaged) })
		return errors.Join(states.Put(tx.Tx, key, c), postNotice(tx, "state", fmt.Sprintf("the %s of %s was damaged: it %s", stateDir, stored.Name, note)))
	}); err != nil {
		return err
	}
	r.say("%s %s, and each write of this run needs a person: %v", stateDir, note, damage)
	r.mu.Lock()
	defer r.mu.Unlock()
	granted := *r.granted
	granted.Restored, r.granted = true, &granted
	return nil
}

// fetchState stores the /state of a task whose steps have succeeded. It counts only once the task has.
func (r *run) fetchState() error {
	stored := r.node.snapshot(r.job)
	if stored.Carries == "" || r.where().Exit.Code != 0 {
		return nil
	}
	old, err := r.node.carried(stored.Carries)
	if err != nil {
		return err
	}
	if old.Number > stored.Number {
		r.say("%s is not kept: task %s has left a later one", stateDir, old.Task)
		return nil
	}
	stream, err := r.session.Open(r.ctx, channel.KindGet, channel.Files{Path: stateDir, Contents: true})
	if err != nil {
		return err
	}
	defer stream.Close()
	dropped, done := r.node.leftOut(r.job, stateDir)
	content, written := r.shares.disk.Spool(stream, space.Half)
	defer written()
	v, err := r.node.states().Write(content, old.Version, int64(r.spec.State), dropped)
	done()
	if errors.Is(err, archive.ErrTooLarge) {
		err = fmt.Errorf("it is larger than %v, or has too many files (raise state:, or keep less)", r.spec.State)
	}
	if err != nil {
		return fmt.Errorf("%s is not kept, and the last good one stays: %w", stateDir, err)
	}
	r.job.left = &leftState{v, v != old.Version}
	return nil
}

// carryState makes what a task has left the state of its name, if it succeeded and no later task has.
func (n *Node) carryState(tx *audit.Tx, r *record, left *leftState) error {
	if left == nil {
		return nil
	}
	old, err := currentState(tx.Tx, r.Carries)
	if err != nil || !left.changed {
		return err
	}
	if r.State != api.Succeeded || old.Number > r.Number {
		tx.OnCommit(func() { n.states().Remove(left.Version) })
		return nil
	}
	tx.OnCommit(func() { n.states().Remove(old.Previous) })
	tx.Record(audit.Record{Kind: audit.State, Task: r.ID, State: "kept", Digest: left.Digest})
	return states.Put(tx.Tx, r.Carries, carried{left.Version, old.Version, r.ID, r.Number})
}

func allStates(tx *bolt.Tx) (map[string]carried, error) {
	all := map[string]carried{}
	return all, states.In(tx).ForEach(func(key, encoded []byte) error {
		var c carried
		err := json.Unmarshal(encoded, &c)
		all[string(key)] = c
		return err
	})
}

func (n *Node) sweepStates() error {
	return n.DB.View(func(tx *bolt.Tx) error {
		all, err := allStates(tx)
		inUse := map[string]bool{}
		for _, c := range all {
			inUse[c.File], inUse[c.Previous.File] = true, true
		}
		if err == nil {
			n.sweep(string(n.states()), inUse)
		}
		return err
	})
}

// pruneStates removes those of which no task and no schedule is left.
func (n *Node) pruneStates(by Principal) (freed int64, err error) {
	wanted := map[string]bool{}
	repeating, err := n.storedSchedules()
	for _, s := range repeating {
		wanted[(&record{OwnerUID: s.OwnerUID, Task: api.Task{Owner: s.Owner, Name: s.Name}}).stateKey()] = true
	}
	if err != nil {
		return 0, err
	}
	err = n.DB.Commit(func(tx *audit.Tx) error {
		all, err := allStates(tx.Tx)
		err = errors.Join(err, store.Tasks.In(tx.Tx).ForEach(func(_, encoded []byte) error {
			var r record
			err := json.Unmarshal(encoded, &r)
			wanted[r.Carries] = true
			return err
		}))
		for key, c := range all {
			if !wanted[key] {
				for _, v := range []state.Version{c.Version, c.Previous} {
					if v.File != "" {
						freed += space.Own(n.states().Path(v))
					}
					tx.OnCommit(func() { n.states().Remove(v) })
				}
				tx.Record(audit.Record{Kind: audit.State, State: "pruned", Principal: by.Name, Digest: c.Digest, Detail: key})
				err = errors.Join(err, states.In(tx.Tx).Delete([]byte(key)))
			}
		}
		return err
	})
	return freed, err
}
