package units

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/hutch/hutch/internal/text"
)

// Duration is a length of time that is never negative when parsed.
type Duration time.Duration

var durationUnits = []struct {
	length    time.Duration
	spellings string // the usual one first
}{
	{time.Second, "s sec secs second seconds"},
	{time.Minute, "m min mins minute minutes"},
	{time.Hour, "h hr hrs hour hours"},
	{24 * time.Hour, "d day days"},
	{7 * 24 * time.Hour, "w week weeks"},
	{time.Millisecond, "ms msec millisecond milliseconds"},
	{time.Microsecond, "us µs"},
	{time.Nanosecond, "ns"},
}

// ParseDuration reads a duration such as 10m, "10 min", 1h30m or 2d. Only 0 needs no unit.
func ParseDuration(s string) (Duration, error) {
	s = strings.TrimSpace(s)
	if s == "0" {
		return 0, nil
	}
	var total int64
	for rest := s; ; {
		match := quantity.FindStringSubmatch(rest)
		if len(s) > maxSpelling || match == nil || match[2] == "" && match[0] != rest {
			return 0, fmt.Errorf("%q is not a duration (write a number and a unit, such as 90s, 10m or 1h30m)", text.Clip(s, maxSpelling))
		}
		number, word := match[1], match[2]
		before, after := s[:len(s)-len(rest)], rest[len(match[0]):]
		if word == "" {
			return 0, fmt.Errorf("duration %s has no unit (did you mean %[1]ss or %[1]sm?)", s)
		}
		length, nearest := durationUnit(word)
		if length == 0 && nearest == "" {
			return 0, fmt.Errorf("duration %s has an unknown unit (use s, m, h or d)", s)
		}
		if length == 0 {
			return 0, fmt.Errorf("duration %s has an unknown unit (did you mean %s?)", s, before+number+nearest+after)
		}
		part, ok := scale(number, int64(length))
		if !ok || part > math.MaxInt64-total {
			return 0, fmt.Errorf("duration %s is too long", s)
		}
		total += part
		if after == "" {
			return Duration(total), nil
		}
		rest = after
	}
}

// durationUnit returns the length of the unit called word, or else the likeliest unit's name.
func durationUnit(word string) (length time.Duration, nearest string) {
	for _, unit := range durationUnits {
		if spelled(word, unit.spellings) {
			return unit.length, ""
		}
		if names := strings.Fields(unit.spellings); nearest == "" && len(word) > 1 && text.Nearest(word, names) != "" {
			nearest = names[0]
		}
	}
	return 0, nearest
}

// String leaves out trailing zero parts: 1h, not 1h0m0s.
func (d Duration) String() string {
	if d == 0 {
		return "0"
	}
	s := time.Duration(d).String()
	if strings.HasSuffix(s, "m0s") {
		s = strings.TrimSuffix(s, "0s")
	}
	if strings.HasSuffix(s, "h0m") {
		s = strings.TrimSuffix(s, "0m")
	}
	return s
}

func (d Duration) MarshalText() ([]byte, error)     { return []byte(d.String()), nil }
func (d *Duration) UnmarshalText(data []byte) error { return d.Set(string(data)) }

// Type names the value in a flag's help.
func (*Duration) Type() string { return "duration" }

// Set parses a flag.
func (d *Duration) Set(value string) error {
	duration, err := ParseDuration(value)
	if err == nil {
		*d = duration
	}
	return err
}
