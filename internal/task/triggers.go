package task

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hutch/hutch/internal/cron"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/yamlfile"
)

// maxOn keeps a schedule's row small, since that goes to the hub with each run.
const maxOn = 16

func (s *Spec) checkAt() error {
	if s.At == "" {
		return require(s.Timezone == "", "timezone", "timezone is for the times of at (add at:, or remove it)")
	}
	_, badTime := cron.Parse(s.At, time.UTC)
	_, badZone := cron.Zone(s.Timezone)
	return cmp.Or(
		require(s.Every == 0, "at", "at and every both say when it runs (keep one)"),
		yamlfile.At(badTime, "at"),
		yamlfile.At(badZone, "timezone"),
	)
}

func (s *Spec) checkOn() error {
	for i, name := range s.On {
		switch err := grant.CheckSourceName(name); {
		case strings.Contains(name, "/"):
			return yamlfile.At(fmt.Errorf("on takes the names of sources, not %q (give that a name under sources in hutch.yaml)", clip(name)), "on", i)
		case strings.ContainsAny(name, ", *"):
			return yamlfile.At(fmt.Errorf("on: %q is not one source (name each, as in [door, camera])", clip(name)), "on", i)
		case err != nil:
			return yamlfile.At(fmt.Errorf("on: %w", err), "on", i)
		case slices.Index(s.On, name) < i:
			return yamlfile.At(fmt.Errorf("on names %s twice (remove one)", name), "on", i)
		}
	}
	return cmp.Or(
		require(s.On == nil || len(s.On) > 0, "on", "on names no source (name one, or remove the key)"),
		require(len(s.On) <= maxOn, "on", "on names %d sources (use at most %d; one source can match many topics or files)", len(s.On), maxOn),
		require(s.Cooldown == 0 || len(s.On) > 0, "cooldown", "cooldown is for the runs that a source starts (add on:, or remove it)"),
		require(s.Cooldown == 0 || s.Cooldown >= minEvery && s.Cooldown <= maxEvery, "cooldown", "cooldown is %s (use from 1s to 366d)", s.Cooldown),
	)
}
