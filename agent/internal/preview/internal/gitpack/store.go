// Package gitpack reads git objects out of untrusted packs, in bounded memory
// and time. Only an index is kept: objects are inflated again when asked for.
package gitpack

import (
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"slices"
)

const (
	maxObject     = 1 << 20   // larger ones are indexed, but cannot be read
	maxEntries    = 50_000    // in all packs together
	maxWork       = 256 << 20 // bytes inflated, patched or read, in all
	maxCache      = 4 << 20
	maxDeltaDepth = 64 // git stops at 50
	stepCost      = 64 // what any step counts as, however little it yields
)

// ErrMissing means that no pack holds the object, or that it is a delta without its base.
var ErrMissing = errors.New("it is not in the push")

var (
	errTooLarge = errors.New("it is larger than 1 MiB")
	errTooMuch  = errors.New("there is too much to unpack for a preview")
	errDamaged  = errors.New("the data is damaged")
)

// ID is an object's hash in lower-case hex.
type ID = string

// Kind is an object's type, numbered as in a pack.
type Kind byte

// The kinds of object.
const (
	KindCommit Kind = 1
	KindTree   Kind = 2
	KindBlob   Kind = 3
	KindTag    Kind = 4

	offsetDelta Kind = 6
	refDelta    Kind = 7
)

func (k Kind) String() string {
	return [...]string{"", "commit", "tree", "blob", "tag", "", "delta", "delta"}[k]
}

// Object is an object's content, which callers must not change.
type Object struct {
	Kind Kind
	Data []byte
}

// entry is an object's place in a pack.
type entry struct {
	pack   *io.SectionReader
	offset int64 // of its compressed data
	size   uint64
	kind   Kind
	base   *entry // of an offsetDelta
	baseID ID     // of a refDelta
}

// Store finds objects in the packs that were added to it. It is for one goroutine.
type Store struct {
	newHash  func() hash.Hash
	idSize   int // in bytes
	pushed   *io.SectionReader
	index    map[ID]*entry
	pending  []*entry // deltas whose ids are not known yet
	entries  int
	work     int
	cache    map[*entry]Object
	cached   int
	inflater inflater
}

// NewStore returns an empty store for the repository that has an object id like example.
func NewStore(example ID) *Store {
	s := &Store{newHash: sha1.New, idSize: sha1.Size, index: map[ID]*entry{}, cache: map[*entry]Object{}}
	if len(example) == 2*sha256.Size {
		s.newHash, s.idSize = sha256.New, sha256.Size
	}
	return s
}

// AddPushed is Add for the pack that the push carries, which Pushed and PushedBlobs report on. Call it before Add.
func (s *Store) AddPushed(pack *io.SectionReader) error {
	s.pushed = pack
	return s.Add(pack)
}

// Add indexes a pack. After an error, the objects before the fault can still be read.
func (s *Store) Add(pack *io.SectionReader) error {
	err := s.scan(pack)
	for before := -1; before != len(s.pending); {
		before = len(s.pending)
		s.pending = slices.DeleteFunc(s.pending, s.identify)
	}
	return err
}

// identify indexes a delta, if its base is at hand.
func (s *Store) identify(e *entry) bool {
	object, err := s.load(e, 0)
	if err != nil {
		return false
	}
	sum := s.startHash(object.Kind, uint64(len(object.Data)))
	sum.Write(object.Data)
	s.record(sum, e)
	return true
}

func (s *Store) startHash(kind Kind, size uint64) hash.Hash {
	sum := s.newHash()
	fmt.Fprintf(sum, "%s %d\x00", kind, size)
	return sum
}

func (s *Store) record(sum hash.Hash, e *entry) {
	if id := hex.EncodeToString(sum.Sum(nil)); s.index[id] == nil {
		s.index[id] = e
	}
}

// Has reports whether some pack holds the object.
func (s *Store) Has(id ID) bool { return s.index[id] != nil }

// Pushed reports whether the pushed pack holds the object.
func (s *Store) Pushed(id ID) bool { return s.Has(id) && s.index[id].pack == s.pushed }

// PushedBlobs lists the file contents in the pushed pack.
func (s *Store) PushedBlobs() []ID {
	var blobs []ID
	for id, e := range s.index {
		root := e
		for depth := 0; root != nil && root.kind >= offsetDelta && depth <= maxDeltaDepth; depth++ {
			root = s.baseOf(root)
		}
		if e.pack == s.pushed && root != nil && root.kind == KindBlob {
			blobs = append(blobs, id)
		}
	}
	return blobs
}

// Unresolved counts the pushed deltas that cannot be read, and lists the bases that they lack.
func (s *Store) Unresolved() (deltas int, bases []ID) {
	for _, e := range s.pending {
		if e.pack != s.pushed {
			continue
		}
		deltas++
		if e.kind == refDelta && !s.Has(e.baseID) {
			bases = append(bases, e.baseID)
		}
	}
	return deltas, bases
}

// Read returns an object.
func (s *Store) Read(id ID) (Object, error) { return s.load(s.index[id], 0) }

func (s *Store) baseOf(e *entry) *entry {
	if e.kind == refDelta {
		return s.index[e.baseID]
	}
	return e.base
}

func (s *Store) load(e *entry, depth int) (Object, error) {
	object, isCached := s.cache[e]
	switch {
	case !s.spend(uint64(len(object.Data))) || depth > maxDeltaDepth:
		return Object{}, errTooMuch
	case e == nil:
		return Object{}, ErrMissing
	case isCached:
		return object, nil
	case e.size > maxObject:
		return Object{}, errTooLarge
	}
	object, err := s.unpack(e, depth)
	if err != nil {
		return Object{}, err
	}
	s.spend(e.size + uint64(len(object.Data)))
	s.cached += len(object.Data) + stepCost
	if s.cached > maxCache {
		clear(s.cache)
		s.cached = len(object.Data)
	}
	s.cache[e] = object
	return object, nil
}

// unpack loads a delta's base before the delta, so that a chain holds one at a time.
func (s *Store) unpack(e *entry, depth int) (Object, error) {
	if e.kind < offsetDelta {
		data, err := s.inflater.read(e)
		return Object{e.kind, data}, err
	}
	base, err := s.load(s.baseOf(e), depth+1)
	if err != nil {
		return Object{}, err
	}
	delta, err := s.inflater.read(e)
	if err != nil {
		return Object{}, err
	}
	data, err := applyDelta(base.Data, delta)
	if err != nil {
		s.spend(maxObject) // a delta that fails may have done this much work
	}
	return Object{base.Kind, data}, err
}

// spend counts work, and reports whether it is within the limit.
func (s *Store) spend(bytes uint64) bool {
	s.work = min(s.work+stepCost+int(min(bytes, maxWork)), maxWork)
	return s.work < maxWork
}
