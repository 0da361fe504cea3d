package audit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hutch/hutch/internal/text"
)

const usesKey = "grants-in-use"

// use is a grant under which a running task has read. It is on disk before the first such read leaves the node,
// so after a power cut a gap record can name every grant whose last reads may be missing.
type use struct {
	Task string `json:"task"`
	Rule string `json:"rule"`
}

func useOf(r Record) use {
	const longest = 256
	return use{r.Task, text.Clip(cmp.Or(r.Rule, "the preview of a write"), longest)}
}

// uses are those of the tasks that are running. They are under DB.mu.
type uses struct {
	onDisk  map[use]bool
	changed bool // since a commit last stored them
}

// add reports whether the use is on disk already.
func (s *uses) add(u use) bool {
	known, listed := s.onDisk[u]
	if !listed {
		s.onDisk[u], s.changed = false, true
	}
	return known
}

func (s *uses) confirm(u use) {
	if _, listed := s.onDisk[u]; listed {
		s.onDisk[u] = true
	}
}

// EndReads says that a task has no VM any more. The next commit stores its last reads, so no gap record will name it.
func (l *DB) EndReads(task string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	before := len(l.uses.onDisk)
	maps.DeleteFunc(l.uses.onDisk, func(u use, _ bool) bool { return u.Task == task })
	l.uses.changed = l.uses.changed || len(l.uses.onDisk) < before
}

// gapRecords describe a crash, given the uses in the database and the records in the journal. A long list takes several.
func gapRecords(inUse []use, journalled []Record) []Record {
	const crashed = "the node did not stop cleanly"
	for _, r := range journalled {
		if r.awaitsReply() {
			inUse = append(inUse, useOf(r))
		}
	}
	if len(inUse) == 0 {
		return []Record{{Kind: Gap, Detail: crashed + "; no task had read anything"}}
	}
	var lines []string
	for _, u := range inUse {
		lines = append(lines, fmt.Sprintf("task %s under %q", u.Task, u.Rule))
	}
	slices.Sort(lines)
	const linesPerRecord = 16
	var records []Record
	for some := range slices.Chunk(slices.Compact(lines), linesPerRecord) {
		detail := crashed + "; if the power failed, reads of its last 250 ms may be missing, by " + strings.Join(some, ", ")
		records = append(records, Record{Kind: Gap, Detail: detail})
	}
	return records
}

// awaitsReply reports whether the record was made before its request was sent.
func (r Record) awaitsReply() bool { return (r.Kind == Request || r.Kind == Preview) && r.Status == 0 }
