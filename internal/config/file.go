package config

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"
)

const (
	// settleTime is how long a changed file must stay as it is before it is used. An editor
	// may empty or rename it on the way, and an empty file has no policy.
	settleTime  = 50 * time.Millisecond
	settleTries = 20
)

// File is hutch.yaml as it changes. Its methods may be called from any goroutine.
type File struct {
	path string

	mu     sync.Mutex
	stamps map[string]stamp // of each file that the last load read; nil before the first
	config *Config
	err    error
}

// stamp changes whenever a file does. It is zero for one that is missing.
type stamp struct {
	inode   uint64
	size    int64
	changed time.Time
}

func stampOf(path string) stamp {
	info, err := os.Stat(path)
	if err != nil {
		if info, err = os.Lstat(path); err != nil {
			return stamp{}
		}
	}
	system := info.Sys().(*syscall.Stat_t)
	return stamp{system.Ino, info.Size(), time.Unix(system.Ctim.Unix())}
}

// NewFile reads nothing yet.
func NewFile(path string) *File { return &File{path: path} }

// Dir is the folder of the file.
func (f *File) Dir() string { return filepath.Dir(f.path) }

// Current returns the configuration as it is on disk, and the same pointer until that changes.
// While the file is broken it returns an error, never the last good one.
func (f *File) Current() (*Config, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for try := 0; f.stamps == nil || f.changed(); try++ {
		if try == settleTries {
			f.stamps = nil
			return nil, &os.PathError{Op: "read", Path: f.path, Err: errKeepsChanging}
		}
		first := f.stamps == nil && try == 0
		f.reload()
		if !first || f.recent() {
			time.Sleep(settleTime)
		}
	}
	if err := f.err; err != nil {
		if isTransient(err) {
			f.stamps = nil
		}
		return nil, err
	}
	return f.config, nil
}

// Paths names the files that the configuration was last read from, or would have been.
func (f *File) Paths() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Sorted(maps.Keys(f.stamps))
}

func (f *File) reload() {
	f.stamps = map[string]stamp{}
	f.config, f.err = load(f.path, func(path string) ([]byte, error) {
		if _, ok := f.stamps[path]; !ok {
			f.stamps[path] = stampOf(path) // before reading, so that a change meanwhile shows
		}
		return readFile(path)
	})
}

func (f *File) changed() bool {
	for path, was := range f.stamps {
		if now := stampOf(path); now.inode != was.inode || now.size != was.size || !now.changed.Equal(was.changed) {
			return true
		}
	}
	return false
}

func (f *File) recent() bool {
	for _, s := range f.stamps {
		if time.Since(s.changed) < settleTime {
			return true
		}
	}
	return false
}

var errKeepsChanging = errors.New("it keeps changing (stop the program that writes it)")

// isTransient reports whether reading could succeed next time with no change to the files.
func isTransient(err error) bool {
	var errno syscall.Errno
	return errors.As(err, &errno) && errno != syscall.ENOENT
}

// OrDefault returns the defaults while the file is broken, for work that must go on. Never use it to allow a request.
func (f *File) OrDefault() *Config {
	if cfg, err := f.Current(); err == nil {
		return cfg
	}
	return Default()
}
