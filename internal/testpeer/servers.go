package testpeer

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// ObjectStore is a MinIO on loopback, which checks every signature.
type ObjectStore struct {
	Addr, CA string
	t        Owner
	name     string
	login    string
}

// MinIO starts a server whose certificate is for name, with one key.
func MinIO(t Owner, name, keyID, secret string) *ObjectStore {
	t.Helper()
	dir := t.TempDir()
	own, err := issue(dir+"/public", selfSigned(name), nil)
	must(t, err)
	must(t, os.Rename(own.keyFile, dir+"/private.key"))
	s := &ObjectStore{Addr: freeAddrs(t, 1)[0], CA: own.certFile, t: t, name: name, login: keyID + ":" + secret}
	server := exec.Command(installed(t, "minio"), "server", "--quiet", "--address", s.Addr, "--certs-dir", dir, dir+"/data")
	server.Env = []string{"HOME=" + dir, "MINIO_ROOT_USER=" + keyID, "MINIO_ROOT_PASSWORD=" + secret, "MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_CI_CD=on"}
	p, err := startProcess(server, dir+"/log")
	must(t, err)
	t.Cleanup(p.stop)
	roots := x509.NewCertPool()
	roots.AddCert(own.parsed)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: name}, DisableKeepAlives: true}}
	must(t, p.await(100*time.Millisecond, func() bool { return answers(client, "https://"+s.Addr+"/minio/health/cluster") }))
	return s
}

func answers(client *http.Client, url string) bool {
	reply, err := client.Get(url)
	return err == nil && reply.Body.Close() == nil && reply.StatusCode == http.StatusOK
}

// Curl makes a request that curl signs, and returns the reply's body.
func (s *ObjectStore) Curl(method, path string, args ...string) string {
	s.t.Helper()
	output, err := exec.Command("curl", append([]string{
		"-sS", "--noproxy", "*", "--cacert", s.CA, "--connect-to", "::" + s.Addr, "--aws-sigv4", "aws:amz:us-east-1:s3", "-u", s.login,
		"-H", "X-Amz-Content-Sha256: UNSIGNED-PAYLOAD", "-X", method, "https://" + s.name + path,
	}, args...)...).CombinedOutput()
	if err != nil {
		s.t.Fatal("curl: ", string(output))
	}
	return string(output)
}

// Prometheus starts a server that scrapes one target, and returns its address.
func Prometheus(t Owner, target string) string {
	t.Helper()
	dir, address := t.TempDir(), freeAddrs(t, 1)[0]
	config := fmt.Sprintf("scrape_configs: [{job_name: shop, scrape_interval: 1s, static_configs: [{targets: [%q]}]}]", target)
	must(t, os.WriteFile(filepath.Join(dir, "prometheus.yml"), []byte(config), 0o600))
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	start(t, dir, func() bool { return answers(client, "http://"+address+"/-/ready") }, "prometheus", "--web.listen-address", address)
	return address
}
