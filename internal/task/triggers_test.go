package task

import (
	"fmt"
	"strings"
	"testing"
)

const withoutTrigger = "name: watch\nsteps: [run: date]\n"

func TestOnIsAKeyAndGrantsItsSources(t *testing.T) {
	for keys, want := range map[string]string{
		"on: door": "[source: door]", "ON: [on, off]": "[source: on source: off]", "\"on\":\n  - door\ngrants: [source: door]": "[source: door]",
	} {
		spec, err := Parse("task.yaml", []byte(withoutTrigger+keys))
		if err != nil {
			t.Fatal(err)
		}
		if rules, _ := spec.Rules(); fmt.Sprint(rules) != want || !spec.Scheduled() || spec.StartsAtOnce() {
			t.Errorf("%s: %+v has the rules %v, want %s", keys, spec, rules, want)
		}
	}
}

func TestFaultyTriggersGetALineAndARemedy(t *testing.T) {
	for keys, want := range map[string]string{
		"on:":                            ":3: on names no source",
		"on: mqtt://home/door":           ":3: on takes the names of sources",
		"true: [door]":                   `write "on" in quotes`,
		"on: door, bell":                 "as in [door, camera]",
		"on:\n- door\n- door":            ":5: on names door twice",
		"cooldown: 5s":                   ":3: cooldown is for the runs that a source starts",
		"on: door\ncooldown: 1ms":        ":4: cooldown is 1ms",
		"at: 06:00":                      `:3: "06:00" is not a cron time`,
		"at: * * * * *":                  "in quotes",
		"at:":                            ":3: at cannot be empty",
		"every: 1h\nat: 0 6 * * *":       ":4: at and every",
		"at: 0 6 * * *\ntimezone: CEST":  `:4: unknown time zone "CEST"`,
		"every: 1h\ntimezone: Etc/GMT+1": ":4: timezone is for the times of at",
	} {
		if _, err := Parse("task.yaml", []byte(withoutTrigger+keys)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", keys, err, want)
		}
	}
}
