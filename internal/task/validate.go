package task

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/internal/yamlfile"
)

const (
	minMemory = 128 * units.MiB
	minDisk   = 16 * units.MiB
	minEvery  = units.Duration(time.Second)
	maxEvery  = units.Duration(366 * 24 * time.Hour)
	maxName   = 128
	maxImage  = 512
)

var (
	priorities = []string{"low", "normal", "high"}
	imageName  = regexp.MustCompile(`^[!-~]*$`)
	userName   = regexp.MustCompile(`^([\w.-]+(:[\w.-]+)?)?$`)
	envName    = regexp.MustCompile(`^[^=\s\pC]+$`)
)

// Validate returns the first fault, before or after SetDefaults. config.Limits checks a node's own limits.
func (s *Spec) Validate() error {
	return cmp.Or(
		yamlfile.At(checkName(s.Name), "name"),
		require(len(s.Image) <= maxImage && imageName.MatchString(s.Image), "image",
			"%q is not an image (use base, python, an imported name or an OCI reference)", clip(s.Image)),
		require(s.CPUs >= 0, "cpus", "cpus is %d (use 1 or more)", s.CPUs),
		require(s.Memory == 0 || s.Memory >= minMemory, "memory", "memory is %s, too little to boot (use at least %s)", s.Memory, minMemory),
		require(s.Disk == 0 || s.Disk >= minDisk, "disk", "disk is %s (use at least %s, or leave it out)", s.Disk, minDisk),
		require(s.Timeout >= 0, "timeout", "timeout is negative (use a duration such as 10m)"),
		require(s.Energy >= 0, "energy", "energy is negative (use an amount such as 2Wh)"),
		require(s.Every == 0 || s.Every >= minEvery && s.Every <= maxEvery, "every", "every is %s (use from 1s to 366d)", s.Every),
		require(s.State >= 0, "state", "state is negative (use a size such as 16MiB)"),
		require(s.Priority == "" || slices.Contains(priorities, strings.ToLower(s.Priority)), "priority",
			"unknown priority %q (%s)", clip(s.Priority), text.Hint(s.Priority, priorities)),
		require(len(s.User) <= maxName && userName.MatchString(s.User), "user",
			"%q is not a user (write a name or number, and optionally :group)", clip(s.User)),
		s.checkAt(),
		s.checkOn(),
		require(!s.Sandbox || !s.Scheduled() && s.State == 0, "sandbox", "a sandbox takes none of every, at, on and state (remove them)"),
		CheckEnv(s.Env),
		s.checkInputs(),
		s.checkEntrypoint(),
		s.checkGrants(),
		s.checkSteps(),
	)
}

// CheckNamed refuses a task that lacks a name and needs one. Validate does not, since a flag can name a file's task.
func (s *Spec) CheckNamed() error {
	switch unnamed := strings.Trim(s.Name, ". ") == ""; {
	case unnamed && s.Scheduled():
		return errors.New("a schedule is kept and replaced by its name (add name: or --name)")
	case unnamed && s.State > 0:
		return errors.New("state: it passes between tasks of one name (add name: or --name)")
	}
	return nil
}

// require returns an error about key unless ok.
func require(ok bool, key, format string, args ...any) error {
	if ok {
		return nil
	}
	return yamlfile.At(fmt.Errorf(format, args...), key)
}

func checkName(name string) error {
	unjoined := strings.ReplaceAll(name, "\u200d", "") // emoji hold joiners
	if len(name) > maxName || text.Line(unjoined) != unjoined {
		return fmt.Errorf("%q is not a name (use one printable line of at most %d bytes)", clip(name), maxName)
	}
	return nil
}

// CheckEnv refuses variables that no program can be started with.
func CheckEnv(env map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if !envName.MatchString(name) {
			return yamlfile.At(fmt.Errorf("%q is not the name of a variable (write NAME: value)", clip(name)), "env", name)
		}
		if err := checkArguments("the variable "+clip(name), name+"="+env[name]); err != nil {
			return yamlfile.At(err, "env", name)
		}
	}
	return nil
}

func (s *Spec) checkInputs() error {
	for i, input := range s.Inputs {
		if input == "" || strings.Contains(input, "\x00") {
			return yamlfile.At(fmt.Errorf("input %q is not a path (name a file or folder)", clip(input)), "inputs", i)
		}
	}
	return nil
}

func (s *Spec) checkEntrypoint() error {
	if s.Entrypoint == nil {
		return nil
	}
	if slices.Index(*s.Entrypoint, "") == 0 {
		return yamlfile.At(errors.New("entrypoint names no program (write [] to remove the image's)"), "entrypoint")
	}
	return yamlfile.At(checkArguments("entrypoint", *s.Entrypoint...), "entrypoint")
}

func (s *Spec) checkGrants() error {
	for i, rule := range s.Grants {
		if err := rule.ValidateForTask(); err != nil {
			return yamlfile.At(fmt.Errorf("grant %d: %w", i+1, err), "grants", i)
		}
	}
	_, err := s.Rules()
	return err
}

func (s *Spec) checkSteps() error {
	if len(s.Steps) == 0 && !s.Sandbox {
		return yamlfile.At(errors.New(`the task has no steps (add "steps:" with an item such as "- run: echo hello")`), "steps")
	}
	first := map[string]int{}
	for i, step := range s.Steps {
		name := s.stepName(i)
		_, notNumber := strconv.Atoi(name)
		err := cmp.Or(
			yamlfile.At(checkName(name), "name"),
			require(notNumber != nil, "name", "the name %s would be taken for a step's number (did you mean step-%[1]s?)", name),
			require(first[name] == 0, "name", "step %d is also called %q (rename one)", first[name], name),
			yamlfile.At(step.Run.check(), "run"),
		)
		if err != nil {
			return yamlfile.At(fmt.Errorf("step %d: %w", i+1, err), "steps", i)
		}
		first[name] = i + 1
	}
	return nil
}

func clip(s string) string { return text.Clip(s, 64) }
