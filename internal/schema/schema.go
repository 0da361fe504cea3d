// Package schema checks a JSON body against a JSON Schema. It is stricter than the standard in two ways: it refuses a
// schema that would enforce less than it seems to, and a body that servers read in different ways. It does no I/O.
package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/hutch/hutch/internal/text"
)

// Schema never changes.
type Schema struct {
	source   any
	resolved *jsonschema.Resolved
	names    map[string]string // the properties that it names, by foldKey
}

// Compile takes a schema of draft 2020-12. An error says where in it the fault is, as yamlfile.At does.
func Compile(source []byte) (*Schema, error) {
	root, err := readSource(source)
	if err != nil {
		return nil, err
	}
	keywords, _ := root.(map[string]any)
	defs, _ := keywords["$defs"].(map[string]any)
	l := &linter{defs: defs, names: map[string]string{}, used: map[string]bool{}, table: keywordTable()}
	if err := l.root(keywords); err != nil {
		return nil, err
	}
	var parsed jsonschema.Schema
	if err := json.Unmarshal(source, &parsed); err != nil {
		return nil, err
	}
	resolved, err := parsed.Resolve(nil) // without a loader it fetches nothing
	if err != nil {
		return nil, err
	}
	return &Schema{root, resolved, l.names}, nil
}

// Check says how a body misses the schema, in words that follow "the body". They quote at most a key of it, and no value.
func (s *Schema) Check(body []byte) error {
	value, err := readBody(body, s.names)
	if err != nil {
		return err
	}
	if err := s.resolved.Validate(value); err != nil {
		return s.explain(err)
	}
	return nil
}

// explain names the keyword that failed. The library wraps its error once for each subschema, and ends with the body's values.
func (s *Schema) explain(err error) error {
	pointer := ""
	for inner := errors.Unwrap(err); inner != nil; err, inner = inner, errors.Unwrap(inner) {
		if place, ok := strings.CutPrefix(strings.TrimSuffix(err.Error(), ": "+inner.Error()), "validating "); ok {
			pointer = strings.TrimPrefix(place, "root")
		}
	}
	keyword := err.Error()[:max(strings.IndexAny(err.Error(), ":[ "), 0)]
	if keyword == "unexpected" {
		keyword = "additionalProperties"
	}
	what := "the schema"
	if keywords, _ := s.at(pointer).(map[string]any); keywords != nil {
		if value, has := keywords[keyword]; has {
			encoded, _ := json.Marshal(value)
			what = fmt.Sprintf("the schema's %s: %s", keyword, text.Clip(string(encoded), 120))
		}
	}
	if pointer != "" {
		what += " at " + text.Clip(pointer, 120)
	}
	return errors.New("does not meet " + what)
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// at follows a JSON pointer into the schema. It returns nil where that leads nowhere.
func (s *Schema) at(pointer string) any {
	value := s.source
	for _, step := range strings.Split(pointer, "/")[1:] {
		members, _ := value.(map[string]any)
		items, _ := value.([]any)
		value = members[pointerEscapes.Replace(step)]
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(items) {
			value = items[i]
		}
	}
	return value
}
