package text

import (
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns a file's text without its byte-order mark. UTF-16 with a mark becomes UTF-8, and all else is left as it is.
func Decode(file []byte) string {
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), file) // it replaces what it cannot read
	return string(decoded)
}

// NewReader is Decode for a stream.
func NewReader(file io.Reader) io.Reader {
	return transform.NewReader(file, unicode.BOMOverride(transform.Nop))
}
