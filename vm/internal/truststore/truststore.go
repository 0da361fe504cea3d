// Package truststore has what a guest, which adds its CA to trust stores, shares with a commit, which takes it out again.
package truststore

import (
	"bytes"
	"crypto/sha1"
	"encoding/binary"
	"slices"
)

const (
	// CAName is the common name of every guest's CA.
	CAName = "hutch guest CA"
	// CALabel stands above that CA in a PEM bundle.
	CALabel = "\n# " + CAName + "\n"
	// MaxSize is the largest file that is taken for a trust store.
	MaxSize = 4 << 20
	// JKSHeader starts a JKS file, which every Java reads. A count, the entries and a digest follow.
	JKSHeader = "\xfe\xed\xfe\xed\x00\x00\x00\x02"
)

// SealJKS returns the JKS file of some entries, under Java's default password.
func SealJKS(count uint32, entries []byte) []byte {
	file := append(binary.BigEndian.AppendUint32([]byte(JKSHeader), count), entries...)
	return append(file, jksDigest(file)...)
}

// OpenJKS is the inverse of SealJKS. It refuses a file that has a password of its own.
func OpenJKS(file []byte) (count uint32, entries []byte, ok bool) {
	start, end := len(JKSHeader)+4, len(file)-sha1.Size
	if end < start || !bytes.HasPrefix(file, []byte(JKSHeader)) || !bytes.Equal(jksDigest(file[:end]), file[end:]) {
		return 0, nil, false
	}
	return binary.BigEndian.Uint32(file[len(JKSHeader):]), file[start:end:end], true
}

func jksDigest(file []byte) []byte {
	const password, salt = "\x00c\x00h\x00a\x00n\x00g\x00e\x00i\x00t", "Mighty Aphrodite" // Java's default as UTF-16, and the format's constant
	digest := sha1.Sum(slices.Concat([]byte(password+salt), file))
	return digest[:]
}
