// Package integrity finds damage in large files whose digest is known, such as a worn card does to them without a sign.
package integrity

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"
)

// ErrDamaged is matched by the error for a file that is lost, unreadable or not what it was.
var ErrDamaged = errors.New("damaged")

// File is a path, and the digest that its content should have.
type File struct{ Path, Digest string }

// Pace is how long a file rests after a check, as a multiple of the time that took. So the share of
// time that checks take is bounded, whatever the file's size and the disk's speed.
type Pace int

// The paces.
const (
	Now       Pace = 0
	Suspected Pace = 10
	Routine   Pace = 100
	Never     Pace = -1 // only a file that has been written is read
)

// Checker remembers what it has found. It hashes a file once, and after that compares a CRC, which is
// several times faster. It is safe for concurrent use.
type Checker struct {
	found chan struct{}

	mu    sync.Mutex
	files map[File]*state
}

type state struct {
	sound   *Sums // of the right content, once that has been seen
	version version
	checked time.Time
	cost    time.Duration
	err     error         // of the last check
	running chan struct{} // closed at the end of the check under way; nil without one
}

// version changes with any write through the file system.
type version struct {
	inode   uint64
	changed syscall.Timespec
}

func versionOf(path string) version {
	var stat syscall.Stat_t
	_ = syscall.Stat(path, &stat) // a missing file has the zero version
	return version{stat.Ino, stat.Ctim}
}

// NewChecker knows no file yet.
func NewChecker() *Checker { return &Checker{found: make(chan struct{}, 1), files: map[File]*state{}} }

// Found gets a value when a file has turned out to be damaged. It is for one receiver.
func (c *Checker) Found() <-chan struct{} { return c.found }

// Verify returns nil for a file that was sound at its last check, and has not been written since.
// It reads the file only if it has no such result, and then waits for that.
func (c *Checker) Verify(ctx context.Context, f File) error {
	const attempts = 2 // a check that was under way may be of the file that this one replaced
	for range attempts {
		now := versionOf(f.Path)
		c.mu.Lock()
		s := c.files[f]
		sound := s != nil && !s.checked.IsZero() && s.version == now && s.err == nil
		c.mu.Unlock()
		if sound {
			return nil
		}
		c.await(ctx, f, Routine)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	return c.lastError(f)
}

// Recheck reads the file again unless it is resting, and waits for that until ctx ends.
// Then it returns Damage. A check that is not waited for goes on.
func (c *Checker) Recheck(ctx context.Context, f File, pace Pace) error {
	c.await(ctx, f, pace)
	return c.Damage(f)
}

// Damage returns what the last check found, if that was damage. It reads nothing.
func (c *Checker) Damage(f File) error {
	if err := c.lastError(f); errors.Is(err, ErrDamaged) {
		return err
	}
	return nil
}

// Note records a Measure of the whole file as a check, and returns its outcome.
func (c *Checker) Note(f File, found Sums, readErr error) error {
	found.cost = 0 // it may have been read from elsewhere
	now := versionOf(f.Path)
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.record(f, now, found, readErr)
}

func (c *Checker) lastError(f File) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.files[f]; s != nil {
		return s.err
	}
	return nil
}

func (c *Checker) await(ctx context.Context, f File, pace Pace) {
	now := versionOf(f.Path)
	c.mu.Lock()
	s := c.state(f)
	known := !s.checked.IsZero() && s.version == now && (s.err == nil || errors.Is(s.err, ErrDamaged))
	resting := known && (pace == Never || time.Since(s.checked) < s.cost*time.Duration(pace))
	if s.running == nil && !resting {
		s.running = make(chan struct{})
		go c.check(f, s, s.sound)
	}
	running := s.running
	c.mu.Unlock()
	if running != nil {
		select {
		case <-running:
		case <-ctx.Done():
		}
	}
}

func (c *Checker) check(f File, s *state, sound *Sums) {
	before := versionOf(f.Path)
	found, err := read(f.Path, sound)
	replaced := versionOf(f.Path).inode != before.inode
	c.mu.Lock()
	defer c.mu.Unlock()
	if !replaced {
		_ = c.record(f, before, found, err) // those who wait read it from s
	}
	close(s.running)
	s.running = nil
}

func read(path string, sound *Sums) (Sums, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return Sums{}, err
	}
	defer file.Close()
	found, err := measureFile(file, sound == nil)
	if sound != nil && found.crc == sound.crc && found.Size == sound.Size {
		found.Digest = sound.Digest
	}
	return found, err
}

// lossErrors mean that the file is damaged. Other errors, such as a lack of file descriptors, are temporary.
var lossErrors = []error{fs.ErrNotExist, syscall.EIO, syscall.EBADMSG, syscall.EUCLEAN}

// record needs mu.
func (c *Checker) record(f File, v version, found Sums, err error) error {
	s := c.state(f)
	switch {
	case slices.ContainsFunc(lossErrors, func(loss error) bool { return errors.Is(err, loss) }):
		err = fmt.Errorf("its file is %w: %v", ErrDamaged, err) //nolint:errorlint // a lost file must not pass for an unknown name
	case err == nil && found.Digest != f.Digest:
		err = fmt.Errorf("its file is %w, and no longer has the digest %.19s", ErrDamaged, f.Digest)
	case err == nil:
		s.sound = &found
	}
	if errors.Is(err, ErrDamaged) && !errors.Is(s.err, ErrDamaged) {
		select {
		case c.found <- struct{}{}:
		default:
		}
	}
	s.version, s.checked, s.cost, s.err = v, time.Now(), found.cost, err
	return err
}

// state needs mu. With each new file it forgets those that have been removed.
func (c *Checker) state(f File) *state {
	if c.files[f] == nil {
		maps.DeleteFunc(c.files, func(old File, s *state) bool {
			lost := s.err != nil && s.version == version{}
			return s.running == nil && !lost && versionOf(old.Path) == version{}
		})
		c.files[f] = &state{}
	}
	return c.files[f]
}
