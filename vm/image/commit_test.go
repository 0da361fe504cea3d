package image

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/binary"
	"encoding/pem"
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/erofs/go-erofs"

	"github.com/hutch/hutch/internal/integrity"
	"github.com/hutch/hutch/vm/internal/truststore"
)

func commit(t *testing.T, s *Store, base *Base, tar string) (Image, error) {
	return s.Commit(t.Context(), Image{Name: "made"}, testLimit, Changes{Base: base, Tar: strings.NewReader(tar), Claim: func(int64) error { return nil }})
}

func fileIn(img Image, name string) string {
	return string(must(fs.ReadFile(must(erofs.Open(bytes.NewReader(must(os.ReadFile(img.Path))))), name)))
}

func TestCommit(t *testing.T) {
	s := NewStore(t.TempDir(), "")
	digest := must(add(s, "app", "old")).Digest
	base := must(s.OpenBase(t.Context(), digest))
	defer base.Close()
	check(s.Remove("app"))
	if _, err := s.OpenBase(t.Context(), digest); !errors.Is(err, ErrNotFound) {
		t.Errorf("a removed image gave %v", err)
	}

	good := tarOf("added", "new")
	for tar, want := range map[string]string{
		tarOf("../x", ""): "climbs out", tarOf("file/x", ""): "not a folder", good[:513]: "damaged tar", good[:512]: "damaged tar", good + good: "damaged tar",
		tarOf("big", strings.Repeat("x", testLimit)): "limits.image", tarOf("big", strings.Repeat("x", testLimit-8192)): "limits.image",
	} {
		_, err := commit(t, s, base, tar)
		wantError(t, err, want)
		if left := must(os.ReadDir(s.dir)); len(left) > 0 {
			t.Errorf("%v left %v", err, left)
		}
	}
	made := must(commit(t, s, base, good))
	if got := fileIn(made, "file") + " " + fileIn(made, "added"); got != "old new" {
		t.Errorf("the files hold %q", got)
	}
}

func TestDamageIsNotCommitted(t *testing.T) {
	s := NewStore(t.TempDir(), "")
	img := must(add(s, "app", "sound"))
	check(os.WriteFile(img.Path, bytes.Replace(must(os.ReadFile(img.Path)), []byte("sound"), []byte("worn!"), 1), 0o600))
	if _, err := s.OpenBase(t.Context(), img.Digest); !errors.Is(err, integrity.ErrDamaged) {
		t.Errorf("got %v", err)
	}
}

func certificate(name string) []byte {
	key, template := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)), &x509.Certificate{Subject: pkix.Name{CommonName: name}}
	return must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
}

func keystoreOf(certificates ...[]byte) string {
	var file []byte
	for _, der := range certificates {
		file = append(file, "\x00\x00\x00\x02\x00\x01a12345678\x00\x05X.509"...)
		file = append(binary.BigEndian.AppendUint32(file, uint32(len(der))), der...)
	}
	return string(truststore.SealJKS(uint32(len(certificates)), file))
}

func TestCommitTakesOutTheGuestsCA(t *testing.T) {
	ours, theirs := certificate(truststore.CAName), certificate("not the "+truststore.CAName)
	encode := func(der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	}
	policy := func(der []byte) string {
		return `{"CACertificates":["` + base64.StdEncoding.EncodeToString(der) + `"]}`
	}
	cleaned := map[string]string{
		encode(ours): "",
		"# public\n" + encode(theirs) + truststore.CALabel + encode(ours): "# public\n" + encode(theirs),
		encode(ours) + encode(theirs) + encode(ours) + "end":              encode(theirs) + "end",
		policy(ours):                           `{"CACertificates":[]}`,
		keystoreOf(ours, theirs, ours, theirs): keystoreOf(theirs, theirs),
	}
	cut := truststore.SealJKS(1, []byte(keystoreOf(ours)[12:40]))
	for _, kept := range []string{
		encode(theirs), policy(theirs), keystoreOf(theirs), keystoreOf(ours) + "another digest", truststore.JKSHeader, string(cut),
		"\x7fELF\x00\n" + encode(ours), "-----BEGIN CERTIFICATE-----", "",
	} {
		cleaned[kept] = kept
	}
	s := NewStore(t.TempDir(), "")
	for content, want := range cleaned {
		if got := fileIn(must(commit(t, s, nil, tarOf("store", content))), "store"); got != want {
			t.Errorf("%q became %q, want %q", content, got, want)
		}
	}
}
