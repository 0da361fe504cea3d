package image

import (
	"archive/tar"
	"bytes"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"io"
	"slices"

	"github.com/hutch/hutch/vm/internal/truststore"
)

// A caFilter takes guests' CAs out of files. Such a CA's key is in its VM, so no image may go on trusting it.
// The filter goes by content, since a task copies and rebuilds its trust stores.
type caFilter struct{ buffer []byte }

// apply returns the content to store for an entry, which lasts until the next call. It corrects the header's size.
func (f *caFilter) apply(header *tar.Header, data io.Reader) (io.Reader, error) {
	if header.Typeflag != tar.TypeReg || header.Size > truststore.MaxSize {
		return data, nil
	}
	f.buffer = slices.Grow(f.buffer[:0], int(header.Size))[:header.Size]
	if _, err := io.ReadFull(data, f.buffer); err != nil {
		return nil, err
	}
	content := withoutGuestCA(f.buffer)
	header.Size = int64(len(content))
	return bytes.NewReader(content), nil
}

func withoutGuestCA(content []byte) []byte {
	switch {
	case bytes.HasPrefix(content, []byte(truststore.JKSHeader)):
		return cleanKeystore(content)
	case bytes.HasPrefix(content, []byte(`{"CACertificates":`)):
		return cleanBrowserPolicy(content)
	case bytes.IndexByte(content, 0) >= 0: // to cut a piece from a program or an archive would break it
		return content
	}
	return cleanBundle(content)
}

func isGuestCA(der []byte) bool {
	if !bytes.Contains(der, []byte(truststore.CAName)) {
		return false
	}
	certificate, err := x509.ParseCertificate(der)
	return err == nil && certificate.Subject.CommonName == truststore.CAName
}

// cleanBundle keeps every other byte as it is.
func cleanBundle(bundle []byte) []byte {
	begin := []byte("-----BEGIN CERTIFICATE-----")
	if !bytes.Contains(bundle, begin) {
		return bundle
	}
	var kept []byte
	first := true
	for piece := range bytes.SplitSeq(bundle, begin) {
		if !first {
			piece = slices.Concat(begin, piece)
		}
		first = false
		if block, rest := pem.Decode(piece); block != nil && block.Type == "CERTIFICATE" && isGuestCA(block.Bytes) {
			kept, piece = bytes.TrimSuffix(kept, []byte(truststore.CALabel)), rest
		}
		kept = append(kept, piece...)
	}
	return kept
}

// cleanBrowserPolicy is for the file that a guest writes for Chromium.
func cleanBrowserPolicy(content []byte) []byte {
	var policy map[string][][]byte
	if json.Unmarshal(content, &policy) != nil || !slices.ContainsFunc(policy["CACertificates"], isGuestCA) {
		return content
	}
	policy["CACertificates"] = slices.DeleteFunc(policy["CACertificates"], isGuestCA)
	cleaned, _ := json.Marshal(policy) // it has only bytes
	return cleaned
}
