package plan

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// selector is a Kubernetes label or field selector. Kubernetes' own parser would add megabytes to the node.
type selector []requirement

// requirement asks that a key has one of the values or, without any, that it exists. negated turns that around.
type requirement struct {
	key     string
	values  []string
	negated bool
}

// lookup finds the value of a label or a field.
type lookup func(key string) (value string, exists bool)

var nextRequirement = regexp.MustCompile(`^\s*(!?)\s*([\w./-]+)\s*(?:(==|=|!=)\s*([^\s,()\\=]*)|\b(in|notin)\s*\(([^()]*)\))?\s*(?:,|$)`)

func parseSelector(text string) (s selector, _ error) {
	for text != "" {
		found := nextRequirement.FindStringSubmatch(text)
		if found == nil {
			return nil, ErrCannotShow
		}
		not, key, operator, value, setOperator, set := found[1], found[2], found[3], found[4], found[5], found[6]
		r := requirement{key: key, negated: not != "" || operator == "!=" || setOperator == "notin"}
		if operator != "" {
			r.values = []string{value}
		} else if setOperator != "" {
			r.values = strings.Split(strings.ReplaceAll(set, " ", ""), ",")
		}
		s, text = append(s, r), text[len(found[0]):]
	}
	return s, nil
}

func (s selector) matches(find lookup) bool {
	for _, r := range s {
		value, exists := find(r.key)
		if holds := exists && (r.values == nil || slices.Contains(r.values, value)); holds == r.negated {
			return false
		}
	}
	return true
}

func labelsOf(item []byte) lookup {
	return func(key string) (string, bool) {
		value, exists := metadataOf(item).Labels[key]
		return value, exists
	}
}

// fieldsOf finds a missing field as empty, as the server does.
func fieldsOf(item []byte) lookup {
	return func(path string) (string, bool) {
		var value any
		_ = json.Unmarshal(item, &value)
		for key := range strings.SplitSeq(path, ".") {
			parent, _ := value.(map[string]any)
			value = parent[key]
		}
		if value == nil {
			return "", true
		}
		return fmt.Sprint(value), true
	}
}
