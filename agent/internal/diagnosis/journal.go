package diagnosis

import (
	"cmp"
	"slices"
	"time"

	"github.com/hutch/hutch/agent/internal/journal"
)

// The bounds of a Journal.
const (
	DefaultLines = 200
	MostLines    = 2000
	maxJournal   = 128 << 10 // bytes of text
)

// Journal is the end of a node's own log.
type Journal struct {
	Entries []journal.Entry `json:"entries"`           // oldest first
	Omitted int             `json:"omitted,omitempty"` // how many earlier ones did not fit
	Problem string          `json:"problem,omitempty"` // why some could not be read
}

// ReadJournal returns the last entries. With since above 0 it leaves out older ones, by the node's own clock.
func (s Subject) ReadJournal(lines int, since time.Duration) Journal {
	entries, err := s.Journal.Entries()
	if since > 0 {
		entries = slices.DeleteFunc(entries, func(e journal.Entry) bool { return time.Since(e.Time) > since })
	}
	lines = min(cmp.Or(max(lines, 0), DefaultLines), MostLines)
	result, blanker, room := Journal{Entries: []journal.Entry{}}, s.Blanker(), maxJournal
	for _, e := range slices.Backward(entries) {
		e.Time, e.Text = e.Time.UTC().Truncate(time.Second), blanker.Hide(e.Text)
		room -= len(e.Text)
		if room < 0 || len(result.Entries) == lines {
			break
		}
		result.Entries = append(result.Entries, e)
	}
	slices.Reverse(result.Entries)
	result.Omitted = len(entries) - len(result.Entries)
	if err != nil {
		result.Problem = err.Error()
	}
	return result
}
