package testboard

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"
)

const blockSize = 4096

type block = [blockSize]byte

// Disk is a card with a volatile cache: only what has been flushed is sure to outlast a power cut.
type Disk struct {
	size int64 // set at creation

	mu      sync.Mutex
	flushed map[int64]*block // by number; blocks are replaced, never changed
	current map[int64]*block // the newest of cached
	cached  []cachedWrite
	faults  Faults
}

type cachedWrite struct {
	number int64
	data   *block
}

// Faults is how a Disk misbehaves.
type Faults struct {
	IgnoreFlushes bool // it confirms them, and keeps everything in its cache
	RefuseWrites  bool // as a worn-out card does
	FlushTime     time.Duration
	// BeforeFlush is called with each flush, which fails if it returns false.
	BeforeFlush func() bool
}

// NewDisk returns an empty ext4 with the default journal.
func NewDisk(t testing.TB, size int64) *Disk {
	t.Helper()
	path := filepath.Join(t.TempDir(), "disk")
	must(t, errors.Join(os.WriteFile(path, nil, 0o600), os.Truncate(path, size)))
	mkfs(t, "-b", "4096", "-m", "0", "-E", "lazy_itable_init=0", path)
	file, err := os.Open(path)
	must(t, err)
	defer file.Close()
	d := &Disk{size: size, flushed: map[int64]*block{}, current: map[int64]*block{}}
	var data, zero block
	for number := range size / blockSize {
		_, err := io.ReadFull(file, data[:])
		must(t, err)
		if !bytes.Equal(data[:], zero[:]) {
			d.flushed[number] = new(data)
		}
	}
	return d
}

// Clone returns a sound disk with all that this one has flushed.
func (d *Disk) Clone() *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	return &Disk{size: d.size, flushed: maps.Clone(d.flushed), current: map[int64]*block{}}
}

// Misbehave replaces the disk's faults.
func (d *Disk) Misbehave(faults Faults) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.faults = faults
}

// LoseCache is the disk's side of a power cut, for after Board.Cut. Each write of a
// block that was not flushed has the given chance of having reached the medium.
func (d *Disk) LoseCache(chance float64, random *rand.Rand) (lost int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, write := range d.cached {
		if random.Float64() < chance {
			d.flushed[write.number] = write.data
		} else {
			lost++
		}
	}
	d.cached, d.current = nil, map[int64]*block{}
	return lost
}

func (d *Disk) read(to []byte, first int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for number := first; len(to) > 0; number, to = number+1, to[min(len(to), blockSize):] {
		if data := d.current[number]; data != nil {
			copy(to, data[:])
		} else if data := d.flushed[number]; data != nil {
			copy(to, data[:])
		}
	}
}

func (d *Disk) write(from []byte, first int64) (ok bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.faults.RefuseWrites {
		return false
	}
	for number := first; len(from) > 0; number, from = number+1, from[blockSize:] {
		d.current[number] = new(block(from))
		d.cached = append(d.cached, cachedWrite{number, d.current[number]})
	}
	return true
}

func (d *Disk) flush() (ok bool) {
	d.mu.Lock()
	faults := d.faults
	d.mu.Unlock()
	time.Sleep(faults.FlushTime)
	if faults.BeforeFlush != nil && !faults.BeforeFlush() {
		return false
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if !faults.IgnoreFlushes {
		maps.Copy(d.flushed, d.current)
		d.cached, d.current = nil, map[int64]*block{}
	}
	return true
}

// Zero damages a flushed block, as a worn card does. It is for after Board.Cut.
func (d *Disk) Zero(number int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.flushed, number)
}

// Find returns the flushed blocks that match, in order.
func (d *Disk) Find(matches func(content []byte) bool) (numbers []int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for number, data := range d.flushed {
		if matches(data[:]) {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers
}
