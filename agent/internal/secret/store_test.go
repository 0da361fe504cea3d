package secret

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/units"
)

const marker = "MARKER-7f3a"

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), marker) {
		t.Errorf("got %v, want an error with %q and no secret", err, part)
	}
}

func token(value api.SecretValue, hosts ...api.Binding) api.Secret {
	return api.Secret{Name: "TOKEN", Value: value, Hosts: hosts}
}

func TestASecretDoesNotPrint(t *testing.T) {
	credential := must(For(token(marker, api.Binding{Host: "a.test"}), "a.test", 443))
	printed := fmt.Sprintf("%v %+v %#v %s %q", credential, credential, credential.Secret, credential.Value, credential.Value)
	if strings.Contains(printed, marker) {
		t.Error(printed)
	}
}

func TestBadSecretsAreRefused(t *testing.T) {
	host := api.Binding{Host: "a.test"}
	for want, secret := range map[string]api.Secret{
		"is empty":          token("", host),
		"larger than":       token(api.SecretValue(strings.Repeat("a", api.MaxSecret+1)), host),
		"line break":        token(marker+"\nX: 1", host),
		"needs a host":      token(marker),
		"not a host name":   token(marker, api.Binding{Host: "*.test"}),
		"not both":          token(marker, api.Binding{Host: "a.test", Header: "X-Key", Basic: "ada"}),
		"the user alone":    token(marker, api.Binding{Host: "a.test", Basic: "ada:x"}),
		"that is forwarded": token(marker, api.Binding{Host: "a.test", Header: "Host"}),
		"not a PEM":         {Name: "CERT", Certificate: marker, Hosts: []api.Binding{host}},
	} {
		wantError(t, secret.Normalize(), want)
	}
}

func TestStoredSecretsLastAndLentOnesDoNot(t *testing.T) {
	path, cfg := filepath.Join(t.TempDir(), "secrets.json"), config.Default()
	s := must(Open(path))
	s.Lend("task", token("lent", api.Binding{Host: "a.test"}))
	check(s.Set(token("old", api.Binding{Host: "a.test:8443", Header: "X-Key"})))
	check(s.Set(token(marker, api.Binding{Host: "b.test"})))
	_, err := s.Lent("other", "TOKEN")
	wantError(t, err, "no longer held")
	content := string(must(os.ReadFile(path)))
	if strings.Contains(content, "old") || strings.Contains(content, "lent") || must(os.Stat(path)).Mode() != 0o600 {
		t.Errorf("the file has mode %v and holds %s", must(os.Stat(path)).Mode(), content)
	}
	s.KeepLent(nil)
	if s.Lending() {
		t.Error("a lent secret outlives its task")
	}

	s = must(Open(path))
	stored := must(s.Get(t.Context(), cfg, "TOKEN"))
	if got := must(For(stored, "a.test", 8443)); got.Value != marker || got.form.Header != "X-Key" || len(s.List(cfg)[0].Hosts) != 2 {
		t.Errorf("got %v", got)
	}
	_, err = For(stored, "a.test", 443)
	wantError(t, err, "not bound")
	check(s.Remove("TOKEN"))
	wantError(t, must(Open(path)).Remove("TOKEN"), "not found")

	for content, want := range map[string]string{`{"secrets":` + marker: "is damaged", `{"format":2}`: "upgrade hutch"} {
		check(durable.WriteFile(path, []byte(content)))
		check(durable.WriteFile(path+".spare", []byte(content)))
		_, err = Open(path)
		wantError(t, err, want)
	}
}

func renewing(source config.Secret) *config.Config {
	source.Hosts, source.Refresh = []string{"a.test"}, units.Duration(time.Hour)
	return &config.Config{Secrets: map[string]config.Secret{"TOKEN": source}}
}

func TestSecretsRenew(t *testing.T) {
	dir := t.TempDir()
	path, s := filepath.Join(dir, "token"), must(Open(filepath.Join(dir, "secrets.json")))
	t.Setenv("CREDENTIALS_DIRECTORY", dir)
	want := func(source config.Secret, inFile string, want api.SecretValue) {
		t.Helper()
		check(os.WriteFile(path, []byte("\ufeff"+inFile+"\r\n"), 0o600))
		if got := must(s.Get(t.Context(), renewing(source), "TOKEN")).Value; got != want {
			t.Errorf("%+v: got %s, want %s", source, string(got), string(want))
		}
	}
	for _, source := range []config.Secret{{File: path}, {Credential: "token"}} {
		want(source, "one", "one")
		want(source, "two", "two")
	}

	command := config.Secret{Command: "cat " + path}
	age := func(by time.Duration) { s.sourced.entry("TOKEN").fetched = time.Now().Add(-by) }
	want(command, "one", "one")
	want(command, "two", "one")
	age(2 * time.Hour)
	want(command, "two", "two")
	age(time.Minute)
	s.Expire("TOKEN")
	want(command, "three", "three")
}

func TestAFailingSourceIsNamed(t *testing.T) {
	t.Setenv("CREDENTIALS_DIRECTORY", "")
	s := must(Open(filepath.Join(t.TempDir(), "secrets.json")))
	for want, source := range map[string]config.Secret{
		"exit status 3":  {Command: "echo " + marker + "; exit 3"},
		"65536 bytes":    {Command: "yes"},
		"is empty":       {Command: "true"},
		"no such file":   {File: filepath.Join(t.TempDir(), "missing")},
		"LoadCredential": {Credential: "token"},
	} {
		_, err := s.Get(t.Context(), renewing(source), "TOKEN")
		wantError(t, err, want)
	}
}

func TestAListingHasTheFormThatIsSent(t *testing.T) {
	cfg := &config.Config{Secrets: map[string]config.Secret{"TOKEN": {Command: "true", Hosts: []string{"GitHub.com"}}}}
	listed := must(Open(filepath.Join(t.TempDir(), "secrets.json"))).List(cfg)
	if got, want := listed[0].Hosts[0], (api.Binding{Host: "github.com", Basic: "x-access-token"}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
