// Package journal keeps the node's own log in its state folder, where the node can read it back without any privilege.
package journal

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/hutch/hutch/agent/internal/secret"
	"github.com/hutch/hutch/internal/text"
)

// Folder is the journal's place in a state folder.
const Folder = "journal"

const (
	currentFile, previousFile = "current", "previous"

	maxFile = 256 << 10 // the current file then replaces the previous one
	maxText = 4 << 10
	maxHeld = 32 << 10
	// mostShapes is how many kinds of entry are known for repeats.
	mostShapes = 32
)

// Entry is one message, which may have several lines.
type Entry struct {
	Time time.Time `json:"time"`
	Text string    `json:"text"`
}

// Journal is safe for concurrent use. It never syncs, and it writes only news: an entry that repeats a recent one waits
// in memory for the next that does not, so a fault that lasts wears no card. What a full disk refuses waits there too.
type Journal struct {
	dir    string
	hiding hiding

	mu      sync.Mutex
	held    []Entry
	dropped int      // the oldest of those that were held, for want of room
	shapes  []string // of the latest news
}

// New keeps a journal in dir, which it makes when it first writes.
func New(dir string) *Journal { return &Journal{dir: dir} }

// Add keeps a message.
func (j *Journal) Add(message string) { j.add(Entry{time.Now(), message}, maxText) }

func (j *Journal) add(e Entry, limit int) {
	hide, secretsKnown := j.hiding.current()
	e.Text = text.Clip(hide(strings.TrimSpace(e.Text)), limit) // in this order, or half of a secret could stay
	j.mu.Lock()
	defer j.mu.Unlock()
	j.hold(e)
	shape := shapeOf(e.Text)
	if slices.Contains(j.shapes, shape) || !secretsKnown || j.flush(hide) != nil {
		return
	}
	j.shapes = append(j.shapes[max(len(j.shapes)+1-mostShapes, 0):], shape)
}

// shapeOf leaves out what differs from one try to the next, such as ports, times and counts.
func shapeOf(message string) string {
	const enough = 256
	return strings.Map(func(r rune) rune {
		if unicode.IsDigit(r) {
			return -1
		}
		return r
	}, text.Clip(message, enough))
}

// hold needs mu.
func (j *Journal) hold(e Entry) {
	j.held = append(j.held, e)
	size := 0
	for _, held := range j.held {
		size += len(held.Text)
	}
	for size > maxHeld && len(j.held) > 1 {
		size -= len(j.held[0].Text)
		j.held = slices.Delete(j.held, 0, 1)
		j.dropped++
	}
}

// unwritten needs mu.
func (j *Journal) unwritten() []Entry {
	if j.dropped == 0 {
		return slices.Clone(j.held)
	}
	gap := Entry{j.held[0].Time, fmt.Sprintf("%s %d entries are left out here: they were repeats, or could not be written", slog.LevelWarn, j.dropped)}
	return append([]Entry{gap}, j.held...)
}

// flush needs mu. After a failure the entries are still held, and none of them is in the file.
func (j *Journal) flush(hide func(string) string) error {
	var lines []byte
	for _, e := range j.unwritten() {
		lines = appendEntry(lines, Entry{e.Time, hide(e.Text)})
	}
	if len(lines) == 0 {
		return nil
	}
	path := filepath.Join(j.dir, currentFile)
	if err := os.MkdirAll(j.dir, 0o700); err != nil {
		return err
	}
	if info, err := os.Stat(path); err == nil && info.Size()+int64(len(lines)) > maxFile {
		if err := os.Rename(path, filepath.Join(j.dir, previousFile)); err != nil {
			return err
		}
	}
	if err := appendLines(path, lines); err != nil {
		return err
	}
	j.held, j.dropped = nil, 0
	return nil
}

func appendLines(path string, lines []byte) error {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	last := []byte{0}
	if _, err := file.ReadAt(last, info.Size()-1); err == nil && last[0] != '\n' { // a power cut has torn the last line
		lines = append([]byte{'\n'}, lines...)
	}
	if _, err := file.Write(lines); err != nil {
		return errors.Join(err, file.Truncate(info.Size()))
	}
	return nil
}

// Flush writes what is held, as far as it can.
func (j *Journal) Flush() {
	if hide, secretsKnown := j.hiding.current(); secretsKnown {
		j.mu.Lock()
		defer j.mu.Unlock()
		_ = j.flush(hide) // there is nowhere left to report it
	}
}

// HideWith keeps the secrets that blanker returns out of later entries.
func (j *Journal) HideWith(blanker func() secret.Blanker) { j.hiding.blanker.Store(&blanker) }
