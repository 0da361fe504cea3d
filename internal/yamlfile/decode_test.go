package yamlfile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"unicode/utf16"
)

type sample struct {
	Name    string            `json:"name"`
	Count   int               `json:"count,omitempty" yamlfile:"nonzero"`
	DryRun  bool              `json:"dry_run"`
	Tags    *[]string         `json:"tags"`
	Env     map[string]string `json:"env"`
	Items   []sample          `json:"items"`
	Private string            `json:"-"`
}

func (s sample) Validate() error {
	if s.Env["bad"] != "" {
		return At(errors.New("bad value"), "env", "bad")
	}
	return nil
}

func inUTF16(s string, order binary.AppendByteOrder) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(s)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestOneFileSavedInManyWays(t *testing.T) {
	const plain = "name: é 1.10\ncount: 10\ndry_run: true\ntags: [no]\nenv: {A: 1.10, a: }\n"
	want := sample{Name: "é 1.10", Count: 10, DryRun: true, Tags: &[]string{"no"}, Env: map[string]string{"A": "1.10", "a": ""}}
	for _, file := range []string{
		plain, "\ufeff" + plain, "---\n" + plain + "---\n",
		strings.ReplaceAll(plain, "\n", "\r\n"), strings.ReplaceAll(plain, "\n", "\r"), strings.ReplaceAll(plain, ": ", ":\t"),
		inUTF16("\ufeff"+plain, binary.LittleEndian), inUTF16("\ufeff"+plain, binary.BigEndian),
		strings.NewReplacer("name", "NAME", "dry_run: true", "Dry-Run: Yes", "[no]", "no", "t: 10", `t: "010"`).Replace(plain),
		"<<: {name: other, count: 10}\n" + strings.Replace(plain, "count: 10\n", "", 1),
		"{\n\t\"name\": \"é 1.10\", \"count\": 10,\n\t\"dryRun\": true, \"tags\": [\"no\"], \"env\": {\"A\": \"1.10\", \"a\": \"\"}\n}",
	} {
		var got sample
		if err := Decode("f", []byte(file), &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v, %v", file, got, err)
		}
	}
}

func TestAbsentKeysKeepDefaultsAndPresentListsAreNotNil(t *testing.T) {
	for file, hasTags := range map[string]bool{"": false, "# nothing\n": false, "name:\n": false, "tags:\n": true, "tags: []": true} {
		got := sample{Name: "default"}
		if err := Decode("f", []byte(file), &got); err != nil || got.Name != "default" || (got.Tags != nil) != hasTags {
			t.Errorf("%q: got %+v, %v", file, got, err)
		}
	}
}

func TestFaultsHaveALineAndACause(t *testing.T) {
	bomb := "a0: &a0 [x, x]\n"
	for i := 1; i < 25; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
	}
	for file, want := range map[string]string{
		"name: a\ncuont: 1":                 `f:2: unknown key "cuont" (did you mean count?)`,
		"private: a":                        "f:1: unknown key \"private\" (use one of name, count,",
		"name: a\nName: b":                  `f:2: key "Name" is already set on line 1`,
		"env:\n  A: 1\n  A: 2":              `f:3: key "A" is already set on line 2`,
		"name: a\n---\nname: b":             "f:2: a second document",
		"env:\n\tA: 1":                      "f:2: a tab indents",
		"env:\n  A: 1\n\tB: 2":              "f:3: a tab indents",
		"env:\n\u00a0\u00a0A: 1":            "f:2: a no-break space",
		"name:\u00a0a\ncount: 1":            "f:1: a no-break space follows",
		"```yaml\nname: a\n```":             "f:1: this line is a Markdown fence",
		"\nname: caf\xe9":                   "f:2: this line is not UTF-8",
		"name: \x1b":                        "f:1: this line holds the control character U+001B",
		"\nname: a: b":                      "f:2: mapping values are not allowed",
		"\ntags: [*.txt]":                   "in quotes",
		"\nname: *x":                        "f:2: unknown anchor",
		"\nname: ! grep x":                  "f:2: YAML reads a leading !",
		"name: !grep x":                     "f:1: YAML reads a leading !",
		"name: [a]":                         "f:1: name takes one value",
		"name: {a}":                         "in quotes",
		"count: 1.5":                        "f:1: count takes a whole number",
		"count: 99999999999999999999":       "f:1: count takes a whole number",
		"count: 0":                          "f:1: count cannot be empty or 0",
		"dry_run: maybe":                    "f:1: dry_run takes true or false",
		"env: [A=1]":                        "f:1: env takes keys and values",
		"env: {A:1}":                        "space after the colon",
		"tags:\n- a\n-\n":                   "f:3: an item of tags is empty",
		"just words":                        "f:1: the file takes keys",
		"items:\n- {}\n- env:\n    bad: x":  "f:4: bad value",
		"items: &a [{items: *a}]":           "nested more than 64",
		"tags: " + strings.Repeat("[", 1e5): "nested more than 64",
		strings.Repeat("- ", 70) + "a":      "nested more than 64",
		bomb:                                "aliases repeat too much",
		"name: &a " + strings.Repeat("x", 1e5) + "\ntags: [" + strings.Repeat("*a,", 100) + "]": "f:2: aliases repeat too much",
	} {
		if err := Decode("f", []byte(file), new(sample)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %v, want %q", file, err, want)
		}
	}
}

func TestUTF16NeedsItsMarkAndItsEnd(t *testing.T) {
	const plain, unmarked = "name: é\ncount: 1", "f:1: this line holds the control character U+0000, as UTF-16 without a byte-order mark does"
	marked := inUTF16("\ufeff"+plain, binary.LittleEndian)
	for file, want := range map[string]string{
		inUTF16(plain, binary.LittleEndian): unmarked,
		inUTF16(plain, binary.BigEndian):    unmarked,
		marked[:len(marked)-1]:              "f:2: this line is not UTF-8",
	} {
		if err := Decode("f", []byte(file), new(sample)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", file, err, want)
		}
	}
}
