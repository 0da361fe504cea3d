// Package config reads, checks and edits a node's hutch.yaml.
package config

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/internal/yamlfile"
)

// Config is hutch.yaml with its defaults filled in. Once loaded it is shared, and must not change.
type Config struct {
	Name   string                      `json:"name"`
	Labels map[string]string           `json:"labels,omitempty"`
	VM     VM                          `json:"vm"`
	Hosts  map[string]api.HostSettings `json:"hosts,omitempty"`  // by name or name:port
	Policy *[]grant.Rule               `json:"policy,omitempty"` // nil if the key is absent
	Use    []string                    `json:"use,omitempty"`    // presets added to the policy
	// Preapproved has lines that only approve writes in advance, and make no ceiling.
	Preapproved []grant.Rule `json:"preapproved,omitempty"`
	Approvals   struct {
		Hold   units.Duration `json:"hold"`
		Expire units.Duration `json:"expire" yamlfile:"nonzero"`
	} `json:"approvals"`
	Audit struct {
		Strict bool `json:"strict"`
	} `json:"audit"`
	Users     map[string][]string `json:"users,omitempty"` // roles by user name or uid
	Secrets   map[string]Secret   `json:"secrets,omitempty"`
	Retention Retention           `json:"retention"`
	Limits    Limits              `json:"limits"`

	Models  map[string]Model  `json:"models,omitempty"`
	Infer   Infer             `json:"infer"`
	Sources map[string]Source `json:"sources,omitempty"`
	Brokers map[string]Broker `json:"brokers,omitempty"`
	Power   Power             `json:"power"`
	Console Console           `json:"console"`
	Fleet   Fleet             `json:"fleet"`

	ceiling, preapproved *grant.Set // set when loaded
}

var (
	roles   = []string{"run", "approve", "admin"}
	oneWord = regexp.MustCompile(`^[^\s\pC]+$`)
)

// Default is the configuration of a node without a file.
func Default() *Config {
	c := &Config{VM: defaultVM, Limits: defaultLimits, Retention: defaultRetention, Fleet: defaultFleet}
	hostname, _ := os.Hostname()
	c.Name = cmp.Or(hostname, "hutch")
	c.Approvals.Hold, c.Approvals.Expire = units.Duration(30*time.Second), units.Duration(24*time.Hour)
	return c
}

// Ceiling is the policy with its presets, or nil if the node has neither.
func (c *Config) Ceiling() *grant.Set {
	if c.ceiling != nil {
		return c.ceiling
	}
	set, err := c.compileCeiling() // for a Config made in code
	if err != nil {
		return new(grant.Set)
	}
	return set
}

// PreapprovedLines are those of Preapproved in a Config that was loaded, or nil for none.
func (c *Config) PreapprovedLines() *grant.Set { return c.preapproved }

func (c *Config) compileCeiling() (set *grant.Set, err error) {
	var rules []grant.Rule
	if c.Policy != nil {
		rules = *c.Policy
	} else if c.Use == nil {
		return nil, nil
	}
	if rules, err = grant.WithPresets(rules, c.Use); err != nil {
		return nil, err
	}
	return grant.Compile(rules)
}

// normalize checks a decoded file and brings its values to one spelling. Paths are relative to dir.
func (c *Config) normalize(dir string, readCA func(path string) ([]byte, error)) error {
	var err, preapprovedErr error
	c.ceiling, err = c.compileCeiling()
	c.preapproved, preapprovedErr = grant.CompilePreapproved(c.Preapproved)
	return cmp.Or(
		err,
		yamlfile.At(preapprovedErr, "preapproved"),
		yamlfile.At(checkName(c.Name), "name"),
		yamlfile.At(c.VM.normalize(), "vm"),
		yamlfile.At(c.checkLabels(), "labels"),
		yamlfile.At(c.normalizeHosts(dir, readCA), "hosts"),
		yamlfile.At(c.normalizeUsers(), "users"),
		yamlfile.At(normalizeEach(c.Secrets, "secret", dir, grant.CheckSecretName, (*Secret).normalize), "secrets"),
		c.normalizeInference(dir),
		yamlfile.At(normalizeEach(c.Sources, "source", dir, grant.CheckSourceName, (*Source).normalize), "sources"),
		yamlfile.At(normalizeEach(c.Brokers, "broker", dir, grant.CheckBrokerName, (*Broker).normalize), "brokers"),
		yamlfile.At(c.normalizeMeter(c.Power.Meter), "power", "meter"),
		yamlfile.At(c.normalizeMeter(c.Power.BatteryMeter), "power", "battery_meter"),
		yamlfile.At(c.Console.normalize(dir), "console"),
		yamlfile.At(c.Retention.check(), "retention"),
		yamlfile.At(c.Fleet.check(), "fleet"),
	)
}

// normalizeEach checks and normalizes the entries of a section, in the order of their names.
func normalizeEach[T any](entries map[string]T, noun, dir string, checkKey func(string) error, normalize func(entry *T, name, dir string) error) error {
	for _, name := range sortedKeys(entries) {
		if err := checkKey(name); err != nil {
			return yamlfile.At(err, name)
		}
		entry := entries[name]
		if err := normalize(&entry, name, dir); err != nil {
			return yamlfile.At(fmt.Errorf("%s %s: %w", noun, name, err), name)
		}
		entries[name] = entry
	}
	return nil
}

func checkName(name string) error {
	unjoined := strings.ReplaceAll(name, "\u200d", "") // emoji hold joiners
	if name == "" || len(name) > 253 || text.Line(unjoined) != unjoined {
		return fmt.Errorf("%q is not a name for a node (use one short printable line)", clip(name))
	}
	return nil
}

// checkOneOf puts value in lower case, and refuses it unless it is known.
func checkOneOf(value *string, what string, known []string) error {
	*value = strings.ToLower(*value)
	if !slices.Contains(known, *value) {
		return fmt.Errorf("unknown %s %q (%s)", what, clip(*value), text.Hint(*value, known))
	}
	return nil
}

func (c *Config) checkLabels() error {
	for _, key := range sortedKeys(c.Labels) {
		if !oneWord.MatchString(key) || strings.Contains(key, "=") || text.Line(c.Labels[key]) != c.Labels[key] {
			return yamlfile.At(fmt.Errorf("%q is not a label (write key: value, with one word as the key)", clip(key)), key)
		}
	}
	return nil
}

func (c *Config) normalizeUsers() error {
	for _, user := range sortedKeys(c.Users) {
		if !oneWord.MatchString(user) {
			return yamlfile.At(fmt.Errorf("%q is not a user (give one name or uid)", clip(user)), user)
		}
		for i := range c.Users[user] {
			if err := checkOneOf(&c.Users[user][i], "role", roles); err != nil {
				return yamlfile.At(err, user, i)
			}
		}
	}
	return nil
}

// Roles are those that a local user has. The node's owner, and root, have every role, even under a nil Config.
func (c *Config) Roles(uid uint32, name string) []string {
	switch {
	case uid == 0 || int(uid) == os.Getuid():
		return slices.Clone(roles)
	case c == nil:
		return nil
	}
	return slices.Concat(c.Users[strconv.FormatUint(uint64(uid), 10)], c.Users[name])
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

func clip(s string) string { return text.Clip(s, 64) }
