package config

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/internal/yamlfile"
)

// Source is local data that a task can be granted, from exactly one of File, Newest and Command.
type Source struct {
	File    string `json:"file,omitempty"`   // absolute once loaded
	Newest  string `json:"newest,omitempty"` // a pattern, absolute once loaded
	Command string `json:"command,omitempty"`

	Timeout units.Duration  `json:"timeout,omitempty" yamlfile:"nonzero"` // for a command to end, or a file to be whole
	Settle  *units.Duration `json:"settle,omitempty"`                     // how long a file must have stayed as it is; never nil once loaded
	MaxAge  units.Duration  `json:"max_age,omitempty" yamlfile:"nonzero"`
}

var (
	sourceName = regexp.MustCompile(`^[A-Za-z0-9][\w.-]{0,63}$`)
	escapeGlob = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)
)

func checkSourceName(name string) error {
	if !sourceName.MatchString(name) {
		return fmt.Errorf("%q is not a name for a source (use up to 64 letters, digits, dots, dashes and underscores)", clip(name))
	}
	return nil
}

func (s *Source) normalize(_, dir string) error {
	_, badPattern := filepath.Match(s.Newest, "")
	defaultTimeout := 5 * time.Second
	switch first := cmp.Or(s.File, s.Newest, s.Command); {
	case first == "" || first != s.File+s.Newest+s.Command:
		return errors.New("it needs exactly one of file, newest and command")
	case badPattern != nil || strings.Contains(s.Newest, "**"):
		return yamlfile.At(errors.New("newest is not a pattern (use *, ? and [a-z], each within one name, as in /srv/camera/*/*.jpg)"), "newest")
	case s.Command != "" && (s.Settle != nil || s.MaxAge > 0):
		return errors.New("settle and max_age are for files, not for a command")
	case s.File != "":
		s.File = resolve(dir, s.File)
	case s.Newest != "":
		s.Newest = resolve(escapeGlob.Replace(dir), s.Newest)
	default:
		defaultTimeout = 30 * time.Second
	}
	s.Settle = cmp.Or(s.Settle, new(units.Duration(time.Second)))
	if s.Timeout > 0 && s.Command == "" && s.Timeout <= *s.Settle {
		return yamlfile.At(fmt.Errorf("timeout leaves a new file no time to settle (use more than %v, or lower settle)", *s.Settle), "timeout")
	}
	s.Timeout = cmp.Or(s.Timeout, max(units.Duration(defaultTimeout), 2**s.Settle))
	return nil
}
