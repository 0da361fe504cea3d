package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/hutch/hutch/internal/text"
)

// ResultFile is the file in /out that becomes a task's Result, and MaxResult is the most bytes that it may have.
const (
	ResultFile = "result.json"
	MaxResult  = 16 << 10
)

// Common parsers fail not far beyond these, so one task could else stop a program that reads everyone's results.
const (
	maxResultDepth  = 64
	maxResultDigits = 1000
)

// ParseResult returns the JSON in a file without its white space. Numbers and the order of keys stay as they are.
func ParseResult(file []byte) (json.RawMessage, error) {
	content := []byte(text.Decode(file))
	if len(bytes.TrimSpace(content)) == 0 {
		return nil, errors.New("it is empty")
	}
	if !utf8.Valid(content) {
		return nil, errors.New("it is not UTF-8")
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, content); err != nil {
		return nil, fmt.Errorf("it is not one JSON value: %s", text.Line(err.Error()))
	}
	tokens := json.NewDecoder(bytes.NewReader(compact.Bytes()))
	tokens.UseNumber()
	for depth := 0; tokens.More() || depth > 0; {
		token, err := tokens.Token()
		switch token {
		case json.Delim('['), json.Delim('{'):
			depth++
		case json.Delim(']'), json.Delim('}'):
			depth--
		}
		switch number, _ := token.(json.Number); {
		case err != nil:
			return nil, err
		case depth > maxResultDepth:
			return nil, fmt.Errorf("it nests deeper than %d levels", maxResultDepth)
		case len(number) > maxResultDigits:
			return nil, fmt.Errorf("it has a number of more than %d digits", maxResultDigits)
		}
	}
	return compact.Bytes(), nil
}

// NoResult is the ResultError for a cause.
func NoResult(cause error) string { return fmt.Sprintf("/out/%s is not taken: %v", ResultFile, cause) }

// CheckResult drops a result that no honest node would have sent.
func (t *Task) CheckResult() {
	const longestEscape = len(`\u003c`) // which JSON's encoder makes of one byte
	var err error
	switch {
	case t.Result == nil:
	case len(t.Result) > longestEscape*MaxResult:
		t.Result, err = nil, errors.New("it is too large")
	default:
		t.Result, err = ParseResult(t.Result)
	}
	if err != nil {
		t.ResultError = NoResult(err)
	}
}
