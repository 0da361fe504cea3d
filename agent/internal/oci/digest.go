package oci

import (
	"crypto/sha256"
	"crypto/sha512"
	"fmt"
	"hash"
	"io"
	"strings"
)

// A digest is "algorithm:hex". One that was decoded from JSON is well formed or empty, and so is
// safe in a path, a URL or a message.
type digest string

func digestOf(data []byte) digest { return digest(fmt.Sprintf("sha256:%x", sha256.Sum256(data))) }

func (d *digest) UnmarshalText(text []byte) error {
	algorithm, sum, _ := strings.Cut(string(text), ":")
	length := map[string]int{"sha256": 2 * sha256.Size, "sha512": 2 * sha512.Size}[algorithm]
	if length == 0 || !isHex(sum, length) {
		return fmt.Errorf("bad digest %.150q", text)
	}
	*d = digest(text)
	return nil
}

func isHex(s string, length int) bool {
	return len(s) == length && strings.Trim(s, "0123456789abcdef") == ""
}

// verify passes r through, and fails in place of its end unless the bytes have this digest.
// The empty digest accepts anything.
func (d digest) verify(what string, r io.Reader) io.Reader {
	if d == "" {
		return r
	}
	v := &verifier{reader: r, what: what, want: d, hash: sha256.New()}
	if strings.HasPrefix(string(d), "sha512:") {
		v.hash = sha512.New()
	}
	return v
}

type verifier struct {
	reader io.Reader
	what   string
	want   digest
	hash   hash.Hash
}

func (v *verifier) Read(p []byte) (int, error) {
	n, err := v.reader.Read(p)
	v.hash.Write(p[:n])
	if err == io.EOF {
		algorithm, _, _ := strings.Cut(string(v.want), ":")
		if got := digest(fmt.Sprintf("%s:%x", algorithm, v.hash.Sum(nil))); got != v.want {
			return n, fmt.Errorf("wrong %s: expected %s, found %s", v.what, v.want, got)
		}
	}
	return n, err
}
