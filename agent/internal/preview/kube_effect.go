package preview

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"strconv"
	"strings"
)

// effect hashes the fields that differ, with their old and new values. What
// others do to the rest of the object therefore leaves it alone. Values that the
// server makes up can be left out because the request itself never changes.
func (c change) effect() string {
	if c.isTooLarge() {
		return hashOf(c.before, c.after, c.secretVersion)
	}
	before, after := fields{}, fields{}
	if c.before != nil {
		before.add("", c.before)
	}
	if c.after != nil {
		after.add("", c.withoutGeneratedNames())
	}
	all := maps.Clone(before)
	maps.Copy(all, after)
	changed := map[string][2]string{}
	for path := range all {
		switch {
		case before[path] == after[path], bookkeeping.MatchString(path):
		case c.ignoresStatus && strings.HasPrefix(path+"/", "/status/"):
		case before[path] == "" && textAt(c.after, "kind") == "Service" && allocated.MatchString(path):
		default:
			changed[path] = [2]string{before[path], after[path]}
		}
	}
	return hashOf(changed, c.secretVersion)
}

// withoutGeneratedNames is the result without the names that a new object gets at random.
// A Job repeats its uid and name in labels and selectors.
func (c change) withoutGeneratedNames() any {
	if c.before != nil {
		return c.after
	}
	generated := ""
	if textAt(c.after, "metadata", "generateName") != "" {
		generated = textAt(c.after, "metadata", "name")
	}
	return mapLeaves(c.after, func(leaf any) any {
		if s, _ := leaf.(string); s != "" && (s == c.uid || s == generated || tokenVolume.MatchString(s)) {
			return "(generated)"
		}
		return leaf
	})
}

// fields maps the path of each leaf of an object to its value.
type fields map[string]string

func (f fields) add(path string, value any) {
	switch value := value.(type) {
	case object:
		f[path] = "{}"
		for key, child := range value {
			f.add(path+"/"+key, child)
		}
		// Whether these exist depends on what others keep in them.
		delete(f, "/metadata/annotations")
		delete(f, "/metadata/labels")
	case []any:
		keys := listKeys(value)
		f[path] = fmt.Sprintf("%q", keys) // order can matter
		for i, child := range value {
			f.add(path+"/"+keys[i], child)
		}
	default:
		f[path] = fmt.Sprintf("%#v %[1]T", value)
	}
}

// listKeys names the items of a list: by their names if those are unique, or else by position.
func listKeys(list []any) []string {
	names, positions := make([]string, len(list)), make([]string, len(list))
	distinct := map[string]bool{}
	for i, item := range list {
		names[i], positions[i] = textAt(item, "name"), strconv.Itoa(i)
		distinct[names[i]] = true
	}
	if len(distinct) < len(list) || distinct[""] {
		return positions
	}
	return names
}

func hashOf(values ...any) string {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(values) // all of them are plain data; it sorts the keys of maps
	return hex.EncodeToString(hash.Sum(nil))
}
