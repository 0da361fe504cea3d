package testpeer

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// Kubernetes is a real API server over etcd, with no controllers and no nodes.
// Token and the client certificate are both an administrator's.
type Kubernetes struct {
	URL               string // https://Addr
	Addr              string // on 127.0.0.1; the certificate also names k8s.test and, like any cluster's, kubernetes
	CAFile            string
	Token             string
	CertFile, KeyFile string
	Kubeconfig        string       // the path of one that uses Token
	Client            *http.Client // trusts CAFile, and has no credential

	dir string
}

// StartKubernetes runs a cluster until the test ends. A pod needs its
// namespace's "default" service account, which the test must create.
func StartKubernetes(t testing.TB) *Kubernetes {
	t.Helper()
	skipIfShort(t, "etcd and a Kubernetes API server")
	return RunKubernetes(t)
}

// RunKubernetes is StartKubernetes outside a test.
func RunKubernetes(t Owner) *Kubernetes {
	t.Helper()
	addrs := freeAddrs(t, 3)
	k := &Kubernetes{Addr: addrs[0], URL: "https://" + addrs[0], Token: rand.Text(), dir: t.TempDir()}
	serving := k.makeCredentials(t)
	etcdURL, peerURL := "http://"+addrs[1], "http://"+addrs[2]
	start(t, k.dir, func() bool { return k.answers(etcdURL + "/health") }, "etcd", "--data-dir=etcd",
		"--listen-client-urls="+etcdURL, "--advertise-client-urls="+etcdURL,
		"--listen-peer-urls="+peerURL, "--initial-advertise-peer-urls="+peerURL, "--initial-cluster=default="+peerURL)

	_, port, _ := net.SplitHostPort(k.Addr)
	isReady := func() bool { return k.answers(k.URL+"/readyz") && k.answers(k.URL+"/api/v1/namespaces/default") }
	start(t, k.dir, isReady, "kube-apiserver", "--etcd-servers="+etcdURL,
		"--bind-address=127.0.0.1", "--secure-port="+port,
		// Loopback may be advertised only if it is not published as an endpoint.
		"--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
		// Aggregated APIs and webhooks then have no address, since no endpoints exist.
		"--enable-aggregator-routing",
		"--tls-cert-file="+serving.certFile, "--tls-private-key-file="+serving.keyFile,
		"--client-ca-file="+k.CAFile, "--token-auth-file=tokens.csv", "--authorization-mode=RBAC",
		"--service-account-issuer=https://k8s.test", "--service-account-key-file="+serving.keyFile,
		"--service-account-signing-key-file="+serving.keyFile, "--service-cluster-ip-range=10.96.0.0/16")
	return k
}

// makeCredentials writes the files for both sides, and returns the server's certificate.
func (k *Kubernetes) makeCredentials(t Owner) *certificate {
	t.Helper()
	ca, err := issue(filepath.Join(k.dir, "ca"), &x509.Certificate{
		Subject: pkix.Name{CommonName: "test cluster"},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil)
	must(t, err)
	serving, err := issue(filepath.Join(k.dir, "serving"), &x509.Certificate{
		Subject:  pkix.Name{CommonName: "k8s.test"},
		DNSNames: []string{"k8s.test", "kubernetes"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, ca)
	must(t, err)
	client, err := issue(filepath.Join(k.dir, "client"), &x509.Certificate{
		Subject:     pkix.Name{CommonName: "certificate-admin", Organization: []string{"system:masters"}},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, ca)
	must(t, err)
	k.CAFile, k.CertFile, k.KeyFile = ca.certFile, client.certFile, client.keyFile

	k.Kubeconfig = filepath.Join(k.dir, "kubeconfig")
	must(t, os.WriteFile(k.Kubeconfig, fmt.Appendf(nil, kubeconfigForm, k.URL, k.CAFile, k.Token), 0o600))
	must(t, os.WriteFile(filepath.Join(k.dir, "tokens.csv"), []byte(k.Token+",token-admin,1,system:masters\n"), 0o600))

	roots := x509.NewCertPool()
	roots.AddCert(ca.parsed)
	k.Client = &http.Client{
		Transport:     &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Timeout:       time.Minute,
	}
	t.Cleanup(k.Client.CloseIdleConnections)
	return serving
}

const kubeconfigForm = `apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: admin}}]
clusters: [{name: test, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: admin, user: {token: %q}}]
`

func (k *Kubernetes) answers(url string) bool {
	request, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return false
	}
	request.Header.Set("Authorization", "Bearer "+k.Token)
	response, err := k.Client.Do(request)
	if err != nil {
		return false
	}
	response.Body.Close()
	return response.StatusCode == http.StatusOK
}

// Kubectl runs kubectl as an administrator and returns its output. It ends the test on a failure.
func (k *Kubernetes) Kubectl(t testing.TB, stdin string, args ...string) string {
	t.Helper()
	out, err := k.TryKubectl(t, stdin, args...)
	must(t, err)
	return out
}

// TryKubectl is Kubectl for a command that may fail.
func (k *Kubernetes) TryKubectl(t testing.TB, stdin string, args ...string) (string, error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	var stderr bytes.Buffer
	kubectl := exec.CommandContext(ctx, Program(t, "kubectl"), args...)
	kubectl.Env = []string{"HOME=" + k.dir, "KUBECONFIG=" + k.Kubeconfig}
	kubectl.Stdin, kubectl.Stderr = strings.NewReader(stdin), &stderr
	out, err := kubectl.Output()
	if err != nil {
		err = fmt.Errorf("kubectl %s: %w\n%s", strings.Join(args, " "), err, &stderr)
	}
	return string(out), err
}
