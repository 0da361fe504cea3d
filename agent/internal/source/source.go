// Package source takes whole, steady copies of a node's local data, and notices when that changes.
package source

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/units"
)

// Copy is a source at one moment. It is held in memory, outside Go's heap: flash is spared, and Close frees it at once.
type Copy struct {
	From     string // the file's path or the message's topic; empty for a command
	Size     int64
	Digest   string // SHA-256
	Modified time.Time

	memory *os.File
}

// Limit is the most that a Copy may hold, and the remedy that the error names for a larger source.
type Limit struct {
	Size   units.Size
	Remedy string
}

// Take copies a file or a command's output, or says why it is not fit to use. A command runs in dir.
func Take(ctx context.Context, s config.Source, dir string, limit Limit) (*Copy, error) {
	return takeChosen(ctx, s, dir, "", limit)
}

func takeChosen(ctx context.Context, s config.Source, dir, chosen string, limit Limit) (*Copy, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, time.Duration(s.Timeout), fmt.Errorf("it took more than its timeout of %v", s.Timeout))
	defer cancel()
	if s.Command != "" {
		return output(ctx, s.Command, dir, limit)
	}
	return awaitFile(ctx, s, chosen, limit)
}

func read(from io.Reader, limit Limit) (*Copy, error) {
	fd, err := unix.MemfdCreate("source", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("make room for a copy: %w", err)
	}
	c, hash := &Copy{Modified: time.Now(), memory: os.NewFile(uintptr(fd), "the copy")}, sha256.New()
	c.Size, err = io.Copy(io.MultiWriter(c.memory, hash), io.LimitReader(from, int64(limit.Size)+1))
	if c.Size > int64(limit.Size) {
		err = fmt.Errorf("it is larger than %v (%s)", limit.Size, limit.Remedy)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	c.Digest = fmt.Sprintf("%x", hash.Sum(nil))
	return c, nil
}

// Content reads the copy from its start.
func (c *Copy) Content() *io.SectionReader { return io.NewSectionReader(c.memory, 0, c.Size) }

// Close may be called on nil, and more than once.
func (c *Copy) Close() {
	if c != nil {
		_ = c.memory.Close()
	}
}
