//go:build peers

package kubeconfig

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/hutch/hutch/internal/testpeer"
)

func TestPeerKubectlReadsTheGuestConfig(t *testing.T) {
	k := testpeer.StartKubernetes(t)

	guest := writeFile(t, t.TempDir(), "config", string(Guest([]string{k.URL}, k.CAFile)))
	if _, err := k.TryKubectl(t, "", "--kubeconfig", guest, "get", "--raw", "/api"); err == nil || !strings.Contains(err.Error(), "Unauthorized") {
		t.Errorf("without the gate, the guest's kubeconfig should connect and be turned away; got %v", err)
	}

	k.Kubectl(t, "", "config", "set-credentials", "cert", "--embed-certs", "--client-certificate", k.CertFile, "--client-key", k.KeyFile)
	k.Kubectl(t, "", "config", "set-context", "cert", "--cluster=test", "--user=cert")
	c, err := Import([]string{k.Kubeconfig}, "cert")
	if err != nil {
		t.Fatal(err)
	}
	pair, err := tls.X509KeyPair(c.Cert, c.Key)
	if err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(c.CA)
	trust := &tls.Config{ServerName: "k8s.test", RootCAs: roots, Certificates: []tls.Certificate{pair}}
	client := http.Client{Transport: &http.Transport{TLSClientConfig: trust}}
	defer client.CloseIdleConnections()
	response, err := client.Post(c.Server.String()+"/apis/authentication.k8s.io/v1/selfsubjectreviews", "application/json", strings.NewReader("{}"))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if who, err := io.ReadAll(response.Body); err != nil || !strings.Contains(string(who), "certificate-admin") {
		t.Errorf("got %s, %v", who, err)
	}
}
