package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hutch/hutch/internal/yamlfile"
)

// applyTo sends an operator's file to a node that has own as its hutch.yaml.
func applyTo(t *testing.T, own, operators string) (f *File, change Change) {
	t.Helper()
	f = NewFile(filepath.Join(t.TempDir(), "hutch.yaml"))
	file, err := yamlfile.Parse("nodes.yaml", []byte(operators))
	var portable []byte
	if err == nil {
		portable, _, err = Portable(file, t.TempDir())
	}
	if err == nil {
		err = os.WriteFile(f.path, []byte(own), 0o600)
	}
	if err == nil {
		err = f.Apply(portable, func(c Change, _ *Config) error { change = c; return nil })
	}
	if err != nil {
		t.Fatal(err)
	}
	return f, change
}

func TestApplyReplacesKeysHoweverTheFilesAreWritten(t *testing.T) {
	for _, c := range []struct{ name, own, operators, want string }{
		{"an empty file", "", "labels: {a: no}", "labels: {a: no}\n"},
		{"only comments", "# mine\n", "labels: {a: 1.10}", "# mine\nlabels: {a: 1.10}\n"},
		{"a BOM, CRLF and letter case", "\ufeffLabels: {a: b}\r\nname: pi # mine\r\n", "\ufeffLABELS: {c: d}\r\n", "Labels: {c: d}\nname: pi # mine\n"},
		{"the operator's comments stay behind", "", "# hunter2\nlabels: {a: b} # hunter2", "labels: {a: b}\n"},
		{"an anchor in what is replaced", "labels: {a: &n pi}\nname: *n", "labels: {}", "labels: {}\nname: pi\n"},
		{"an anchor in what is not sent", "", "secrets: {A: {hosts: &h a.test}}\nlabels: {a: *h}", "labels: {a: a.test}\n"},
		{"a comment after the key", "labels: # mine\n  a: b\n", "labels: {}", "labels: {}\n"},
		{"a host without keys", "", "hosts: {a.test: }", "hosts: {a.test: null}\n"},
		{"an empty policy", "policy: [read: 'https://a.test/**']", "policy:", "policy: null\n"},
		{"the same values", "labels:   {a: b}\n\n\nname: pi", "labels: {a: b}", "labels:   {a: b}\n\n\nname: pi"},
	} {
		t.Run(c.name, func(t *testing.T) {
			f, change := applyTo(t, c.own, c.operators)
			if got, _ := os.ReadFile(f.path); string(got) != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
			err := f.Undo(change)
			if got, _ := os.ReadFile(f.path); err != nil || string(got) != c.own {
				t.Errorf("after Undo: %q, %v", got, err)
			}
		})
	}
}

func TestUndoKeepsWhatTheOwnerEditedMeanwhile(t *testing.T) {
	f, change := applyTo(t, "labels: {a: b}\n", "labels: {c: d}\npolicy: []")
	if err := os.WriteFile(f.path, append(change.After, "name: mine\n"...), 0o600); err != nil {
		t.Fatal(err)
	}
	err := f.Undo(change)
	if got, _ := os.ReadFile(f.path); err != nil || string(got) != "labels: {a: b}\nname: mine\n" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestApplyTakesNeitherTheOwnersKeysNorPaths(t *testing.T) {
	for config, want := range map[string]string{
		"users: {agent: [admin]}":       `unknown key "users"`,
		"<<: {vm: {accel: tcg}}":        `unknown key "vm"`,
		"hosts: {a.test: {ca: ca.pem}}": "no PEM certificate",
	} {
		f := NewFile(filepath.Join(t.TempDir(), "hutch.yaml"))
		err := f.Apply([]byte(config), func(Change, *Config) error { return nil })
		if _, missing := os.Stat(f.path); err == nil || !strings.Contains(err.Error(), want) || missing == nil {
			t.Errorf("%s: got %v, want %s and no file", config, err, want)
		}
	}
}
