package yamlfile

import (
	"encoding/json"
	"strings"

	"go.yaml.in/yaml/v3"
)

// fillJSON stores a value of any shape as JSON, with its keys in order.
func fillJSON(node *yaml.Node, into *json.RawMessage) error {
	value, err := jsonValue(node)
	if err == nil {
		*into, err = json.Marshal(value)
	}
	return err
}

// jsonValue takes only true, false, null and JSON's numbers for what they are. ON, no and dates stay text.
func jsonValue(node *yaml.Node) (any, error) {
	switch node = resolve(node); {
	case node.Kind == yaml.MappingNode:
		return jsonObject(node)
	case node.Kind == yaml.SequenceNode:
		items := make([]any, len(node.Content))
		for i, item := range node.Content {
			var err error
			if items[i], err = jsonValue(item); err != nil {
				return nil, err
			}
		}
		return items, nil
	case isNull(node):
		return json.RawMessage("null"), nil
	case node.Tag == "!!bool":
		return booleans[strings.ToLower(node.Value)], nil
	case node.Tag != "!!int" && node.Tag != "!!float":
		return node.Value, nil
	case !json.Valid([]byte(node.Value)):
		return nil, errorAt(node.Line, "%q is not a plain number (write one such as 10 or 0.5, or put text in quotes)", clip(node.Value))
	}
	return json.Number(node.Value), nil
}

func jsonObject(node *yaml.Node) (map[string]any, error) {
	all, err := entries(node, func(key string) string { return key })
	if err != nil {
		return nil, err
	}
	members := map[string]any{}
	for _, e := range all {
		if node.Style&yaml.FlowStyle != 0 && isNull(e.value) && strings.Contains(e.key.Value, ":") {
			return nil, errorAt(e.key.Line, "%q has no value (put a space after the colon)", clip(e.key.Value))
		}
		if members[e.key.Value], err = jsonValue(e.value); err != nil {
			return nil, err
		}
	}
	return members, nil
}
