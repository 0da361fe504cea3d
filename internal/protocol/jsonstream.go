package protocol

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	// keptText is how much of a string a jsonStream returns.
	keptText     = 256
	maxJSONDepth = 256
	maxLiteral   = 512
)

var (
	errNotJSON  = errors.New("the body is not valid JSON (send one JSON object and nothing after it)")
	errNotUTF8  = errors.New("the body is not in UTF-8 (send it as UTF-8)")
	jsonLiteral = regexp.MustCompile(`^(true|false|null|-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?)$`)
)

// jsonStream reads JSON of any size in a few KiB. encoding/json would hold each string whole, and one may be a 30 MiB document.
type jsonStream struct {
	in    *bufio.Reader
	body  *io.LimitedReader // counts what in has taken
	depth int
}

func newJSONStream(body io.Reader) *jsonStream {
	counted := &io.LimitedReader{R: body, N: math.MaxInt64}
	return &jsonStream{in: bufio.NewReader(counted), body: counted}
}

// offset is how many bytes have been consumed.
func (j *jsonStream) offset() int64 { return math.MaxInt64 - j.body.N - int64(j.in.Buffered()) }

// peek returns the first byte of the next token, or io.EOF.
func (j *jsonStream) peek() (byte, error) {
	for {
		b, err := j.in.ReadByte()
		if err != nil {
			return 0, err
		}
		if b != ' ' && b != '\n' && b != '\r' && b != '\t' {
			return b, j.in.UnreadByte()
		}
	}
}

// take consumes the next token if it is the given punctuation.
func (j *jsonStream) take(want byte) bool {
	next, err := j.peek()
	if err != nil || next != want {
		return false
	}
	_, _ = j.in.Discard(1)
	return true
}

// list reads what is between two brackets. item must consume one item.
func (j *jsonStream) list(opening, closing byte, item func() error) error {
	if j.depth == maxJSONDepth {
		return fmt.Errorf("the JSON is nested more than %d deep (flatten it)", maxJSONDepth)
	}
	j.depth++
	defer func() { j.depth-- }()
	if !j.take(opening) {
		return errNotJSON
	}
	for first := true; !j.take(closing); first = false {
		if !first && !j.take(',') {
			return errNotJSON
		}
		if err := item(); err != nil {
			return err
		}
	}
	return nil
}

func (j *jsonStream) array(item func() error) error { return j.list('[', ']', item) }

// object calls member with each key. member must consume the value.
func (j *jsonStream) object(member func(key string) error) error {
	return j.list('{', '}', func() error {
		key, err := j.text()
		if err != nil {
			return err
		}
		if !j.take(':') {
			return errNotJSON
		}
		return member(key)
	})
}

// text consumes a string, and returns about keptText bytes of its start.
func (j *jsonStream) text() (string, error) {
	if !j.take('"') {
		return "", errNotJSON
	}
	var kept []byte
	for {
		if len(kept) >= keptText {
			j.skipPlainText()
		}
		r, size, err := j.in.ReadRune()
		switch {
		case err != nil || r < ' ':
			return "", errNotJSON
		case r == utf8.RuneError && size == 1:
			return "", errNotUTF8
		case r == '"':
			return string(kept), nil
		case r == '\\':
			r, err = j.escape()
		}
		if err != nil {
			return "", err
		}
		if len(kept) < keptText {
			kept = utf8.AppendRune(kept, r)
		}
	}
}

// skipPlainText passes quickly over the buffered part of a string that needs no decoding.
func (j *jsonStream) skipPlainText() {
	buffered, _ := j.in.Peek(j.in.Buffered())
	plain := 0
	for _, b := range buffered {
		if b < ' ' || b >= utf8.RuneSelf || b == '"' || b == '\\' {
			break
		}
		plain++
	}
	_, _ = j.in.Discard(plain)
}

// escape reads what follows a backslash. It does not join surrogates, since no name that is looked for has any.
func (j *jsonStream) escape() (rune, error) {
	letter, err := j.in.ReadByte()
	if err != nil {
		return 0, errNotJSON
	}
	if at := strings.IndexByte(`"\/bfnrt`, letter); at >= 0 {
		return rune("\"\\/\b\f\n\r\t"[at]), nil
	}
	digits, err := j.in.Peek(4)
	if err != nil || letter != 'u' {
		return 0, errNotJSON
	}
	code, err := strconv.ParseUint(string(digits), 16, 16)
	if err != nil {
		return 0, errNotJSON
	}
	_, _ = j.in.Discard(4)
	return rune(code), nil
}

// literal consumes a number, true, false or null.
func (j *jsonStream) literal() (string, error) {
	var word []byte
	for len(word) < maxLiteral {
		b, err := j.in.ReadByte()
		if err != nil {
			break
		}
		if strings.IndexByte(",]} \n\r\t", b) >= 0 {
			_ = j.in.UnreadByte()
			break
		}
		word = append(word, b)
	}
	if !jsonLiteral.Match(word) {
		return "", errNotJSON
	}
	return string(word), nil
}

// skip consumes any value.
func (j *jsonStream) skip() error {
	next, err := j.peek()
	switch {
	case err != nil:
		return errNotJSON
	case next == '{':
		return j.object(func(string) error { return j.skip() })
	case next == '[':
		return j.array(j.skip)
	case next == '"':
		_, err = j.text()
		return err
	}
	_, err = j.literal()
	return err
}

// end returns an error unless only white space is left.
func (j *jsonStream) end() error {
	if _, err := j.peek(); !errors.Is(err, io.EOF) {
		return errNotJSON
	}
	return nil
}
