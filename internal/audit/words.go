package audit

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hutch/hutch/internal/units"
)

// word is one word of a search, in lower case.
type word struct {
	text string
	// clue is a part of it that the JSON of a record with the word has too, apart from the case and from byte counts. It may be empty.
	clue []byte
}

// labels are the words that the console and the command put around a record's values.
const labels = "answered with secret a secret was blanked in the reply by proposal standing"

var (
	plainRun  = regexp.MustCompile(`[a-z0-9]+`)
	clockForm = regexp.MustCompile(`^\d\d?:\d\d(:\d\d)?$|^\d{4}-\d\d-\d\d`)
)

// wordsOf drops the marks that rows put between and around their parts.
func wordsOf(text string) (words []word) {
	for field := range strings.FieldsSeq(strings.ToLower(text)) {
		w := word{text: strings.Trim(field, "()·,")}
		if w.text == "" || w.text == "->" || w.text == "-" {
			continue
		}
		if !clockForm.MatchString(w.text) && !strings.Contains(labels, w.text) {
			for _, run := range plainRun.FindAllString(w.text, -1) { // JSON may escape any other character
				if len(run) > len(w.clue) {
					w.clue = []byte(run)
				}
			}
		}
		words = append(words, w)
	}
	return words
}

func appendLower(to, ascii []byte) []byte {
	for _, b := range ascii {
		if 'A' <= b && b <= 'Z' {
			b += 'a' - 'A'
		}
		to = append(to, b)
	}
	return to
}

// isIn takes ids and digests by their starts, and times only by their form, or a number such as 403 would be found in them by chance.
func (w word) isIn(r *Record, row string) bool {
	const shortestID, shortestDigest = 4, 6
	starts := func(least int, values ...string) bool {
		return len(w.text) >= least && slices.ContainsFunc(values, func(value string) bool { return strings.HasPrefix(strings.ToLower(value), w.text) })
	}
	switch {
	case strings.Contains(row, w.text), w.text == fmt.Sprint(r.Seq):
		return true
	case clockForm.MatchString(w.text):
		return strings.Contains(strings.ToLower(r.Time.Format(time.RFC3339Nano)+" "+r.Time.Local().Format(time.DateTime)), w.text)
	}
	return starts(shortestID, r.Task, r.Proposal, r.Standing, r.Message) ||
		starts(shortestDigest, r.Digest, r.Preview, r.Image, strings.TrimPrefix(r.Digest, "sha256:"), strings.TrimPrefix(r.Image, "sha256:"))
}

// row has, in lower case, the words in which the console and hutch audit show the record, and its other plain fields.
func (r *Record) row() string {
	parts := []string{string(r.Kind), r.Verdict, r.State, r.Method, r.URL, r.Rule, r.Upgrade, r.RefusedBy, r.Accel, r.Detail}
	add := func(present bool, words string) {
		if present {
			parts = append(parts, words)
		}
	}
	add(r.Status != 0, fmt.Sprint("answered ", r.Status))
	add(r.Secret != "", "with secret "+r.Secret)
	add(r.Blanked, "a secret was blanked in the reply")
	add(r.Principal != "", "by "+r.Principal)
	add(r.Proposal != "", "proposal")
	add(r.Standing != "", "standing")
	if r.Sent != nil {
		add(true, "sent "+spellings(*r.Sent))
	}
	if r.Received != nil {
		add(true, "received "+spellings(*r.Received))
	}
	return strings.ToLower(strings.Join(parts, " "))
}

// spellings are a count of bytes as the command and the console write it.
func spellings(count int64) string {
	if size := units.Size(count); size >= units.KiB {
		return size.Rounded()
	}
	return fmt.Sprintf("%dB bytes %d,%03d", count, count/1000, count%1000)
}
