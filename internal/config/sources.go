package config

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/internal/yamlfile"
)

// Source is local data that a task can be granted, from exactly one of File, Newest, Command and MQTT.
type Source struct {
	File    string `json:"file,omitempty"`   // absolute once loaded
	Newest  string `json:"newest,omitempty"` // a pattern, absolute once loaded
	Command string `json:"command,omitempty"`
	MQTT    string `json:"mqtt,omitempty"` // mqtt://BROKER/TOPIC

	Timeout units.Duration  `json:"timeout,omitempty" yamlfile:"nonzero"` // for a command to end, a file to be whole, or a first message
	Settle  *units.Duration `json:"settle,omitempty"`                     // how long a file must have stayed as it is; never nil once loaded
	MaxAge  units.Duration  `json:"max_age,omitempty" yamlfile:"nonzero"`

	// Set from MQTT when loaded.
	Broker string `json:"-"`
	Filter string `json:"-"` // as the broker takes it, with + and #
}

var escapeGlob = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)

// checkSourceBrokers is apart from normalize, since a file for a fleet may name a broker that only the node has.
func (c *Config) checkSourceBrokers() error {
	for _, name := range sortedKeys(c.Sources) {
		if s := c.Sources[name]; s.MQTT != "" {
			if _, err := c.Broker(s.Broker); err != nil {
				return yamlfile.At(fmt.Errorf("source %s: %w", name, err), "sources", name, "mqtt")
			}
		}
	}
	return nil
}

func (s *Source) normalize(_, dir string) error {
	_, badPattern := filepath.Match(s.Newest, "")
	defaultTimeout := 5 * time.Second
	switch first := cmp.Or(s.File, s.Newest, s.Command, s.MQTT); {
	case first == "" || first != s.File+s.Newest+s.Command+s.MQTT:
		return errors.New("it needs exactly one of file, newest, command and mqtt")
	case badPattern != nil || strings.Contains(s.Newest, "**"):
		return yamlfile.At(errors.New("newest is not a pattern (use *, ? and [a-z], each within one name, as in /srv/camera/*/*.jpg)"), "newest")
	case s.Command != "" && (s.Settle != nil || s.MaxAge > 0):
		return errors.New("settle and max_age are for files, not for a command")
	case s.MQTT != "" && s.Settle != nil:
		return yamlfile.At(errors.New("settle is for files, not for a topic (to space out runs, give the task a cooldown)"), "settle")
	case s.MQTT != "":
		var err error
		s.Broker, s.Filter, err = grant.ParseSubscription(s.MQTT)
		if err != nil {
			return yamlfile.At(err, "mqtt")
		}
		s.Settle = new(units.Duration)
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
