package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// MaxBody is the largest body that is checked.
	MaxBody  = 64 << 10
	maxDepth = 32
	// maxExact is the largest integer that a reader with 64-bit floats tells from its neighbours.
	maxExact = 1<<53 - 1
)

// readSource reads a schema, with its numbers as json.Number.
func readSource(source []byte) (root any, err error) {
	if len(source) > MaxBody || !json.Valid(source) {
		return nil, fmt.Errorf("a schema is JSON of at most %dKiB", MaxBody>>10)
	}
	decoder := json.NewDecoder(bytes.NewReader(source))
	decoder.UseNumber()
	err = decoder.Decode(&root)
	return root, err
}

// reader takes only the JSON that has one reading.
type reader struct {
	*json.Decoder
	names map[string]string
}

func readBody(body []byte, names map[string]string) (any, error) {
	switch {
	case len(body) > MaxBody:
		return nil, fmt.Errorf("is larger than the %dKiB that a schema checks", MaxBody>>10)
	case !utf8.Valid(body) || !json.Valid(body):
		return nil, errors.New("is not one JSON value in plain UTF-8")
	}
	r := reader{json.NewDecoder(bytes.NewReader(body)), names}
	r.UseNumber()
	return r.value(1)
}

func twoReadings(format string, args ...any) error {
	return fmt.Errorf("can be read in two ways: "+format, args...)
}

func (r reader) value(depth int) (any, error) {
	token, err := r.Token()
	if err != nil {
		return nil, err
	}
	switch token := token.(type) {
	case json.Number:
		number, exact := exactNumber(token)
		if !exact {
			return nil, twoReadings("a number has an exponent, is -0, or has more digits than every reader keeps")
		}
		return number, nil
	case string:
		// Readers in C stop at a NUL. U+FFFD is what the decoder has made of half a surrogate pair.
		if strings.ContainsAny(token, "\x00\ufffd") {
			return nil, twoReadings("a string has a NUL or a broken character")
		}
	case json.Delim:
		if depth > maxDepth {
			return nil, fmt.Errorf("is nested more than %d deep", maxDepth)
		}
		if token == '[' {
			return r.array(depth)
		}
		return r.object(depth)
	}
	return token, nil
}

func (r reader) array(depth int) (any, error) {
	items := []any{}
	for r.More() {
		item, err := r.value(depth + 1)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	_, err := r.Token()
	return items, err
}

func (r reader) object(depth int) (any, error) {
	members, seen := map[string]any{}, map[string]bool{}
	for r.More() {
		token, err := r.Token()
		if err != nil {
			return nil, err
		}
		key, _ := token.(string)
		if err := r.checkKey(key, seen); err != nil {
			return nil, err
		}
		if members[key], err = r.value(depth + 1); err != nil {
			return nil, err
		}
	}
	_, err := r.Token()
	return members, err
}

func (r reader) checkKey(key string, seen map[string]bool) error {
	folded := foldKey(key)
	named, known := r.names[folded]
	switch {
	case seen[folded]:
		return twoReadings("the key %.40q is there twice, or in two spellings", key)
	case known && named != key:
		return twoReadings("some servers take the key %.40q for %.40q", key, named)
	case strings.ContainsFunc(key, func(c rune) bool { return !unicode.IsGraphic(c) || c == utf8.RuneError }):
		return twoReadings("a key has a character that cannot be seen")
	case folded == "_method", key == "__proto__":
		return twoReadings("some servers take the key %q as an order", key)
	}
	seen[folded] = true
	return nil
}

var keySeparators = strings.NewReplacer("_", "", "-", "", " ", "")

// foldKey joins the spellings that some servers take for one key, such as open_for, openFor and OPEN-FOR. It keeps _id apart from id.
func foldKey(key string) string {
	key = strings.ToLower(strings.ToUpper(key))
	rest := strings.TrimLeft(key, "_")
	return key[:len(key)-len(rest)] + keySeparators.Replace(rest)
}

// exactNumber reports whether readers with integers, floats and decimals all get the number that is written.
// An exponent does not do, since the readers of small devices stop at the e.
func exactNumber(written json.Number) (float64, bool) {
	digits := written.String()
	number, err := strconv.ParseFloat(digits, 64)
	if err != nil || strings.ContainsAny(digits, "eE") || math.Abs(number) > maxExact {
		return 0, false
	}
	if strings.Contains(digits, ".") {
		digits = strings.TrimSuffix(strings.TrimRight(digits, "0"), ".")
	}
	return number, digits != "-0" && digits == strconv.FormatFloat(number, 'f', -1, 64)
}
