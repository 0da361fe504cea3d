package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/hutch/hutch/internal/api"
)

func current(t *testing.T, f *File) *Config {
	t.Helper()
	c, err := f.Current()
	must(t, err)
	return c
}

func TestCurrentFollowsTheFileAndItsCAs(t *testing.T) {
	const hosts = "\nhosts: {a.test: {ca: ca.pem}}"
	path := home(t, "name: a"+hosts)
	ca, f := filepath.Join(filepath.Dir(path), "ca.pem"), NewFile(path)
	first := current(t, f)
	if current(t, f) != first {
		t.Error("an unchanged file was read again")
	}
	must(t, os.WriteFile(path, []byte("name: b"+hosts), 0o600))
	if got := current(t, f).Name; got != "b" {
		t.Errorf("an edit of the same size gave %q", got)
	}
	must(t, os.Remove(ca))
	_, err := f.Current()
	wantError(t, err, "ca.pem")
	must(t, os.WriteFile(ca, newCA(t), 0o600))
	if current(t, f).Hosts["a.test"].Roots.Equal(first.Hosts["a.test"].Roots) {
		t.Error("the new CA was not read")
	}
	must(t, os.WriteFile(path, []byte("naem: c"), 0o600))
	for range 2 {
		_, err = f.Current()
		wantError(t, err, "did you mean name?")
	}
}

func TestEditingHostsKeepsTheRest(t *testing.T) {
	for _, before := range []string{
		"# one\nname: pi # two\npolicy:\nhosts:\n  # three\n  A.test: {address: 192.0.2.9} # four\n",
		"\ufeff# one\r\n# two\r\n# three\r\npolicy:\r\nhosts: {}\r\n# four\r\n",
		"# one\n# two\npolicy: [] # three\nhosts: # four\n",
		"# one\n# two\n# three\n# four",
		"# one\nhosts: {} # two\n# three\nname: pi # four\n",
		"# one\nhosts: # two\n  # three\npolicy: # four\n  - {read: 'https://a.test/**'}\n",
	} {
		target := home(t, before)
		must(t, os.Chmod(target, 0o640))
		path := filepath.Join(filepath.Dir(target), "link.yaml")
		must(t, os.Symlink(target, path))
		f := NewFile(path)
		withKey := append(newCA(t), "-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n"...)
		must(t, f.SetHost("a.TEST", api.HostSettings{Address: "[2001:db8::1]:8443"}, withKey))
		c := current(t, f)
		host := c.Hosts["a.test"]
		after, _ := os.ReadFile(target)
		info, _ := os.Stat(target)
		ca, _ := os.ReadFile(resolve(filepath.Dir(path), host.CA))
		if host.Address != "[2001:db8::1]:8443" || host.Roots == nil || info.Mode() != 0o640 || strings.Contains(string(ca), "KEY") ||
			strings.Count(string(after), "# ") != 4 || (c.Ceiling() != nil) != strings.Contains(before, "policy") {
			t.Errorf("%q became (%v):\n%s", before, info.Mode(), after)
		}
		must(t, f.RemoveHost("a.test"))
		if _, err := os.Stat(resolve(filepath.Dir(path), host.CA)); err == nil || len(current(t, f).Hosts) != 0 {
			t.Errorf("%q: the host or its CA is left", before)
		}
	}
}

func TestABadEditChangesNothing(t *testing.T) {
	const before = "hosts: {a.test: {ca: ca.pem}}\n"
	path := home(t, before)
	f := NewFile(path)
	wantError(t, f.SetHost("https://b.test", api.HostSettings{}, nil), "no scheme")
	wantError(t, f.SetHost("b.test", api.HostSettings{Pin: "abc"}, newCA(t)), "pin is not")
	wantError(t, f.SetHost("b.test", api.HostSettings{}, []byte("junk")), "no PEM certificate")
	wantError(t, f.SetHost("b.test", api.HostSettings{CA: "gone.pem"}, nil), "gone.pem")
	wantError(t, f.RemoveHost("a.tset"), "did you mean a.test?")
	files, _ := os.ReadDir(filepath.Dir(path))
	if after, _ := os.ReadFile(path); string(after) != before || len(files) != 2 {
		t.Errorf("left %v and %q", files, after)
	}
}

func TestEditorsDoNotLoseEachOthersHosts(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "hutch.yaml")
	shared := NewFile(path)
	var editors sync.WaitGroup
	for i := range 4 {
		editors.Go(func() {
			if err := NewFile(path).SetHost(fmt.Sprintf("h%d.test:80", i), api.HostSettings{PlainHTTP: true}, nil); err != nil {
				t.Error(err)
			}
			if _, err := shared.Current(); err != nil {
				t.Error(err)
			}
		})
	}
	editors.Wait()
	if hosts := current(t, shared).Hosts; len(hosts) != 4 {
		t.Errorf("got %v", hosts)
	}
}
