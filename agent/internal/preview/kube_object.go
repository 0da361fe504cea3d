package preview

import (
	"bytes"
	"encoding/json"
	"strings"

	"go.yaml.in/yaml/v3"
)

// object is a Kubernetes object, decoded from JSON with json.Number for numbers.
type object = map[string]any

// at returns what lies under the keys, or nil.
func at(value any, keys ...string) any {
	for _, key := range keys {
		parent, _ := value.(object)
		value = parent[key]
	}
	return value
}

func objectAt(value any, keys ...string) object {
	found, _ := at(value, keys...).(object)
	return found
}

func listAt(value any, keys ...string) []any {
	found, _ := at(value, keys...).([]any)
	return found
}

func textAt(value any, keys ...string) string {
	found, _ := at(value, keys...).(string)
	return found
}

// mapLeaves returns a copy of value in which f has replaced every scalar.
func mapLeaves(value any, f func(any) any) any {
	switch value := value.(type) {
	case object:
		mapped := make(object, len(value))
		for key, child := range value {
			mapped[key] = mapLeaves(child, f)
		}
		return mapped
	case []any:
		mapped := make([]any, len(value))
		for i, child := range value {
			mapped[i] = mapLeaves(child, f)
		}
		return mapped
	}
	return f(value)
}

// maxYAML stops deep nesting, whose indentation grows with the square of its size.
const maxYAML = 2 * maxKubeReply

// yamlSize estimates the bytes that laying value out takes, given those that precede each line.
func yamlSize(value any, margin int) int {
	size := margin + 64
	switch value := value.(type) {
	case object:
		for key, child := range value {
			size += yamlSize(child, margin+len(key)+2)
		}
	case []any:
		for _, child := range value {
			size += yamlSize(child, margin+2+len(textAt(child, "name")))
		}
	case string:
		size += len(value) + strings.Count(value, "\n")*margin
	}
	return size
}

func toYAML(o object) (string, error) {
	if o == nil {
		return "", nil
	}
	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent() // as kubectl does
	err := encoder.Encode(mapLeaves(o, func(leaf any) any {
		if number, ok := leaf.(json.Number); ok {
			return &yaml.Node{Kind: yaml.ScalarNode, Value: number.String()}
		}
		return leaf
	}))
	if err == nil {
		err = encoder.Close()
	}
	return out.String(), err
}

func clone(o object) object {
	if o == nil {
		return nil
	}
	return objectAt(mapLeaves(o, func(leaf any) any { return leaf }))
}

// decode returns nil for anything but a JSON object.
func decode(encoded []byte) (o object) {
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber()
	if decoder.Decode(&o) != nil {
		return nil
	}
	return o
}

func encode(o object) []byte {
	encoded, _ := json.Marshal(o) // it is plain data
	return encoded
}
