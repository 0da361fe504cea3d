package audit

import (
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/hutch/hutch/internal/text"
)

const (
	maxField = 8 << 10 // so that any record fits a message to the hub
	// maxRefusedField is short because a task needs no grant to be refused without end.
	maxRefusedField = 512
)

// stamp dates a record, bounds it and charges it to its task.
func (l *DB) stamp(r Record) Record {
	const overhead = 300 // the other fields, and its hashes in the tree
	r = shortened(r)
	r.Time = time.Now().UTC()
	if watcher := l.watcher.Load(); watcher != nil && r.Task != "" {
		watcher.Recorded(r.Task, int64(overhead+len(r.URL)+len(r.Rule)+len(r.Detail)))
	}
	return r
}

func shortened(r Record) Record {
	urlLimit, limit := 2*maxField, maxField
	if r.Verdict == "deny" && r.Proposal == "" {
		urlLimit, limit = maxRefusedField, maxRefusedField
	}
	r.URL, r.Rule, r.Detail, r.Upgrade = cut(r.URL, urlLimit), cut(r.Rule, limit), cut(r.Detail, limit), cut(r.Upgrade, maxRefusedField)
	return r
}

// cut keeps the start of a long field, and what identifies all of it.
func cut(field string, limit int) string {
	if len(field) <= limit {
		return field
	}
	return fmt.Sprintf("%s (%d bytes, sha256:%x)", text.Clip(field, limit), len(field), sha256.Sum256([]byte(field)))
}
