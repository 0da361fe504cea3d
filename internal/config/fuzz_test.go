package config

import (
	"io/fs"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

func FuzzParse(f *testing.F) {
	f.Add([]byte("name: a\nlabels: {a: b}\nhosts:\n  k.lan: {address: '10.0.0.1:1'}\npolicy:\n  - read: https://a.test/**\nlimits: {log: 1MiB}\n" +
		"approvals: {hold: 1s}\npower: {budget: 6W, daily: 1Wh, battery_floor: 20%, max_temp: 75C}\n" +
		"sources: {a: {file: /a}}\nmodels: {a: {file: /a, size: 2x2}}\n"))
	f.Fuzz(func(t *testing.T, file []byte) {
		c, err := parse("hutch.yaml", file, func(string) ([]byte, error) { return nil, fs.ErrNotExist })
		if err != nil {
			if !strings.Contains(err.Error(), "hutch.yaml") {
				t.Fatalf("the error does not name its file: %v", err)
			}
			return
		}
		if err := c.Limits.Validate(); err != nil {
			t.Fatal(err)
		}
		// A policy that is there, however empty, must never be taken for none.
		var keys map[string]any
		if yaml.Unmarshal(file, &keys) == nil && keys["policy"] != nil && c.Ceiling() == nil {
			t.Fatal("the policy is ignored")
		}
	})
}
