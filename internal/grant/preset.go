package grant

import (
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/internal/yamlfile"
)

//go:embed presets.yaml
var presetData []byte

type presetFile struct {
	Presets map[string][]Rule `json:"presets"`
	Forms   map[string]struct {
		Header string `json:"header"`
		Basic  string `json:"basic"`
	} `json:"forms"`
}

var builtIn = sync.OnceValue(func() (file presetFile) {
	if err := yamlfile.Decode("presets.yaml", presetData, &file); err != nil {
		panic(err) // the file is part of the program
	}
	return file
})

// PresetNames lists the presets in order.
func PresetNames() []string { return slices.Sorted(maps.Keys(builtIn().Presets)) }

// Preset returns the rules that a name under "use" stands for.
func Preset(name string) ([]Rule, error) {
	rules, ok := builtIn().Presets[strings.ToLower(name)]
	if !ok && strings.ContainsAny(name, ", ") {
		return nil, fmt.Errorf("unknown preset %q (write several in brackets, as in [pypi, npm])", clip(name))
	}
	if !ok {
		return nil, fmt.Errorf("unknown preset %q (%s)", clip(name), text.Hint(name, PresetNames()))
	}
	return slices.Clone(rules), nil
}

// WithPresets returns rules followed by those of the named presets, each taken once.
func WithPresets(rules []Rule, use []string) ([]Rule, error) {
	rules = slices.Clone(rules)
	taken := map[string]bool{}
	for i, name := range use {
		if taken[strings.ToLower(name)] {
			continue
		}
		preset, err := Preset(name)
		if err != nil {
			return nil, yamlfile.At(err, "use", i)
		}
		rules, taken[strings.ToLower(name)] = append(rules, preset...), true
	}
	return rules, nil
}

// addAPIToStoredPresets gives api to the lines of a provider's preset that were written out without it.
// A child task is stored with its ancestors' presets written out, and may date from when they had no api.
func addAPIToStoredPresets(rules []Rule) {
	for _, name := range []string{"anthropic", "openai"} {
		preset := slices.DeleteFunc(slices.Clone(builtIn().Presets[name]), func(r Rule) bool {
			return strings.HasSuffix(r.Read, "/responses/compact") // never stored without api
		})
		for start := 0; start+len(preset) <= len(rules); start++ {
			run := rules[start : start+len(preset)]
			if !slices.EqualFunc(run, preset, func(a, b Rule) bool { return a.Read == b.Read && a.Secret == b.Secret && a.API == "" }) {
				continue
			}
			for i := range run {
				run[i].API = preset[i].API
			}
		}
	}
}

// secretHosts maps the presets' secrets to the hosts that they go to.
var secretHosts = sync.OnceValue(func() map[string][]string {
	hosts := map[string][]string{}
	for _, name := range PresetNames() {
		for _, rule := range builtIn().Presets[name] {
			if rule.Secret != "" && !slices.Contains(hosts[rule.Secret], rule.Host()) {
				hosts[rule.Secret] = append(hosts[rule.Secret], rule.Host())
			}
		}
	}
	return hosts
})

// SecretHosts lists the hosts of a conventional name such as GITHUB_TOKEN, and nil for any other.
func SecretHosts(name string) []string { return slices.Clone(secretHosts()[name]) }

// SecretForm says how a well-known host takes its secret: in a header of its own, as the password
// of basicUser, or, where both are empty, as a bearer token.
func SecretForm(host string) (header, basicUser string, known bool) {
	host = strings.ToLower(host)
	for _, hosts := range secretHosts() {
		known = known || slices.Contains(hosts, host)
	}
	form := builtIn().Forms[host]
	return form.Header, form.Basic, known
}
