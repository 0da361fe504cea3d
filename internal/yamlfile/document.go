package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/hutch/hutch/internal/text"
)

// ErrUnknownKey is in the error for a key that this version does not have.
var ErrUnknownKey = errors.New("unknown key")

func unknownKey(key *yaml.Node, known []string) error {
	return errorAt(key.Line, "%w %q (%s)", ErrUnknownKey, clip(key.Value), text.Hint(key.Value, known))
}

// Document is a file that is taken apart, or put together, by its top-level keys. Its aliases are expanded.
type Document struct {
	name     string
	preamble string     // the comments of a file that holds nothing else
	whole    *yaml.Node // holds root
	root     *yaml.Node // a mapping
}

// Parse reads a file, which errors call name.
func Parse(name string, data []byte) (*Document, error) {
	whole, err := parse(data)
	if err != nil {
		return nil, inFile(name, err)
	}
	if whole == nil {
		d := empty(name)
		d.preamble = commentsOf(data)
		return d, nil
	}
	whole = withoutAliases(whole, true)
	d := &Document{name: name, whole: whole, root: whole.Content[0]}
	if d.root.Kind != yaml.MappingNode {
		return nil, inFile(name, errorAt(d.root.Line, "the file takes keys and values"))
	}
	all, err := entries(d.root, foldKey)
	d.root.Content = nil
	for _, e := range all {
		d.root.Content = append(d.root.Content, e.key, e.value)
	}
	return d, inFile(name, err)
}

func empty(name string) *Document {
	root := &yaml.Node{Kind: yaml.MappingNode, Line: 1}
	return &Document{name: name, whole: &yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{root}}, root: root}
}

// withoutAliases is a copy that has no aliases, so that any part of it can stand alone.
func withoutAliases(node *yaml.Node, comments bool) *yaml.Node {
	plain := *resolve(node)
	plain.Anchor, plain.Content = "", nil
	if !comments || node.Kind == yaml.AliasNode {
		plain.HeadComment, plain.LineComment, plain.FootComment, comments = "", "", "", false
	}
	if isNull(&plain) {
		plain.Value = "null" // between braces, the encoder would make '' of nothing
	}
	for _, inner := range resolve(node).Content {
		plain.Content = append(plain.Content, withoutAliases(inner, comments))
	}
	return &plain
}

// Only refuses any other key.
func (d *Document) Only(known ...string) error {
	for pair := range slices.Chunk(d.root.Content, 2) {
		if !slices.Contains(known, foldKey(pair[0].Value)) {
			return inFile(d.name, unknownKey(pair[0], known))
		}
	}
	return nil
}

// Has reports whether the file has a key.
func (d *Document) Has(key string) bool {
	_, value := child(d.root, key)
	return value != nil
}

// Pick returns those of the keys that the file has, without comments.
func (d *Document) Pick(keys ...string) *Document {
	picked := empty(d.name)
	for _, key := range keys {
		if label, value := child(d.root, key); value != nil {
			picked.root.Content = append(picked.root.Content, withoutAliases(label, false), withoutAliases(value, false))
		}
	}
	return picked
}

// Section returns the keys under one of the file's, with their lines. It is empty if the file lacks that key.
func (d *Document) Section(key string) (*Document, error) {
	section := empty(d.name)
	label, value := child(d.root, key)
	if value == nil || isNull(value) {
		return section, nil
	}
	if value.Kind != yaml.MappingNode {
		return nil, inFile(d.name, errorAt(label.Line, "%s takes keys and values", key))
	}
	all, err := entries(value, foldKey)
	for _, e := range all {
		section.root.Content = append(section.root.Content, e.key, e.value)
	}
	section.root.Line = label.Line
	return section, inFile(d.name, err)
}

// Take copies the given keys from another file. A key which that file lacks is removed.
func (d *Document) Take(from *Document, keys ...string) {
	for _, key := range keys {
		_, value := child(from.root, key)
		label, _ := child(d.root, key)
		switch at := slices.Index(d.root.Content, label); {
		case label != nil && value != nil:
			// The encoder writes broken YAML for a comment between a key and a mapping that is empty.
			label.LineComment, d.root.Content[at+1] = "", value
		case label != nil:
			d.root.Content = slices.Delete(d.root.Content, at, at+2)
		case value != nil:
			d.root.Content = append(d.root.Content, word(key), value)
		}
	}
}

// Rewrite changes the text at section.NAME.field, for each NAME that has one.
func (d *Document) Rewrite(section, field string, change func(string) (string, error)) error {
	_, mapping := child(d.root, section)
	if mapping == nil || mapping.Kind != yaml.MappingNode {
		return nil
	}
	items, err := entries(mapping, func(key string) string { return key })
	for _, item := range items {
		if item.value.Kind != yaml.MappingNode {
			continue
		}
		fields, _ := entries(item.value, foldKey) // decoding reports what is wrong with them
		for _, f := range fields {
			if foldKey(f.key.Value) != foldKey(field) || f.value.Kind != yaml.ScalarNode || isNull(f.value) || f.value.Value == "" {
				continue
			}
			changed, err := change(f.value.Value)
			if err != nil {
				return inFile(d.name, errorAt(f.key.Line, "%s of %s: %w", field, text.Line(clip(item.key.Value)), err))
			}
			f.value.Value, f.value.Tag, f.value.Style = changed, "!!str", 0
		}
	}
	return inFile(d.name, err)
}

// Decode fills a struct from the document, as the package's Decode does from bytes.
func (d *Document) Decode(into any) error {
	return inFile(d.name, decode(d.root, reflect.ValueOf(into).Elem(), "the file"))
}

// Locate adds the document's name and line to an error from At. Nil stays nil.
func (d *Document) Locate(err error) error {
	if err == nil {
		return nil
	}
	return inFile(d.name, locate(d.root, err))
}

// Bytes is the file as YAML.
func (d *Document) Bytes() ([]byte, error) {
	out := bytes.NewBufferString(d.preamble)
	encoder := yaml.NewEncoder(out)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(d.whole), encoder.Close()); err != nil {
		return nil, fmt.Errorf("%s: %w", d.name, err)
	}
	return out.Bytes(), nil
}
