package image

import (
	"bytes"
	"crypto/sha1"
	"encoding/binary"
	"slices"
)

// A JKS file, which is Java's trust store, has this header, a count, the entries and a digest.
const jksHeader = "\xfe\xed\xfe\xed\x00\x00\x00\x02"

// jksDigest uses Java's default password, in UTF-16, and a constant of the format.
func jksDigest(file []byte) []byte {
	sum := sha1.Sum(slices.Concat([]byte("\x00c\x00h\x00a\x00n\x00g\x00e\x00i\x00tMighty Aphrodite"), file))
	return sum[:]
}

// cleanKeystore removes the entries of guests' CAs. A store that holds a key or has a password of its own is not the guest's work, and stays.
func cleanKeystore(file []byte) []byte {
	start, end := len(jksHeader)+4, len(file)-sha1.Size
	if end < start || !bytes.Equal(jksDigest(file[:end]), file[end:]) {
		return file
	}
	var count uint32
	var kept []byte
	for entries := file[start:end]; len(entries) > 0; {
		certificate, rest, ok := cutTrustedEntry(entries)
		if !ok {
			return file
		}
		if !isGuestCA(certificate) {
			count, kept = count+1, append(kept, entries[:len(entries)-len(rest)]...)
		}
		entries = rest
	}
	cleaned := append(binary.BigEndian.AppendUint32([]byte(jksHeader), count), kept...)
	return append(cleaned, jksDigest(cleaned)...)
}

// cutTrustedEntry reads a tag, an alias, a date, a type and a certificate.
func cutTrustedEntry(entries []byte) (certificate, rest []byte, ok bool) {
	rest, ok = bytes.CutPrefix(entries, []byte{0, 0, 0, 2})
	take := func(size uint64) (taken []byte) {
		if ok = ok && size <= uint64(len(rest)); !ok {
			return make([]byte, 4)
		}
		taken, rest = rest[:size], rest[size:]
		return taken
	}
	const dateSize = 8
	take(uint64(binary.BigEndian.Uint16(take(2))) + dateSize)
	take(uint64(binary.BigEndian.Uint16(take(2))))
	certificate = take(uint64(binary.BigEndian.Uint32(take(4))))
	return certificate, rest, ok
}
