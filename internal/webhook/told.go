package webhook

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/hutch/hutch/internal/durable"
)

const (
	// seriesGrace is how long a notice is remembered after its proposal, in case an identical one has taken its place.
	// A hub hears of the two one after the other.
	seriesGrace = time.Hour
	maxGone     = 10_000
)

// told is which notices each hook has had, by lane and key.
type told struct {
	file   durable.JSONFile
	marks  map[string]*mark // nil until the file is read
	stored map[string]any
	newer  error // the file is a later release's, and is left as it is
}

type mark struct {
	proposal string    // the latest that it stood for, if that is known
	single   bool      // no other proposal can have its key
	gone     time.Time // since when no open proposal has had its key
	seen     bool      // since the last sweep
}

// load reads the file, which has a key for each delivered notice beside "format". The first release wrote no "format".
// The value is true, or the latest proposal of a notice that is gone, so that it is news if that one asks again.
func (t *told) load(now time.Time) {
	if t.marks != nil {
		return
	}
	var stored map[string]any
	if err := t.file.Load(&stored); errors.Is(err, durable.ErrNewerFormat) { // after any error, people hear again
		t.newer = err
	}
	t.marks, t.stored = map[string]*mark{}, map[string]any{}
	for key, value := range stored {
		if proposal, gone := value.(string); gone {
			t.marks[key], t.stored[key] = &mark{proposal: proposal, gone: now}, value
		} else if value == true {
			t.marks[key], t.stored[key] = &mark{}, value
		}
	}
}

func (t *told) add(key string, n Notice) {
	t.marks[key] = &mark{proposal: n.Proposal, single: n.series == ""}
}

// has reports whether an open notice needs no post. It must be called for each of them between two sweeps.
func (t *told) has(key string, n Notice) bool {
	m := t.marks[key]
	if m == nil || !m.gone.IsZero() && m.proposal == n.Proposal { // the same proposal asks again after it was approved
		return false
	}
	*m = mark{proposal: n.Proposal, single: n.series == "", seen: true}
	return true
}

// sweep forgets what can come up no more, and stores the rest if that has changed.
func (t *told) sweep(now time.Time) error {
	var gone []string
	for key, m := range t.marks {
		if !m.seen && m.gone.IsZero() {
			m.gone = now
		}
		switch {
		case m.seen:
			m.seen = false
		case m.single || now.Sub(m.gone) > seriesGrace:
			delete(t.marks, key)
		default:
			gone = append(gone, key)
		}
	}
	slices.SortFunc(gone, func(a, b string) int { return t.marks[b].gone.Compare(t.marks[a].gone) })
	for _, key := range gone[min(len(gone), maxGone):] {
		delete(t.marks, key)
	}
	keys := map[string]any{}
	for key, m := range t.marks {
		keys[key] = true
		if !m.gone.IsZero() {
			keys[key] = m.proposal
		}
	}
	if t.newer != nil || maps.Equal(keys, t.stored) {
		return t.newer
	}
	err := t.file.Save(keys)
	if err == nil {
		t.stored = keys
	}
	return err
}
