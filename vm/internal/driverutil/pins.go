package driverutil

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/hutch/hutch/internal/durable"
)

// Pin links an image file into a driver's folder. A hard link, where one is allowed, keeps the file for checkpoints after the
// image is removed from its store.
func Pin(image, as string) error {
	if os.Link(image, as) == nil {
		return nil
	}
	return os.Symlink(image, as)
}

// Pins checks pinned images. The image store verifies the files that it holds, but a pin can also keep a file that the store
// has removed or replaced, perhaps because it was damaged.
type Pins struct {
	mu     sync.Mutex
	hashed []hashedFile // the latest few, since an image is slow to hash
}

type hashedFile struct {
	info   os.FileInfo
	digest string
}

// Check fails if the pin leads to a damaged file that the store no longer holds. The guest may have cached damaged pages, so it
// is not enough to link the pin to a good copy. An intact pin is moved to the store's file. current is that file's path, or ""
// if the caller does not know it.
func (p *Pins) Check(pin, current string, sums Checksums) error {
	current = cmp.Or(current, sums.ImageSource)
	if sameFile(pin, current) {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if sameFile(pin, current) {
		return nil
	}
	digest, err := p.digest(pin)
	if err != nil {
		return err
	}
	if "sha256:"+digest != sums.ImageDigest {
		return damaged(filepath.Base(pin))
	}
	// If any of this fails, the pin stays on its sound file.
	moved := filepath.Join(filepath.Dir(pin), durable.TempPrefix+"pin")
	_ = os.Remove(moved)
	if source, err := RealPath(current); current != "" && err == nil && Pin(source, moved) == nil {
		_ = os.Rename(moved, pin)
	}
	return nil
}

func (p *Pins) digest(path string) (string, error) {
	const keep = 16
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	at := slices.IndexFunc(p.hashed, func(old hashedFile) bool {
		return os.SameFile(old.info, info) && old.info.ModTime().Equal(info.ModTime())
	})
	if at >= 0 {
		return p.hashed[at].digest, nil
	}
	digest, err := Digest(path)
	if err == nil {
		p.hashed = append(p.hashed[max(0, len(p.hashed)-keep):], hashedFile{info, digest})
	}
	return digest, err
}

func sameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}
