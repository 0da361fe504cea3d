package secret

import (
	"path/filepath"
	"testing"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/config"
)

func TestCommandsAreLoggedWithoutSecretsOrAssignedValues(t *testing.T) {
	s, err := Open(filepath.Join(t.TempDir(), "secrets.json"))
	if err == nil {
		err = s.Set(api.Secret{Name: "STORED", Value: "stored-value", Hosts: []api.Binding{{Host: "a.test"}}})
	}
	if err != nil {
		t.Fatal(err)
	}
	s.Lend("task", api.Secret{Name: "LENT", Value: "lent-value"})
	for want, args := range map[string][]string{
		"env PASSWORD=*** true":                    {"env", "PASSWORD=x", "true"},
		"env PASSWORD=*** EMPTY= true":             {"env", "PASSWORD=two words\nand lines", "EMPTY=", "true"},
		"mysql --password=*** -e select 1":         {"mysql", "--password=a b", "-e", "select 1"},
		"sh -c A=*** B=*** make deploy; C=***; ls": {"sh", "-c", `A='x y' B="q\" z"tail make deploy; C=$(echo pw); ls`},
		"sh -lc export A=*** && run":               {"sh", "-lc", `export A=a\ b && run`},
		"sh -c A=***":                              {"sh", "-c", `A="never closed`},
		"sh -c [ $a = b ] && test x == y":          {"sh", "-c", "[ $a = b ] && test x == y"},
		"curl -u me:************ **********":       {"curl", "-u", "me:stored-value", "lent-value"},
	} {
		if got := s.BlankCommand(config.Default(), args); got != want {
			t.Errorf("%q: got %q, want %q", args, got, want)
		}
	}
}
