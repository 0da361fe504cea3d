// Package task reads and checks the description of a task.
package task

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/internal/yamlfile"
)

// MaxFileSize is the default limit on a task file, in bytes. A node can raise it sixteenfold.
const MaxFileSize = 1 << 20

// Spec is a task file. A zero field stands for its default.
type Spec struct {
	Name        string            `json:"name,omitempty"`
	Image       string            `json:"image,omitempty"`
	CPUs        int               `json:"cpus,omitempty" yamlfile:"nonzero"`
	Memory      units.Size        `json:"memory,omitempty" yamlfile:"nonzero"`
	Disk        units.Size        `json:"disk,omitempty"`
	Timeout     units.Duration    `json:"timeout,omitempty" yamlfile:"nonzero"`
	Priority    string            `json:"priority,omitempty"`
	Energy      units.Energy      `json:"energy,omitempty" yamlfile:"nonzero"`
	Every       units.Duration    `json:"every,omitempty" yamlfile:"nonzero"`
	At          string            `json:"at,omitempty" yamlfile:"nonzero"`       // a cron time
	Timezone    string            `json:"timezone,omitempty" yamlfile:"nonzero"` // of At; the node's if empty
	On          []string          `json:"on,omitempty"`                          // sources whose changes start it
	Cooldown    units.Duration    `json:"cooldown,omitempty" yamlfile:"nonzero"` // the least time between two such starts
	State       units.Size        `json:"state,omitempty" yamlfile:"nonzero"`
	Env         map[string]string `json:"env,omitempty"`
	Inputs      []string          `json:"inputs,omitempty"`
	Use         []string          `json:"use,omitempty"`
	Grants      []grant.Rule      `json:"grants,omitempty"`
	Steps       []Step            `json:"steps,omitempty"`
	Sandbox     bool              `json:"sandbox,omitempty"` // it stays for commands after its steps, and needs none
	Checkpoints *bool             `json:"checkpoints,omitempty"`
	User        string            `json:"user,omitempty"`
	Entrypoint  *[]string         `json:"entrypoint,omitempty"` // replaces the image's; empty removes it
}

// Step is one command of a task.
type Step struct {
	Name string  `json:"name,omitempty"`
	Run  Command `json:"run" yamlfile:"required"`
	// Plan has the step rehearsed, and its writes approved together.
	Plan bool `json:"plan,omitempty"`
}

// Parse reads and validates a task file, in YAML or JSON. It sets no defaults.
func Parse(name string, data []byte) (*Spec, error) {
	if largest := units.Size(16 * MaxFileSize); units.Size(len(data)) > largest {
		return nil, fmt.Errorf("%s: a task file cannot be larger than %s (move data into files under inputs)", name, largest)
	}
	spec := new(Spec)
	if err := yamlfile.Decode(name, data, spec); err != nil {
		return nil, err
	}
	return spec, nil
}

// SetDefaults fills in what was left out, and puts keywords in lower case.
func (s *Spec) SetDefaults() {
	if lower := strings.ToLower(s.Image); lower == "" || lower == "base" || lower == "python" {
		s.Image = cmp.Or(lower, "base")
	}
	s.CPUs = cmp.Or(s.CPUs, 1)
	s.Memory = cmp.Or(s.Memory, 256*units.MiB)
	s.Timeout = cmp.Or(s.Timeout, units.Duration(time.Hour))
	s.Priority = cmp.Or(strings.ToLower(s.Priority), "normal")
	if s.Scheduled() && s.Checkpoints == nil {
		s.Checkpoints = new(false) // they would wear out an SD card
	}
	for i := range s.Grants {
		s.Grants[i].API = strings.ToLower(s.Grants[i].API)
	}
	for i := range s.Steps {
		s.Steps[i].Name = s.stepName(i)
	}
}

func (s *Spec) stepName(i int) string { return cmp.Or(s.Steps[i].Name, "step-"+strconv.Itoa(i+1)) }

// Rules returns the task's grants, followed by those of its presets, and by one for each source that starts it.
func (s *Spec) Rules() ([]grant.Rule, error) {
	rules, err := grant.WithPresets(s.Grants, s.Use)
	for _, name := range s.On {
		if !slices.ContainsFunc(rules, func(rule grant.Rule) bool { return rule.Source == name }) {
			rules = append(slices.Clip(rules), grant.Rule{Source: name})
		}
	}
	return rules, err
}

// Models returns the patterns of its infer grants.
func (s *Spec) Models() (patterns []string) {
	rules, _ := s.Rules() // an unknown preset is refused elsewhere
	for _, rule := range rules {
		if rule.Infer != "" {
			patterns = append(patterns, rule.Infer)
		}
	}
	return patterns
}

// Scheduled reports whether a node keeps the task under its name, and runs it again and again.
func (s *Spec) Scheduled() bool { return s.Every != 0 || s.At != "" || len(s.On) > 0 }

// StartsAtOnce is false for a schedule whose first run waits for its time, or for a change.
func (s *Spec) StartsAtOnce() bool { return s.Every != 0 || !s.Scheduled() }
