package diagnosis

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/hutch/hutch/agent/internal/secret"
	"github.com/hutch/hutch/internal/config"
)

// maxConfig bounds the JSON of a Config's values.
const maxConfig = 256 << 10

// Config is a node's configuration as it is in force.
type Config struct {
	Path    string         `json:"path"`
	Version int64          `json:"version,omitempty"` // of the last config that the fleet has applied
	Values  map[string]any `json:"values"`            // by the keys of hutch.yaml; empty while that is broken
	Problem string         `json:"problem,omitempty"` // why it is broken
	Omitted []string       `json:"omitted,omitempty"` // the keys that were too large to send
}

// ReadConfig shows what the node has made of hutch.yaml, and never the file's text: nobody can tell where a password
// is in a comment, or in a file that does not parse.
func (s Subject) ReadConfig(withDefaults bool) (Config, error) {
	result := Config{Path: s.Home.Config(), Values: map[string]any{}}
	cfg, err := s.Config.Current()
	if err != nil {
		result.Problem = err.Error()
		s.hider()(&result.Problem)
		return result, nil //nolint:nilerr // a broken file is an answer, and no failure to give one
	}
	values, err := valuesOf(cfg)
	defaults, defaultsErr := valuesOf(config.Default())
	if err := cmp.Or(err, defaultsErr); err != nil {
		return result, err
	}
	if !withDefaults {
		delete(defaults, "name")
		dropDefaults(values, defaults)
	}
	blanker, sizes := s.Blanker(), map[string]int{}
	for key, value := range values {
		result.Values[key] = hideIn(value, []string{key}, blanker)
		encoded, _ := json.Marshal(result.Values[key]) // it was JSON before
		sizes[key] = len(encoded)
	}
	room := maxConfig
	for _, key := range slices.SortedFunc(maps.Keys(sizes), func(a, b string) int { return cmp.Or(sizes[a]-sizes[b], strings.Compare(a, b)) }) {
		room -= sizes[key]
		if room < 0 {
			delete(result.Values, key)
			result.Omitted = append(result.Omitted, key)
		}
	}
	return result, nil
}

func valuesOf(cfg *config.Config) (values map[string]any, err error) {
	encoded, err := json.Marshal(cfg)
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber()
	err = decoder.Decode(&values)
	return values, err
}

func dropDefaults(values, defaults map[string]any) {
	for key, usual := range defaults {
		inner, isMap := values[key].(map[string]any)
		if reflect.DeepEqual(values[key], usual) {
			delete(values, key)
		} else if usualInner, _ := usual.(map[string]any); isMap {
			dropDefaults(inner, usualInner)
		}
	}
}

// hideIn returns a value without its credentials. The path has the keys that lead to it.
func hideIn(value any, path []string, b secret.Blanker) any {
	switch value := value.(type) {
	case map[string]any:
		hidden := map[string]any{}
		for key, inner := range value {
			hidden[b.Hide(key)] = hideIn(inner, append(slices.Clip(path), key), b)
		}
		return hidden
	case []any:
		for i := range value {
			value[i] = hideIn(value[i], path, b)
		}
	case string:
		switch key := path[len(path)-1]; {
		case key == "command" && path[0] != "labels":
			value = programOf(value)
		case key == "url" && slices.Contains(path, "webhooks"):
			value = originOf(value)
		}
		return b.Hide(value)
	}
	return value
}

var plainProgram = regexp.MustCompile(`^[\w./-]+$`)

// programOf hides a command's arguments, where a password can take any form.
func programOf(command string) string {
	words := strings.Fields(command)
	switch {
	case len(words) == 0 || !plainProgram.MatchString(words[0]):
		return secret.Hidden
	case len(words) == 1:
		return words[0]
	}
	return words[0] + " " + secret.Hidden
}

// originOf hides all but the host of a webhook's URL, whose path is often its token.
func originOf(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return secret.Hidden
	}
	origin := u.Scheme + "://" + u.Host
	if strings.TrimSuffix(address, "/") == origin {
		return address
	}
	return origin + "/" + secret.Hidden
}
