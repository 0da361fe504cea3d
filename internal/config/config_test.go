package config

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"math/big"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/task"
	"github.com/hutch/hutch/internal/units"
)

func newCA(t *testing.T) []byte {
	t.Helper()
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// home writes hutch.yaml and ca.pem, and returns the path of the first.
func home(t *testing.T, content string) string {
	t.Helper()
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "ca.pem"), newCA(t), 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "hutch.yaml"), []byte(content), 0o600))
	return filepath.Join(dir, "hutch.yaml")
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want an error with %q", err, part)
	}
}

func TestOnlyAMissingFileMeansDefaults(t *testing.T) {
	dir := t.TempDir()
	c, err := Load(filepath.Join(dir, "hutch.yaml"))
	if hostname, _ := os.Hostname(); err != nil || c.Name != hostname || c.Ceiling() != nil || c.Limits != defaultLimits || c.Limits.Validate() != nil {
		t.Errorf("got %+v, %v", c, err)
	}
	must(t, os.Symlink("gone", filepath.Join(dir, "link")))
	_, err = Load(filepath.Join(dir, "link"))
	wantError(t, err, "which is missing")
	_, err = Load(dir)
	wantError(t, err, "not a regular file")
	_, err = Load(home(t, strings.Repeat("#", int(maxFileSize)+1)))
	wantError(t, err, "larger than 4MiB")
}

func TestValuesGetOneSpelling(t *testing.T) {
	path := home(t, `
vm: {accel: KVM}
hosts:
  K8s.test.: {address: "192.0.2.1:6443", ca: ca.pem}
  k8s.test:8080: {plain-http: yes}
  "[2001:DB8::1]": {pin: "SHA256 Fingerprint=`+strings.Repeat("AB:", 31)+`AB"}
users: {1000: Run}
secrets:
  A: {file: token, hosts: A.test}
  OPENAI_API_KEY: {credential: openai, refresh: 1h}
limits: {log: 1m}
`)
	c, err := Load(path)
	must(t, err)
	cluster, _ := c.Host("K8S.test", 443)
	plain, _ := c.Host("k8s.test", 8080)
	pinned, _ := c.Host("2001:db8::1", 443)
	_, other := c.Host("other.test", 443)
	got := []any{c.VM.Driver, c.VM.Accel, cluster.Address, cluster.Roots != nil, plain, pinned.Pin, other, c.Users["1000"],
		c.Secrets["A"].File, c.Secrets["A"].Hosts, c.Secrets["A"].Refresh.String(), c.Secrets["OPENAI_API_KEY"].Hosts, c.Limits.Log, c.Limits.Steps}
	want := []any{"qemu", "kvm", "192.0.2.1:6443", true, api.HostSettings{PlainHTTP: true}, "sha256:" + strings.Repeat("ab", 32), false, []string{"run"},
		filepath.Join(filepath.Dir(path), "token"), []string{"a.test"}, "5m", []string{"api.openai.com"}, units.MiB, 1000}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func TestAnEmptyPolicyIsStillACeiling(t *testing.T) {
	for file, rules := range map[string]int{
		"policy:": 0, "policy: []": 0, "policy:\n# - read: https://a.test/": 0, "use:": 0, "use: pypi\npolicy: {read: 'https://a.test/'}": 3,
	} {
		c, err := Load(home(t, file))
		if err != nil || c.Ceiling() == nil || len(c.Ceiling().Rules()) != rules {
			t.Errorf("%q: got %+v, %v", file, c, err)
		}
	}
	if broken := (&Config{Policy: &[]grant.Rule{{}}}); broken.Ceiling() == nil {
		t.Error("a broken policy is no ceiling")
	}
}

func TestFaultsHaveALine(t *testing.T) {
	for file, want := range map[string]string{
		"polcy: []":                                        `:1: unknown key "polcy" (did you mean policy?)`,
		"\npolicy:\n- read: a.test":                        ":3: read:",
		"\nuse: gitub":                                     ":2: unknown preset",
		"name: ''":                                         ":1: \"\" is not a name",
		"vm:\n  accel: kmv":                                `:2: unknown accel "kmv" (did you mean kvm?)`,
		"labels: {a=b}":                                    "is not a label",
		"users:\n  ann: [run, aprove]":                     ":2: unknown role \"aprove\" (did you mean approve?)",
		"approvals: {expire: 0}":                           "expire cannot be",
		"limits:\n  running: 0":                            ":2: limits.running must be more than 0",
		"limits:\n  task_file: 1G":                         ":2: limits.task_file is 1GiB",
		"hosts:\n  a.test: {}\n  A.test: {}":               "listed twice",
		"hosts:\n  a.test:\n    address: http://b.test":    ":3: address: \"http://b.test\" is not a host",
		"hosts:\n  a.test:\n    pin: abc":                  ":3: pin is not",
		"hosts:\n  a.test:\n    ca: gone.pem":              ":3: ca: open",
		"hosts:\n  a.test:\n    ca: hutch.yaml":            ":3: ca hutch.yaml: no PEM certificate",
		"secrets:\n  A: {file: a}":                         ":2: secret A: it is bound to no host",
		"secrets:\n  A: {file: a, command: b}":             "exactly one of",
		"secrets:\n  A: {hosts: a.test}":                   "exactly one of",
		"secrets:\n  A: {credential: ../a}":                "not a path",
		"secrets:\n  a-b: {file: a}":                       ":2: a secret is given by its name",
		"secrets:\n  A: {file: a, hosts: a, header: Host}": "header that is forwarded",
	} {
		_, err := Load(home(t, file))
		wantError(t, err, want)
	}
}

func TestLimitsNameTheKeyToRaise(t *testing.T) {
	limits := defaultLimits
	must(t, limits.Check(&task.Spec{CPUs: 8, Memory: 64 * units.GiB, Steps: make([]task.Step, 1000)}))
	limits.Memory = units.GiB
	for key, spec := range map[string]*task.Spec{
		"grants": {Grants: make([]grant.Rule, 1001)}, "steps": {Steps: make([]task.Step, 1001)},
		"cpus": {CPUs: 9}, "disk": {Disk: 17 * units.GiB}, "memory": {Memory: 2 * units.GiB},
	} {
		wantError(t, limits.Check(spec), "raise limits."+key+" in hutch.yaml")
	}
}

func TestTheManualsExamplesLoad(t *testing.T) {
	data, err := os.ReadFile("../../docs/reference/configuration.md")
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(data), -1)
	if len(examples) == 0 {
		t.Fatalf("no examples: %v", err)
	}
	for _, example := range examples {
		_, err := Load(home(t, example[1]))
		must(t, err)
	}
}
