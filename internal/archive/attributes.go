package archive

import (
	"archive/tar"
	"errors"
	"strings"

	"golang.org/x/sys/unix"
)

// addAttributes gives header the extended attributes of a file, in the records that tar and OCI layers use.
func addAttributes(header *tar.Header, file string) error {
	names, err := readSized(func(into []byte) (int, error) { return unix.Llistxattr(file, into) })
	if errors.Is(err, unix.ENOTSUP) {
		return nil
	}
	for name := range strings.FieldsFuncSeq(names, func(r rune) bool { return r == 0 }) {
		value, err := readSized(func(into []byte) (int, error) { return unix.Lgetxattr(file, name, into) })
		if err != nil {
			return err
		}
		if header.PAXRecords == nil {
			header.PAXRecords = map[string]string{}
		}
		header.PAXRecords["SCHILY.xattr."+name] = value
	}
	return err
}

// readSized makes a call that tells its size when it is given no buffer.
func readSized(read func(into []byte) (int, error)) (string, error) {
	size, err := read(nil)
	if err != nil || size == 0 {
		return "", err
	}
	value := make([]byte, size)
	size, err = read(value)
	return string(value[:max(size, 0)]), err
}
