package image

import (
	"bytes"
	"encoding/binary"

	"github.com/hutch/hutch/vm/internal/truststore"
)

// cleanKeystore removes the entries of guests' CAs. A store that holds a key or has a password of its own is not the guest's work, and stays.
func cleanKeystore(file []byte) []byte {
	_, entries, ok := truststore.OpenJKS(file)
	if !ok {
		return file
	}
	var count uint32
	var kept []byte
	for len(entries) > 0 {
		certificate, rest, ok := cutTrustedEntry(entries)
		if !ok {
			return file
		}
		if !isGuestCA(certificate) {
			count, kept = count+1, append(kept, entries[:len(entries)-len(rest)]...)
		}
		entries = rest
	}
	return truststore.SealJKS(count, kept)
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
