// Package cron reads cron times, and says when they come in a time zone.
package cron

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	robfig "github.com/robfig/cron/v3"

	"github.com/hutch/hutch/internal/text"
)

const (
	example   = `write minute, hour, day, month and weekday, as in "0 6 * * *"`
	maxLength = 256
	allHours  = 1<<24 - 1
)

// Times is a cron line in a time zone.
type Times struct {
	fields *robfig.SpecSchedule
	zone   *time.Location
}

// Zone returns the zone of that name, or this machine's for "".
func Zone(name string) (*time.Location, error) {
	if name == "" {
		return time.Local, nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil || name == "Local" {
		return nil, fmt.Errorf("unknown time zone %q (use a name such as Europe/Berlin or UTC; the package tzdata has them)", text.Clip(name, 64))
	}
	return zone, nil
}

// LocalZone names this machine's zone, or failing that abbreviates it.
func LocalZone() string {
	name, set := os.LookupEnv("TZ")
	if !set {
		name, _ = os.Readlink("/etc/localtime")
	}
	if _, inFolder, ok := strings.Cut(name, "zoneinfo/"); ok {
		name = inFolder
	}
	// A running program keeps the zone that it started with, so the name counts only while it fits that.
	const layout = "MST -0700"
	now := time.Now()
	if zone, err := Zone(name); name != "" && err == nil && now.In(zone).Format(layout) == now.Format(layout) {
		return name
	}
	return now.Format("MST")
}

// Parse takes the five fields of a crontab, or a word such as @daily.
func Parse(line string, zone *time.Location) (*Times, error) {
	fields, err := parseFields(line)
	if err != nil {
		return nil, fmt.Errorf("%q is not a cron time: %w", text.Clip(line, 64), err)
	}
	return &Times{fields, zone}, nil
}

func parseFields(line string) (*robfig.SpecSchedule, error) {
	words := strings.Fields(strings.ToLower(line))
	switch {
	case len(line) > maxLength:
		return nil, fmt.Errorf("it is longer than %d bytes (use ranges and steps)", maxLength)
	case strings.Contains(line, "="):
		return nil, errors.New("it takes no variable (give the zone as timezone:)")
	case len(words) > 0 && words[0] == "@every":
		return nil, errors.New("that is an interval (use every:)")
	case len(words) == 1 && strings.HasPrefix(words[0], "@"):
	case len(words) != 5:
		return nil, fmt.Errorf("it needs 5 fields, and has %d (%s)", len(words), example)
	case hasStepOver(words[0], 60), hasStepOver(words[1], 24):
		return nil, errors.New("a step starts again in each hour or day (for a longer interval, use every:)")
	default:
		words[4] = withSundayAsZero(words[4])
	}
	parsed, err := robfig.ParseStandard(strings.Join(words, " "))
	if err != nil {
		cause, _, _ := strings.Cut(err.Error(), ": strconv.")
		return nil, fmt.Errorf("%s (%s)", text.Line(cause), example)
	}
	fields := parsed.(*robfig.SpecSchedule)
	if leapYear := time.Date(2028, 1, 1, 0, 0, 0, 0, time.UTC); fields.Next(leapYear).IsZero() {
		return nil, errors.New("it never comes (check the day and the month)")
	}
	return fields, nil
}

func hasStepOver(field string, most int) bool {
	_, step, _ := strings.Cut(field, "/")
	n, _ := strconv.Atoi(step)
	return n > most
}

var upToSunday = regexp.MustCompile(`^([0-6]|mon|tue|wed|thu|fri|sat)-(7|sun)$`)

// withSundayAsZero rewrites the weekday 7, which a crontab may have and the library refuses.
func withSundayAsZero(field string) string {
	items := strings.Split(field, ",")
	for i, item := range items {
		items[i] = upToSunday.ReplaceAllString(item, "${1}-6,0")
		if item == "7" {
			items[i] = "0"
		}
	}
	return strings.Join(items, ",")
}

// Next returns the first time after a given one, or zero if none comes within five years.
//
// A time that daylight saving skips comes when the gap ends, and one that it repeats comes only the first time.
// A line for all hours goes on through both, since it means an interval.
func (t *Times) Next(after time.Time) time.Time {
	after = after.In(t.zone)
	if t.fields.Hour&allHours == allHours {
		return t.fields.Next(after)
	}
	for face := clockFace(after); ; {
		face = t.fields.Next(face)
		if face.IsZero() {
			return face
		}
		if next := t.firstShowing(face); next.After(after) {
			return next
		}
	}
}

// clockFace is what a clock in t's zone shows, as a time in UTC, where no hour is skipped or repeated.
func clockFace(t time.Time) time.Time { return t.UTC().Add(offset(t)) }

func offset(t time.Time) time.Duration {
	_, seconds := t.Zone()
	return time.Duration(seconds) * time.Second
}

// firstShowing returns the first moment at which the zone's clocks show face, or jump over it.
func (t *Times) firstShowing(face time.Time) (moment time.Time) {
	const day = 24 * time.Hour
	for _, side := range []time.Duration{-day, day} {
		moment = face.Add(-offset(face.Add(side).In(t.zone))).In(t.zone)
		if clockFace(moment).Equal(face) {
			return moment
		}
	}
	_, change := moment.ZoneBounds()
	return change
}
