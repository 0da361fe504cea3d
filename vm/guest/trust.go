package guest

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/hutch/hutch/vm/channel"
)

// certificateAuthority signs a certificate for any name. Its key is no secret: only VMs
// of this template trust it, and none of them can reach another.
type certificateAuthority struct {
	// Set by newAuthority.
	key, leafKey *ecdsa.PrivateKey
	certificate  *x509.Certificate
	pem          []byte

	mu     sync.Mutex
	leaves map[string]*tls.Certificate
}

// newCertificateTemplate returns a certificate that is valid at any date that a board's clock may show.
func newCertificateTemplate(name string) *x509.Certificate {
	return &x509.Certificate{
		Subject:   pkix.Name{CommonName: name},
		NotBefore: time.Unix(0, 0), NotAfter: time.Date(2199, 1, 1, 0, 0, 0, 0, time.UTC),
		BasicConstraintsValid: true,
	}
}

func newAuthority() (*certificateAuthority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	leafKey, leafErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err := errors.Join(err, leafErr); err != nil {
		return nil, err
	}
	template := newCertificateTemplate("hutch guest CA")
	template.IsCA, template.KeyUsage = true, x509.KeyUsageCertSign|x509.KeyUsageCRLSign
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.ParseCertificate(der)
	return &certificateAuthority{
		key: key, leafKey: leafKey, certificate: certificate, leaves: map[string]*tls.Certificate{},
		pem: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
	}, err
}

func (a *certificateAuthority) certificateFor(name string) (*tls.Certificate, error) {
	const maxLeaves = 256
	a.mu.Lock()
	defer a.mu.Unlock()
	if leaf := a.leaves[name]; leaf != nil {
		return leaf, nil
	}
	template := newCertificateTemplate("hutch guest")
	template.KeyUsage, template.ExtKeyUsage = x509.KeyUsageDigitalSignature, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	template.SubjectKeyId = []byte("hutch guest leaf key")
	if ip := net.ParseIP(name); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{name}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, a.certificate, a.leafKey.Public(), a.key)
	if err != nil {
		return nil, err
	}
	if len(a.leaves) >= maxLeaves {
		clear(a.leaves)
	}
	a.leaves[name] = &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: a.leafKey}
	return a.leaves[name], nil
}

const systemBundle = "/etc/ssl/certs/ca-certificates.crt"

// otherBundles are the trust stores that programs read when no variable names one.
var otherBundles = []string{
	"/etc/ssl/cert.pem", "/etc/ssl/ca-bundle.pem", "/etc/pki/tls/certs/ca-bundle.crt", "/opt/conda/ssl/cacert.pem",
	"/usr/lib/python3*/*-packages/certifi/cacert.pem", "/usr/local/lib/python3*/*-packages/certifi/cacert.pem",
	"/usr/lib/python3*/*-packages/pip/_vendor/certifi/cacert.pem",
	"/usr/local/lib/python3*/*-packages/pip/_vendor/certifi/cacert.pem",
}

// installCA adds the CA to the image's trust stores.
func installCA(ca []byte) error {
	const label = "\n# hutch guest CA\n"
	if err := errors.Join(replaceFile(channel.CAFile, ca), os.MkdirAll(filepath.Dir(systemBundle), 0o755)); err != nil {
		return err
	}
	bundles := []string{systemBundle}
	for _, pattern := range otherBundles {
		found, _ := filepath.Glob(pattern)
		bundles = append(bundles, found...)
	}
	for _, bundle := range bundles {
		public, _ := os.ReadFile(bundle)
		public, _, _ = bytes.Cut(public, []byte(label)) // an image committed from a task has an older one
		if err := replaceFile(bundle, slices.Concat(public, []byte(label), ca)); err != nil {
			return err
		}
	}
	const opensslDefault = "/usr/lib/ssl/cert.pem"
	return errors.Join(clearPath(opensslDefault), os.Symlink(systemBundle, opensslDefault),
		// This keeps the CA trusted if the task runs update-ca-certificates.
		replaceFile("/usr/local/share/ca-certificates/hutch-guest.crt", ca))
}

// trustVariables point the programs that bring their own trust store at ours.
func trustVariables(publicRoots bool) []string {
	bundle := channel.CAFile
	if publicRoots {
		bundle = systemBundle
	}
	env := []string{"NODE_EXTRA_CA_CERTS=" + channel.CAFile}
	for _, name := range []string{
		"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "PIP_CERT", "AWS_CA_BUNDLE",
		"DENO_CERT", "CARGO_HTTP_CAINFO",
	} {
		env = append(env, name+"="+bundle)
	}
	return env
}
