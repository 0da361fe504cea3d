package source

import (
	"cmp"
	"io/fs"
	"os"
	"syscall"
	"time"
)

// Change is a message or a whole file, at the moment that the node saw it. The run that it starts keeps it.
type Change struct {
	Source string `json:"source"`
	Mark
	Topic   string    `json:"topic,omitempty"`
	Payload []byte    `json:"payload,omitempty"`
	Heard   time.Time `json:"heard"`
}

// Mark tells the versions of a source apart. The zero Mark comes before all.
type Mark struct {
	// Number orders the changes of all sources since the node started.
	Number uint64 `json:"-"`

	// These are a file's, and outlast a restart. The times are in Unix nanoseconds.
	Path     string `json:"path,omitempty"`
	Size     int64  `json:"size,omitempty"`
	Modified int64  `json:"modified,omitempty"`
	Placed   int64  `json:"placed,omitempty"` // its ctime, which no writer can choose
}

func markOf(path string, info fs.FileInfo) Mark {
	m := Mark{Path: path, Size: info.Size(), Modified: info.ModTime().UnixNano(), Placed: ctime(info)}
	if link, err := os.Lstat(path); err == nil && link.Mode()&fs.ModeSymlink != 0 {
		m.Placed = max(m.Placed, ctime(link))
	}
	return m
}

func ctime(info fs.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Ctim.Nano() }

// Follows reports whether m is news to one who has seen earlier. A file that is the newest
// only because a later one was removed is not, and neither is one that has just got other permissions.
func (m Mark) Follows(earlier Mark) bool {
	switch {
	case m.Path == "":
		return m.Number > earlier.Number
	case m.Path == earlier.Path && m.Size == earlier.Size && m.Modified == earlier.Modified:
		return false
	case earlier.Placed > time.Now().UnixNano(): // the clock has gone back, so the order is not known
		return true
	}
	return cmp.Or(cmp.Compare(m.Placed, earlier.Placed), cmp.Compare(m.Path, earlier.Path)) >= 0
}
