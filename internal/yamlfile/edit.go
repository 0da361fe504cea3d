package yamlfile

import (
	"encoding/json"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// SetEntry returns the file with key set to value in the top-level mapping called section, or
// removed if value is nil. It replaces the entries whose keys same accepts. Comments are kept.
func SetEntry(name string, data []byte, section, key string, same func(key string) bool, value any) ([]byte, error) {
	document, err := parse(data)
	if err != nil {
		return nil, inFile(name, err)
	}
	edited := &Document{name: name, whole: document}
	if document == nil {
		edited = empty(name)
		edited.preamble = commentsOf(data)
	}
	mapping, err := sectionOf(edited.whole.Content[0], section)
	if err != nil {
		return nil, inFile(name, err)
	}
	at := 0
	for at < len(mapping.Content) && !same(mapping.Content[at].Value) {
		at += 2
	}
	if at == len(mapping.Content) {
		mapping.Content = append(mapping.Content, word(key), word(""))
	}
	if value == nil {
		mapping.Content = slices.Delete(mapping.Content, at, at+2)
	} else if err := replace(mapping.Content[at+1], value); err != nil {
		return nil, err
	}
	spellNulls(edited.whole, false)
	return edited.Bytes()
}

// spellNulls writes "null" for an omitted key, or an omitted value inside braces. The encoder would make an empty string of it.
func spellNulls(node *yaml.Node, needed bool) {
	if needed && isNull(node) && node.Value == "" {
		node.Value = "null"
	}
	for i, inner := range node.Content {
		spellNulls(inner, needed || node.Style&yaml.FlowStyle != 0 || node.Kind == yaml.MappingNode && i%2 == 0)
	}
}

// commentsOf returns the comments of a file that holds nothing else: the parser drops those.
func commentsOf(data []byte) string {
	source, _ := toText(data)
	var kept strings.Builder
	for line := range strings.Lines(source) {
		if strings.HasPrefix(strings.TrimSpace(line), "#") {
			kept.WriteString(strings.TrimSpace(line) + "\n")
		}
	}
	return kept.String()
}

// sectionOf finds or makes the mapping under a top-level key.
func sectionOf(root *yaml.Node, section string) (*yaml.Node, error) {
	if root.Kind != yaml.MappingNode {
		return nil, errorAt(root.Line, "the file takes keys and values")
	}
	label, mapping := child(root, section)
	if mapping == nil {
		label, mapping = word(section), &yaml.Node{Kind: yaml.MappingNode}
		root.Content = append(root.Content, label, mapping)
	}
	if isNull(mapping) {
		mapping.Kind, mapping.Tag, mapping.Value = yaml.MappingNode, "", ""
	}
	if mapping.Kind != yaml.MappingNode {
		return nil, errorAt(label.Line, "%s is not a plain mapping (edit it by hand)", section)
	}
	if len(mapping.Content) == 0 {
		mapping.Style = 0 // {} grows into lines
		label.LineComment, mapping.LineComment = label.LineComment+mapping.LineComment, ""
	}
	// The encoder writes broken YAML for a comment between a key and a mapping that is empty.
	label.HeadComment = strings.TrimSpace(label.HeadComment + "\n" + label.LineComment)
	label.LineComment = ""
	return mapping, nil
}

// replace turns node into value, by its json tags, on one line.
func replace(node *yaml.Node, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	var document yaml.Node
	if err := yaml.Unmarshal(data, &document); err != nil {
		return err
	}
	fresh := document.Content[0]
	for _, inner := range fresh.Content {
		inner.Style = 0 // quoted only where YAML needs it
	}
	fresh.LineComment, fresh.FootComment = node.LineComment, node.FootComment
	*node = *fresh
	return nil
}

func word(s string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: s} }
