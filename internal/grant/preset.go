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
	// OwnServers have https://SERVER in the place of a server's address.
	OwnServers map[string][]Rule `json:"own_servers"`
	Forms      map[string]struct {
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
func PresetNames() []string {
	return slices.Concat(slices.Sorted(maps.Keys(builtIn().Presets)), slices.Sorted(maps.Keys(builtIn().OwnServers)))
}

// Preset returns the rules that an entry under "use" stands for: a name, and for a server of one's own, its URL and any secret.
func Preset(entry string) ([]Rule, error) {
	name, rest, _ := strings.Cut(strings.TrimSpace(entry), " ")
	if lines, ok := builtIn().OwnServers[strings.ToLower(name)]; ok {
		return forServer(name, lines, strings.Fields(rest))
	}
	rules, ok := builtIn().Presets[strings.ToLower(entry)]
	if !ok && strings.ContainsAny(entry, ", ") {
		return nil, fmt.Errorf("unknown preset %q (write several in brackets, as in [pypi, npm])", clip(entry))
	}
	if !ok {
		return nil, fmt.Errorf("unknown preset %q (%s)", clip(entry), text.Hint(entry, PresetNames()))
	}
	return slices.Clone(rules), nil
}

func forServer(name string, lines []Rule, words []string) (rules []Rule, _ error) {
	if len(words) == 0 || len(words) > 2 || !strings.HasPrefix(strings.ToLower(words[0]), "http") || strings.Contains(words[0], "?") {
		return nil, fmt.Errorf("the preset %s needs your server's URL, and then any secret's name "+
			"(write [%[1]s https://%[1]s.lan], or [%[1]s URL SECRET])", name)
	}
	for _, rule := range lines {
		rule.Read, rule.Secret = strings.Replace(rule.Read, "https://SERVER", strings.TrimRight(words[0], "/"), 1), strings.Join(words[1:], "")
		if err := rule.Validate(); err != nil {
			return nil, fmt.Errorf("the preset %s: %s", name, err.Error()) // not wrapped, since its place is in no file of the user's
		}
		rules = append(rules, rule)
	}
	return rules, nil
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

// providerPresets holds the lines of the presets for models' providers.
var providerPresets = sync.OnceValue(func() *Set {
	set, err := Compile(slices.Concat(builtIn().Presets["anthropic"], builtIn().Presets["openai"]))
	if err != nil {
		panic(err) // the lines are part of the program
	}
	return set
})

// secretHosts maps the presets' secrets to the hosts that they go to.
var secretHosts = sync.OnceValue(func() map[string][]string {
	hosts := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(builtIn().Presets)) {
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
