package yamlfile

import (
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/hutch/hutch/internal/text"
)

var keySeparators = strings.NewReplacer("_", "", "-", "", " ", "")

// foldKey makes plain_http, plain-http and plainHTTP one key.
func foldKey(key string) string { return keySeparators.Replace(strings.ToLower(key)) }

type entry struct{ key, value *yaml.Node }

// entries lists a mapping with its merge keys (<<) expanded. Keys that fold alike are duplicates.
func entries(node *yaml.Node, fold func(string) string) ([]entry, error) {
	var own []entry
	var merged []*yaml.Node
	seen := map[string]int{}
	for i := 0; i < len(node.Content); i += 2 {
		key, value := resolve(node.Content[i]), resolve(node.Content[i+1])
		if key.Kind != yaml.ScalarNode {
			return nil, errorAt(key.Line, "a key must be a plain word (put a value that starts with { in quotes)")
		}
		if first, ok := seen[fold(key.Value)]; ok {
			return nil, errorAt(key.Line, "key %q is already set on line %d (remove one, or start a new item with -)", clip(key.Value), first)
		}
		seen[fold(key.Value)] = key.Line
		switch {
		case key.Tag != "!!merge":
			own = append(own, entry{key, value})
		case value.Kind == yaml.SequenceNode:
			merged = value.Content
		default:
			merged = []*yaml.Node{value}
		}
	}
	for _, other := range merged {
		if resolve(other).Kind != yaml.MappingNode {
			return nil, errorAt(other.Line, "<< takes keys and values")
		}
		inherited, err := entries(resolve(other), fold)
		if err != nil {
			return nil, err
		}
		for _, e := range inherited {
			if _, ok := seen[fold(e.key.Value)]; !ok {
				seen[fold(e.key.Value)] = e.key.Line
				own = append(own, e)
			}
		}
	}
	return own, nil
}

func fillMap(node *yaml.Node, v reflect.Value, what string) error {
	if node.Kind != yaml.MappingNode {
		return errorAt(node.Line, "%s takes keys and values (write each as NAME: value, with a space after the colon)", what)
	}
	all, err := entries(node, func(key string) string { return key })
	if err != nil {
		return err
	}
	v.Set(reflect.MakeMapWithSize(v.Type(), len(all)))
	for _, e := range all {
		if node.Style&yaml.FlowStyle != 0 && isNull(e.value) && strings.Contains(e.key.Value, ":") {
			return errorAt(e.key.Line, "%q has no value (put a space after the colon)", clip(e.key.Value))
		}
		value := reflect.New(v.Type().Elem()).Elem()
		if err := decode(e.value, value, text.Line(clip(e.key.Value))); err != nil {
			return err
		}
		v.SetMapIndex(reflect.ValueOf(e.key.Value), value)
	}
	return nil
}

// field is a struct field that a file can set.
type field struct {
	key   string
	index int
	rule  string // its yamlfile tag
}

func fieldsOf(t reflect.Type) (fields []field, keys []string) {
	for i := range t.NumField() {
		tag := t.Field(i).Tag
		if key, _, _ := strings.Cut(tag.Get("json"), ","); key != "" && key != "-" {
			fields, keys = append(fields, field{key, i, tag.Get("yamlfile")}), append(keys, key)
		}
	}
	return fields, keys
}

func fillStruct(node *yaml.Node, v reflect.Value, what string) error {
	fields, keys := fieldsOf(v.Type())
	if node.Kind != yaml.MappingNode {
		return errorAt(node.Line, `%s takes keys, each written as "key: value" (%s)`, what, strings.Join(keys, ", "))
	}
	all, err := entries(node, foldKey)
	if err != nil {
		return err
	}
	for _, e := range all {
		folded := foldKey(e.key.Value)
		i := slices.IndexFunc(fields, func(f field) bool { return foldKey(f.key) == folded })
		if i < 0 && folded == "true" && slices.Contains(keys, "on") {
			return errorAt(e.key.Line, `%w "true" (if a YAML tool has made that of on, write "on" in quotes)`, ErrUnknownKey)
		} else if i < 0 {
			return unknownKey(e.key, keys)
		}
		f := fields[i]
		if err := decode(e.value, v.Field(f.index), f.key); err != nil {
			return err
		}
		if f.rule != "" && v.Field(f.index).IsZero() {
			return errorAt(e.key.Line, "%s cannot be empty or 0 (give it a value)", f.key)
		}
	}
	for _, f := range fields {
		if f.rule == "required" && v.Field(f.index).IsZero() {
			return errorAt(node.Line, "%s needs the key %s", what, f.key)
		}
	}
	return nil
}
