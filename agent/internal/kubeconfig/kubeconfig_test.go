package kubeconfig

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func writeFile(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func someCA() string {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
}

func configOf(cluster, user string) string {
	return fmt.Sprintf(`current-context: prod
contexts: [{name: prod, context: {cluster: c, user: u}}]
clusters: [{name: c, cluster: {%s}}]
users: [{name: u, user: {%s}}]
`, cluster, user)
}

const server = `server: "https://k8s.test:6443", `

func TestImportReadsDataAndFiles(t *testing.T) {
	dir, ca := t.TempDir(), someCA()
	writeFile(t, dir, "ca.pem", ca)
	writeFile(t, dir, "token", "marker\n")
	for _, config := range []string{
		configOf(server+"tls-server-name: inner.test, certificate-authority: ca.pem", "token: old, tokenFile: token"),
		configOf(server+"tls-server-name: inner.test, certificate-authority-data: "+base64.StdEncoding.EncodeToString([]byte(ca)), "token: marker"),
	} {
		c, err := Import([]string{writeFile(t, dir, "config", config)}, "")
		if err != nil || c.Server.Host != "k8s.test:6443" || c.ServerName != "inner.test" || string(c.CA) != ca || c.Token != "marker" {
			t.Errorf("got %+v, %v from:\n%s", c, err, config)
		}
	}
}

func TestImportNamesTheRemedy(t *testing.T) {
	for config, want := range map[string]string{
		configOf(server, "exec: {command: aws}"):                         "`command:`",
		configOf(server, "auth-provider: {name: oidc}"):                  "`secrets:`",
		configOf(server+"insecure-skip-tls-verify: true", "token: t"):    "hutch host add --pin",
		configOf(server+"proxy-url: x", "token: t"):                      "HTTPS_PROXY",
		configOf(`server: "http://k8s.test"`, "token: t"):                "https://HOST:PORT",
		configOf(`server: "https://k8s.test/clusters/a"`, "token: t"):    "--server",
		configOf(server+"certificate-authority-data: AAAA", "token: t"):  "PEM",
		configOf(server+"certificate-authority: absent.pem", "token: t"): "absent.pem",
		configOf(server, "token: t, as: viewer"):                         "impersonates",
		configOf(server, "client-key-data: marker"):                      "base64",
		configOf(server, "client-key-data: AAAA"):                        "client-certificate and its client-key",
		configOf(server, ""):                                             "kubectl create token",
		"contexts: [{name: a}, {name: b}]":                               "choose one of a, b",
		"":                                                               "there is no context",
		"marker":                                                         "not a kubeconfig",
		strings.Repeat("#", maxFile+1):                                   "4 MiB",
	} {
		_, err := Import([]string{writeFile(t, t.TempDir(), "config", config)}, "")
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "marker") {
			t.Errorf("got %v, want %q from:\n%.300s", err, want, config)
		}
	}
}

func TestGuestHasAContextForEachOrigin(t *testing.T) {
	dir := t.TempDir()
	origins := []string{"https://b.test:6443", "https://a.test", "https://a.test"}
	config := string(Guest(origins, writeFile(t, dir, "ca.pem", someCA())))
	if n := strings.Count(config, `"server"`); n != 2 {
		t.Errorf("got %d clusters", n)
	}
	for context, want := range map[string]string{"": origins[0], "a.test": origins[1]} {
		c, err := Import([]string{writeFile(t, dir, "config", config)}, context)
		if err != nil || c.Server.String() != want || len(c.CA) == 0 {
			t.Errorf("context %q: got %+v, %v", context, c, err)
		}
	}
}

func TestSeveralFilesAreMergedAsKubectlDoes(t *testing.T) {
	a, b := t.TempDir(), t.TempDir()
	writeFile(t, b, "token", "from-b")
	first := writeFile(t, a, "config", "clusters: [{name: k, cluster: {server: 'https://first.test'}}]")
	second := writeFile(t, b, "config", `{current-context: c, contexts: [{name: c, context: {cluster: k, user: u}}],
  clusters: [{name: k, cluster: {server: 'https://second.test'}}], users: [{name: u, user: {tokenFile: token}}]}`)
	t.Setenv("KUBECONFIG", ":"+a+"/missing:"+first+":"+second+":"+writeFile(t, a, "last", "current-context: other"))
	if c, err := Import(Files(""), ""); err != nil || c.Server.Host != "first.test" || c.Token != "from-b" {
		t.Errorf("got %+v, %v", c, err)
	}
	if _, err := Import(Files(a+"/missing"), ""); err == nil || !strings.Contains(err.Error(), "no such file") {
		t.Errorf("a missing file that the flag names: %v", err)
	}
}
