package protocol

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"net/url"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// checkText returns an error unless the body is whole, plain UTF-8 of one of the media types.
func (r Request) checkText(mediaTypes ...string) error {
	if r.BodyCut || len(r.Body) > maxBody {
		return errors.New("the body is larger than the 1 MiB that is inspected (send it in smaller parts)")
	}
	if err := r.checkTextHeaders(mediaTypes...); err != nil {
		return err
	}
	if !utf8.Valid(r.Body) {
		return errNotUTF8
	}
	return nil
}

// checkTextHeaders returns an error unless the headers announce plain UTF-8 of one of the media types.
func (r Request) checkTextHeaders(mediaTypes ...string) error {
	if encoding := r.header("Content-Encoding"); encoding != "" && !strings.EqualFold(encoding, "identity") {
		return fmt.Errorf("the body is encoded as %.40q (send it without Content-Encoding)", encoding)
	}
	mediaType, params, err := mime.ParseMediaType(r.header("Content-Type"))
	if err != nil || !slices.Contains(mediaTypes, mediaType) {
		return fmt.Errorf("the Content-Type is %.80q (send %s)", r.header("Content-Type"), mediaTypes[0])
	}
	// Counting also finds the extended spellings, of which the parser keeps only one.
	charsets := strings.Count(strings.ToLower(r.header("Content-Type")), "charset")
	if charsets > 1 || charsets == 1 && !strings.EqualFold(params["charset"], "utf-8") {
		return errNotUTF8
	}
	return nil
}

// object is a JSON object whose keys every parser tells apart in the same way.
type object map[string]json.RawMessage

// jsonBody returns the body if it is one JSON object with a single reading.
func (r Request) jsonBody(mediaTypes ...string) (object, error) {
	if err := r.checkText(mediaTypes...); err != nil {
		return nil, err
	}
	if !json.Valid(r.Body) {
		return nil, errNotJSON
	}
	if bytes.TrimSpace(r.Body)[0] == '[' {
		return nil, errors.New("batches are not judged (send each operation in a request of its own)")
	}
	decoder := json.NewDecoder(bytes.NewReader(r.Body))
	decoder.UseNumber()
	if err := checkUniqueKeys(decoder); err != nil {
		return nil, err
	}
	return parseObject(r.Body, "the body")
}

// checkUniqueKeys walks one valid JSON value. json.Valid has bounded its depth.
func checkUniqueKeys(decoder *json.Decoder) error {
	opening, err := decoder.Token()
	if _, nested := opening.(json.Delim); err != nil || !nested {
		return err
	}
	seen := map[json.Token]bool{}
	for decoder.More() {
		if opening == json.Delim('{') {
			key, err := decoder.Token()
			if err != nil {
				return err
			}
			if seen[key] {
				return fmt.Errorf("the JSON key %.40q appears twice (send it once)", key)
			}
			seen[key] = true
		}
		if err := checkUniqueKeys(decoder); err != nil {
			return err
		}
	}
	_, err = decoder.Token()
	return err
}

// parseObject refuses keys that a server might take for one another: Go's
// decoder ignores case, and those written in C stop at a NUL.
func parseObject(raw []byte, what string) (object, error) {
	var o object
	if json.Unmarshal(raw, &o) != nil || o == nil {
		return nil, fmt.Errorf("%s is not a JSON object (send one)", what)
	}
	seen := map[string]bool{}
	for key := range o {
		if err := checkNewKey(key, seen); err != nil {
			return nil, err
		}
	}
	return o, nil
}

// checkNewKey adds a key to those seen in its object, unless a server might take it for another.
func checkNewKey(key string, seen map[string]bool) error {
	if strings.ContainsFunc(key, unicode.IsControl) {
		return fmt.Errorf("the JSON key %.40q has a control character (remove it)", key)
	}
	folded := strings.ToLower(strings.ToUpper(key))
	if seen[folded] {
		return fmt.Errorf("the JSON key %.40q appears twice, or in two spellings (send it once)", folded)
	}
	seen[folded] = true
	return nil
}

// text returns the string under key, or "" if there is none.
func (o object) text(key string) string {
	var s string
	if json.Unmarshal(o[key], &s) != nil {
		return ""
	}
	return s
}

// only returns an error if o has a key besides those allowed.
func (o object) only(allowed ...string) error {
	for key := range o {
		if !slices.Contains(allowed, key) {
			return fmt.Errorf("the key %.40q has no known meaning (send only %s)", key, strings.Join(allowed, ", "))
		}
	}
	return nil
}

var errQuery = errors.New("the URL's query has two readings (escape each ; and % in it)")

// checkQueryLacks returns an error if the URL has a parameter that a server
// might prefer to the body's key of the same name.
func checkQueryLacks(query string, keys ...string) error {
	params, err := url.ParseQuery(query)
	if err != nil {
		return errQuery
	}
	for name := range params {
		if oneOf(bareName(name), keys...) {
			return fmt.Errorf("the URL has %.40q, which competes with the body (send the operation in the body alone)", name)
		}
	}
	return nil
}

// bareName reduces the spellings that web frameworks accept for one name, such
// as Doc_ID and docId[], to one.
func bareName(name string) string {
	name, _, _ = strings.Cut(strings.TrimLeft(name, "["), "[")
	return FoldName(name)
}

// FoldName keeps only a name's letters and digits, in lower case, so that dry_run, dryRun and Dry-Run are one.
func FoldName(name string) string {
	return strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
			return r
		}
		return -1
	}, strings.ToLower(strings.ToUpper(name)))
}
