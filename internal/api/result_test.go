package api

import (
	"encoding/json"
	"strings"
	"testing"
)

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

func TestParseResult(t *testing.T) {
	for file, want := range map[string]string{
		"\ufeff{\r\n \"b\": 1,\r\n \"a\": \"x y\"\r\n}\r\n": `{"b":1,"a":"x y"}`,
		"\xff\xfe[\x007\x00]\x00":                           `[7]`,
		"[123456789012345678901234567890, 1.10, 1e999, -0]": "[123456789012345678901234567890,1.10,1e999,-0]",
		"null\n":                                 "null",
		`"[[[["`:                                 `"[[[["`,
		nested(64):                               nested(64),
		"[" + strings.Repeat("[],", 100) + "{}]": "[" + strings.Repeat("[],", 100) + "{}]",
	} {
		if got, err := ParseResult([]byte(file)); string(got) != want || err != nil {
			t.Errorf("%q: got %s (%v), want %s", file, got, err, want)
		}
	}
	for file, want := range map[string]string{
		" \n":                     "it is empty",
		"\"caf\xe9\"":             "not UTF-8",
		"\ufeff\"caf\xe9\"":       "not UTF-8",
		"{}\n{}\n":                "not one JSON value",
		`{"a": NaN}`:              "not one JSON value",
		`{"a": 1`:                 "not one JSON value",
		"\x1b[2J":                 `'\x1b'`,
		nested(65):                "deeper than 64",
		nested(MaxResult / 2):     "deeper than 64",
		strings.Repeat("9", 1001): "more than 1000 digits",
	} {
		if got, err := ParseResult([]byte(file)); got != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %.40s (%v), want an error with %q", file, got, err, want)
		}
	}
}

func TestTheLargestResultPassesTheHubsCheck(t *testing.T) {
	result, err := ParseResult([]byte(`"` + strings.Repeat("<", MaxResult-2) + `"`))
	sent, _ := json.Marshal(Task{Result: result})
	var got Task
	_ = json.Unmarshal(sent, &got)
	if got.CheckResult(); err != nil || got.Result == nil || got.ResultError != "" {
		t.Errorf("%v %s", err, got.ResultError)
	}
}
