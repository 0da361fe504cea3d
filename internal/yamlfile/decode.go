// Package yamlfile reads the YAML files that people write. It forgives how a file was saved,
// refuses what it does not understand, and gives each fault a line and a remedy.
package yamlfile

import (
	"encoding"
	"encoding/json"
	"reflect"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/hutch/hutch/internal/text"
)

// Union is a type that can be written as a scalar or as a list.
type Union interface {
	// Variant returns a pointer to where the given form is to be stored.
	Variant(list bool) any
}

// Decode fills the struct that into points to, by its json tags. Keys that are absent leave their
// fields alone, and a list that is present is never nil. Errors read "name:line: cause".
//
// Each value with a Validate() error method is checked once it is filled; see At. The field tag
// `yamlfile:"nonzero"` refuses a key whose value is empty or 0, and "required" also a missing key.
func Decode(name string, data []byte, into any) error {
	document, err := parse(data)
	if err != nil {
		return inFile(name, err)
	}
	root := &yaml.Node{Kind: yaml.MappingNode, Line: 1}
	if document != nil {
		root = document.Content[0]
	}
	return inFile(name, decode(root, reflect.ValueOf(into).Elem(), "the file"))
}

// decode fills and validates v. What names the value in messages.
func decode(node *yaml.Node, v reflect.Value, what string) error {
	node = resolve(node)
	if v.Kind() == reflect.Pointer {
		if isNull(node) && v.Type().Elem().Kind() != reflect.Slice {
			return nil
		}
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	if err := fill(node, v, what); err != nil {
		return err
	}
	if checked, ok := v.Addr().Interface().(interface{ Validate() error }); ok {
		if err := checked.Validate(); err != nil {
			return locate(node, err)
		}
	}
	return nil
}

func fill(node *yaml.Node, v reflect.Value, what string) error {
	if raw, ok := v.Addr().Interface().(*json.RawMessage); ok {
		if isNull(node) {
			return nil
		}
		return fillJSON(node, raw)
	}
	if v.Kind() == reflect.Slice {
		return fillList(node, v, what)
	}
	if isNull(node) {
		return nil
	}
	switch target := v.Addr().Interface().(type) {
	case Union:
		return decode(node, reflect.ValueOf(target.Variant(node.Kind == yaml.SequenceNode)).Elem(), what)
	case encoding.TextUnmarshaler:
		return fillScalar(node, v, what)
	}
	switch v.Kind() {
	case reflect.Struct:
		return fillStruct(node, v, what)
	case reflect.Map:
		return fillMap(node, v, what)
	}
	return fillScalar(node, v, what)
}

func fillList(node *yaml.Node, v reflect.Value, what string) error {
	items := node.Content
	if node.Kind != yaml.SequenceNode && !isNull(node) {
		items = []*yaml.Node{node}
	}
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	for i, item := range items {
		if isNull(resolve(item)) {
			return errorAt(item.Line, "an item of %s is empty (remove it, or put it in quotes)", what)
		}
		if err := decode(item, v.Index(i), "an item of "+what); err != nil {
			return err
		}
	}
	return nil
}

func fillScalar(node *yaml.Node, v reflect.Value, what string) error {
	switch node.Kind {
	case yaml.SequenceNode:
		return errorAt(node.Line, "%s takes one value, not a list", what)
	case yaml.MappingNode:
		return errorAt(node.Line, `%s takes one value, not keys (put a value that holds ": " or starts with { in quotes)`, what)
	}
	if target, ok := v.Addr().Interface().(encoding.TextUnmarshaler); ok {
		if err := target.UnmarshalText([]byte(node.Value)); err != nil {
			return errorAt(node.Line, "%s: %w", what, err)
		}
		return nil
	}
	word := strings.ToLower(strings.TrimSpace(node.Value))
	switch v.Kind() {
	case reflect.String:
		v.SetString(node.Value) // as typed: 1.10 and "no" stay what they are
	case reflect.Bool:
		truth, ok := booleans[word]
		if !ok {
			return errorAt(node.Line, "%s takes true or false, not %q", what, clip(node.Value))
		}
		v.SetBool(truth)
	case reflect.Int:
		n, err := strconv.ParseInt(strings.TrimSuffix(word, ".0"), 10, 32)
		if err != nil {
			return errorAt(node.Line, "%s takes a whole number of at most 9 digits, not %q", what, clip(node.Value))
		}
		v.SetInt(n)
	default:
		return errorAt(node.Line, "%s cannot be set from a file", what)
	}
	return nil
}

var booleans = map[string]bool{"true": true, "yes": true, "on": true, "1": true, "false": false, "no": false, "off": false, "0": false}

func clip(s string) string { return text.Clip(s, 64) }
