package secret

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"
)

// Blanker overwrites secrets with as many asterisks, so lengths and framing still hold.
// The zero value changes nothing.
type Blanker struct {
	// OnBlank, if set, is called each time that a secret is found.
	OnBlank func()

	spellings [][]byte
}

var quoteJSON = strings.NewReplacer(`"`, `\"`, `\`, `\\`)

// Add makes the blanker look for a credential: raw, in its Basic form, and as JSON and URLs quote it.
func (b *Blanker) Add(c *Credential) {
	for _, related := range c.Related {
		b.AddText(string(related))
	}
	if c.AWS != nil {
		b.AddText(string(c.AWS.Secret))
		b.AddText(string(c.AWS.SessionToken))
		b.AddText(fmt.Sprintf("% x", string(c.AWS.SessionToken))) // as S3 repeats a request whose signature it refuses
	}
	value := string(c.Value)
	if value == "" {
		return
	}
	spellings := []string{value}
	if escaped := url.QueryEscape(value); escaped != value { // a value that needs no escape in a query needs none in JSON
		goJSON, _ := json.Marshal(value) // also escapes <, > and &
		plainJSON := quoteJSON.Replace(value)
		spellings = append(spellings, string(goJSON[1:len(goJSON)-1]), plainJSON, strings.ReplaceAll(plainJSON, "/", `\/`), escaped)
	}
	if c.form.Basic != "" {
		spellings = append(spellings, strings.TrimRight(c.basic(), "="))
	}
	slices.Sort(spellings)
	for _, spelling := range slices.Compact(spellings) {
		b.spellings = append(b.spellings, []byte(spelling))
	}
}

// Active reports whether there is anything to look for.
func (b Blanker) Active() bool { return len(b.spellings) > 0 }

// String blanks a whole text.
func (b Blanker) String(s string) string {
	if !slices.ContainsFunc(b.spellings, func(spelling []byte) bool { return len(spelling) <= len(s) }) {
		return s
	}
	blanked := []byte(s)
	b.mask(blanked, []byte(s))
	return string(blanked)
}

// Contains reports whether a header's name holds a secret. It ignores letter case, which a header's name does not keep.
func (b Blanker) Contains(name string) bool {
	found := slices.ContainsFunc(b.spellings, func(spelling []byte) bool {
		return len(name) >= len(spelling) && strings.Contains(strings.ToLower(name), strings.ToLower(string(spelling)))
	})
	if found {
		b.noteBlank()
	}
	return found
}

func (b Blanker) noteBlank() {
	if b.OnBlank != nil {
		b.OnBlank()
	}
}

// Error blanks an error, which may quote what an upstream sent.
func (b Blanker) Error(err error) error {
	if err == nil || b.String(err.Error()) == err.Error() {
		return err
	}
	return errors.New(b.String(err.Error()))
}

// mask searches the original, so that secrets which overlap are all found.
func (b Blanker) mask(blanked, original []byte) {
	for _, spelling := range b.spellings {
		for from := 0; ; from++ {
			at := bytes.Index(original[from:], spelling)
			if at < 0 {
				break
			}
			from += at
			b.noteBlank()
			for i := range spelling {
				blanked[from+i] = '*'
			}
		}
	}
}

// partialMatch is the length of the longest end of data that could be the start of a secret.
func (b Blanker) partialMatch(data []byte) (longest int) {
	for _, spelling := range b.spellings {
		for n := min(len(data), len(spelling)-1); n > longest; n-- {
			if data[len(data)-n] == spelling[0] && bytes.HasSuffix(data, spelling[:n]) {
				longest = n
			}
		}
	}
	return longest
}

// Reader blanks a stream. It holds back only bytes that could begin a secret,
// and only more than slack of them: a keystroke's echo must not wait for the next.
func (b Blanker) Reader(source io.Reader, slack int) io.Reader {
	if !b.Active() {
		return source
	}
	return &blankReader{Blanker: b, source: source, slack: slack}
}

type blankReader struct {
	Blanker
	source io.Reader
	slack  int

	original, blanked []byte // the same stretch of the stream
	given, ready      int    // blanked[given:ready] can be read
	err               error
}

func (r *blankReader) Read(p []byte) (int, error) {
	for r.given == r.ready && len(p) > 0 {
		if r.err != nil {
			return 0, r.err
		}
		r.fill(p)
	}
	n := copy(p, r.blanked[r.given:r.ready])
	r.given += n
	return n, nil
}

func (r *blankReader) fill(scratch []byte) {
	finished := len(r.original) - r.partialMatch(r.original)
	n, err := r.source.Read(scratch)
	r.original = append(append(r.original[:0], r.original[finished:]...), scratch[:n]...)
	r.blanked = append(append(r.blanked[:0], r.blanked[finished:]...), scratch[:n]...)
	r.given -= finished
	r.mask(r.blanked, r.original)
	r.ready, r.err = len(r.original), err
	if held := r.partialMatch(r.original); held > r.slack && !errors.Is(err, io.EOF) {
		r.ready = max(r.given, r.ready-held)
	}
}
