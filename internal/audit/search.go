package audit

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Names tells a Search what tasks are called, since only a task's first record has its name.
type Names struct {
	// Stored knows the tasks that have not been pruned.
	Stored func(id string) (name string, found bool)
	// Log visits the records from the search's start backwards, until visit returns false. It is nil for a search that goes forwards.
	Log func(visit func(leaf []byte) bool)
}

// Search tests records against a Query. One goroutine uses it.
type Search struct {
	q      Query
	exact  [][]byte // pieces of JSON that a match has
	words  []word
	names  Names
	byName bool // a task's name can decide

	stored map[string]string // by id, the names that were looked up lately
	logged map[string]string // by id, the first records' details that could match
	walked bool              // through names.Log
	folded []byte
	work   int
}

// What a record costs, in units of a glance at its JSON.
const (
	decodeCost = 5
	lookupCost = 10
)

var (
	wholeID    = regexp.MustCompile(`^[0-9a-f]{12}$`)
	startOfID  = regexp.MustCompile(`^[0-9a-f]{4,}$`) // or a name such as db would stand for other tasks too
	taskKey    = []byte(`"task":"`)
	timeKey    = []byte(`"time":"`)
	taskKind   = []byte(`"kind":"task"`)
	digestKey  = []byte(`"digest":"`)
	byteCounts = []byte(`"bytes_`)
)

// Search begins one page's, or one pass's, tests.
func (q Query) Search(names Names) *Search {
	s := &Search{q: q, words: wordsOf(q.Text), names: names, stored: map[string]string{}, logged: map[string]string{}}
	fields := map[string]string{"kind": q.Kind, "verdict": q.Verdict}
	if wholeID.MatchString(q.Task) { // never a name, or a task could take another's id for one and mix its records in
		fields["task"] = q.Task
	}
	for key, value := range fields {
		if value != "" {
			s.exact = append(s.exact, fmt.Appendf(nil, `"%s":%q`, key, value)) // within a value, its quotes would be escaped
		}
	}
	s.byName = len(s.words) > 0 || q.Task != fields["task"]
	return s
}

// Spent reports whether the search has done a page's work.
func (s *Search) Spent() bool { return s.work >= MaxScan }

// Skips reports whether none of several records, one to a line, can match.
func (s *Search) Skips(lines []byte) bool {
	if s.hasExact(lines) {
		return false
	}
	s.work += bytes.Count(lines, []byte("\n"))
	return true
}

func (s *Search) hasExact(encoded []byte) bool {
	return !slices.ContainsFunc(s.exact, func(piece []byte) bool { return !bytes.Contains(encoded, piece) })
}

// Matches tests a record's JSON. node is the name that is shown beside it, if any.
func (s *Search) Matches(node string, leaf []byte) bool {
	s.work++
	if s.names.Log == nil {
		s.noteName(leaf)
	}
	if !s.hasExact(leaf) || !s.fitsTask(stringAfter(leaf, taskKey)) || !s.isRecent(leaf) {
		return false
	}
	if s.q.Denied && !bytes.Contains(leaf, []byte(`"verdict":"deny"`)) && !bytes.Contains(leaf, []byte(`"state":"denied"`)) {
		return false
	}
	return (!s.q.Writes || s.isWrite(leaf)) && s.fitsText(node, leaf)
}

// stringAfter returns the value of a key whose strings need no escapes.
func stringAfter(leaf, key []byte) string {
	_, rest, _ := bytes.Cut(leaf, key)
	value, _, _ := bytes.Cut(rest, []byte(`"`))
	return string(value)
}

func (s *Search) decode(leaf []byte) (r Record) {
	s.work += decodeCost
	_ = json.Unmarshal(leaf, &r) // a damaged record matches by what could be read of it
	return r
}

func (s *Search) isRecent(leaf []byte) bool {
	if s.q.Since.IsZero() {
		return true
	}
	dated, err := time.Parse(time.RFC3339, stringAfter(leaf, timeKey))
	return err != nil || !dated.Before(s.q.Since)
}

