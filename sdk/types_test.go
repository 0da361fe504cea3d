// Package sdk has the tests that hold both SDKs to docs/openapi.yaml. They need neither Python nor Node.
package sdk

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

var update = flag.Bool("update", false, "write the SDKs' types from docs/openapi.yaml")

// messages are those that the SDKs send or return. The ones that they hold come with them.
var messages = []string{"Checkpoint", "Decision", "Error", "Event", "Exec", "NodeEvent", "Restore", "Restored", "Spec"}

const notice = `The API's messages, written from docs/openapi.yaml by "go test ./sdk -update". Do not edit.`

type schema struct {
	Ref                  string `yaml:"$ref"`
	Type                 any    // one name, or a list of them
	Required             []string
	Properties           map[string]*schema
	Items                *schema
	AdditionalProperties *schema   `yaml:"additionalProperties"`
	OneOf                []*schema `yaml:"oneOf"`
}

type openAPI struct {
	Paths      map[string]map[string]yaml.Node
	Components struct{ Schemas map[string]*schema }
}

func readOpenAPI(t *testing.T) (document openAPI) {
	content, err := os.ReadFile("../docs/openapi.yaml")
	if err == nil {
		err = yaml.Unmarshal(content, &document)
	}
	if err != nil {
		t.Fatal(err)
	}
	return document
}

type field struct {
	name, kind string
	required   bool
}

// language says how types are spelled.
type language struct {
	file, heading    string
	scalars          map[string]string
	list, dictionary string
	object           func(name string, fields []field) string
}

// pythonKeywords are those that could name a field, which a class then cannot have.
var pythonKeywords = strings.Fields("as async class continue except finally for from global if import in is not or pass raise return try with")

var python = language{
	file: "python/src/hutch/api.py", heading: `"""` + notice + `"""` + "\n\nfrom typing import Any, NotRequired, TypedDict\n",
	scalars: map[string]string{"": "Any", "string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"},
	list:    "list[%s]", dictionary: "dict[str, %s]",
	object: func(name string, fields []field) string {
		opening, line, closing := "\n\nclass %s(TypedDict):\n", "    %s: %s\n", ""
		if slices.ContainsFunc(fields, func(f field) bool { return slices.Contains(pythonKeywords, f.name) }) {
			opening, line, closing = "\n\n%s = TypedDict(%[1]q, {\n", "    %q: %s,\n", "})\n"
		}
		text := fmt.Sprintf(opening, name)
		for _, f := range fields {
			if !f.required {
				f.kind = "NotRequired[" + f.kind + "]"
			}
			text += fmt.Sprintf(line, f.name, f.kind)
		}
		return text + closing
	},
}

var typeScript = language{
	file: "typescript/api.d.ts", heading: "// " + notice + "\n",
	scalars: map[string]string{"": "unknown", "string": "string", "integer": "number", "number": "number", "boolean": "boolean", "null": "null"},
	list:    "%s[]", dictionary: "Record<string, %s>",
	object: func(name string, fields []field) string {
		text := fmt.Sprintf("\nexport interface %s {\n", name)
		for _, f := range fields {
			if !f.required {
				f.name += "?"
			}
			text += fmt.Sprintf("  %s: %s;\n", f.name, f.kind)
		}
		return text + "}\n"
	},
}

// writer declares each object before the first that uses it.
type writer struct {
	language
	schemas  map[string]*schema
	declared map[string]bool
	text     string
}

// spell returns a schema's type. An object that has no name of its own gets this one.
func (w *writer) spell(s *schema, name string) string {
	var choices []string
	for _, choice := range s.OneOf {
		choices = append(choices, w.spell(choice, name))
	}
	kinds, _ := s.Type.([]any)
	for _, kind := range kinds {
		choices = append(choices, w.spell(&schema{Type: kind, Items: s.Items}, name))
	}
	switch kind, _ := s.Type.(string); {
	case len(choices) > 0:
		return strings.Join(choices, " | ")
	case s.Ref != "":
		return w.spell(w.schemas[path.Base(s.Ref)], path.Base(s.Ref))
	case kind == "array":
		return fmt.Sprintf(w.list, w.spell(s.Items, name))
	case s.AdditionalProperties != nil:
		return fmt.Sprintf(w.dictionary, w.spell(s.AdditionalProperties, name))
	case kind == "object":
		w.declare(s, name)
		return name
	default:
		return w.scalars[kind]
	}
}

func (w *writer) declare(s *schema, name string) {
	if w.declared[name] {
		return
	}
	w.declared[name] = true
	var fields []field
	for _, key := range slices.Sorted(maps.Keys(s.Properties)) {
		inner := name
		for word := range strings.SplitSeq(key, "_") {
			inner += strings.ToUpper(word[:1]) + word[1:]
		}
		fields = append(fields, field{key, w.spell(s.Properties[key], inner), slices.Contains(s.Required, key)})
	}
	w.text += w.object(name, fields)
}

func TestTypesAreTheSchemas(t *testing.T) {
	schemas := readOpenAPI(t).Components.Schemas
	for _, l := range []language{python, typeScript} {
		w := writer{l, schemas, map[string]bool{}, l.heading}
		for _, name := range messages {
			w.declare(schemas[name], name)
		}
		if *update {
			if err := os.WriteFile(l.file, []byte(w.text), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if got, err := os.ReadFile(l.file); string(got) != w.text {
			t.Errorf("%s is out of date (%v): go test ./sdk -update", l.file, err)
		}
	}
}
