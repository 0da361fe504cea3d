package testpeer

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"os"
	"time"
)

// certificate is a certificate with its key, and the files that hold them.
type certificate struct {
	parsed            *x509.Certificate
	key               *ecdsa.PrivateKey
	certFile, keyFile string
}

// issue writes stem.crt and stem.key. Without an issuer, the certificate signs itself.
func issue(stem string, template *x509.Certificate, issuer *certificate) (*certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	if issuer == nil {
		issuer = &certificate{parsed: template, key: key}
	}
	certDER, certErr := x509.CreateCertificate(rand.Reader, template, issuer.parsed, key.Public(), issuer.key)
	keyDER, keyErr := x509.MarshalECPrivateKey(key)
	c := &certificate{key: key, certFile: stem + ".crt", keyFile: stem + ".key"}
	c.parsed, err = x509.ParseCertificate(certDER)
	return c, errors.Join(certErr, keyErr, err,
		os.WriteFile(c.certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), 0o600),
		os.WriteFile(c.keyFile, pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER}), 0o600))
}

// selfSigned is the template of a server's certificate that is its own CA.
func selfSigned(name string) *x509.Certificate {
	return &x509.Certificate{Subject: pkix.Name{CommonName: name}, DNSNames: []string{name}, IsCA: true, BasicConstraintsValid: true}
}