// isWrite takes a refused request for a write unless its method only reads, since the log has no other sign of that.
func (s *Search) isWrite(leaf []byte) bool {
	kind := Kind(stringAfter(leaf, []byte(`"kind":"`)))
	if kind == Preview || kind == Standing || stringAfter(leaf, []byte(`"proposal":"`)) != "" {
		return true
	}
	verdict, method := stringAfter(leaf, []byte(`"verdict":"`)), stringAfter(leaf, []byte(`"method":"`))
	reads := []string{"", http.MethodGet, http.MethodHead, http.MethodOptions, "QUERY"}
	return verdict == "write" || kind == Request && verdict == "deny" && !slices.Contains(reads, method)
}

func (s *Search) fitsTask(id string) bool {
	if s.q.Task == "" || id == s.q.Task || startOfID.MatchString(s.q.Task) && strings.HasPrefix(id, s.q.Task) {
		return true
	}
	name, exact := s.nameOf(id)
	return strings.EqualFold(name, s.q.Task) || !exact && startsWithName(name, s.q.Task)
}

// startsWithName is for the detail of a task's first record, where why it started follows its name.
func startsWithName(detail, name string) bool {
	return strings.HasPrefix(strings.ToLower(detail)+" ", strings.ToLower(name)+" ")
}

func (s *Search) fitsText(node string, leaf []byte) bool {
	if len(s.words) == 0 && s.q.Text == "" || strings.Contains(s.q.Text, `"`) && bytes.Contains(leaf, []byte(s.q.Text)) {
		return true
	}
	s.folded = appendLower(s.folded[:0], leaf)
	var r *Record
	var row string
	for _, w := range s.words {
		if bytes.Contains(s.folded, w.clue) || bytes.Contains(leaf, byteCounts) {
			if r == nil {
				r = new(s.decode(leaf))
				row = r.row()
			}
			if w.isIn(r, row) {
				continue
			}
		}
		if strings.Contains(node, w.text) {
			continue
		}
		if name, _ := s.nameOf(stringAfter(leaf, taskKey)); !strings.Contains(strings.ToLower(name), w.text) {
			return false
		}
	}
	return true
}

// nameOf returns a task's name or, if it has been pruned, the detail of its first record. It may leave out one that cannot match.
func (s *Search) nameOf(id string) (name string, exact bool) {
	const mostRemembered = 4096
	if id == "" {
		return "", true
	}
	name, known := s.stored[id]
	if !known {
		if len(s.stored) == mostRemembered {
			clear(s.stored)
		}
		s.work += lookupCost
		var found bool
		if name, found = s.names.Stored(id); !found {
			name = pruned
		}
		s.stored[id] = name
	}
	if name != pruned {
		return name, true
	}
	s.walkLog()
	return s.logged[id], false
}

// pruned is no task's name, since those are printable.
const pruned = "\x00"

// walkLog looks somewhat further back than the page can, for the first records of the tasks that began before it.
func (s *Search) walkLog() {
	if s.walked || s.names.Log == nil {
		return
	}
	s.walked = true
	left := MaxScan + MaxScan/4
	s.names.Log(func(leaf []byte) bool {
		s.noteName(leaf)
		left--
		return left > 0
	})
}

// noteName remembers a task's first record, if its name could make a record match.
func (s *Search) noteName(leaf []byte) {
	const mostDetail = 256
	if !s.byName || !bytes.Contains(leaf, taskKind) || !bytes.Contains(leaf, digestKey) {
		return
	}
	var r Record
	if json.Unmarshal(leaf, &r) != nil || !r.Begins() {
		return
	}
	detail := strings.ToLower(r.Detail[:min(len(r.Detail), mostDetail)])
	if s.q.Task != "" && startsWithName(detail, s.q.Task) || slices.ContainsFunc(s.words, func(w word) bool { return strings.Contains(detail, w.text) }) {
		s.logged[r.Task] = detail
	}
}
