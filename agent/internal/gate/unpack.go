package gate

import (
	"bufio"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
)

// notEncodings are what servers put in Content-Encoding for a body that has none.
var notEncodings = []string{"", "identity", "none", "binary", "7bit", "8bit", "utf-8", "utf8"}

// encodingOf returns "" for a plain body.
func encodingOf(header http.Header) string {
	var encodings []string
	for word := range strings.SplitSeq(strings.Join(header.Values("Content-Encoding"), ","), ",") {
		word = strings.ToLower(strings.TrimSpace(word))
		if !slices.Contains(notEncodings, word) {
			encodings = append(encodings, word)
		}
	}
	return strings.Join(encodings, ", ")
}

func canUnpack(encoding string) bool {
	return encoding == "gzip" || encoding == "x-gzip" || encoding == "deflate"
}

// unpacker gives the content of a compressed body. What is not compressed after all, such as
// the padding after an archive, comes as it is. It takes from packed only what it has unpacked.
type unpacker struct {
	packed  *bufio.Reader
	deflate bool // the next part is deflate, not gzip
	part    io.Reader
	gzip    gzip.Reader
}

func newUnpacker(encoding string, body io.Reader) *unpacker {
	return &unpacker{packed: bufio.NewReaderSize(body, unpackPiece), deflate: encoding == "deflate"}
}

// unpackPiece is deflate's window, which is the most that one step of unpacking gives.
const unpackPiece = 32 << 10

func (u *unpacker) Read(p []byte) (int, error) {
	if u.part == nil {
		if err := u.openPart(); err != nil {
			return 0, err
		}
	}
	n, err := u.part.Read(p)
	if errors.Is(err, io.EOF) {
		u.part = nil
		return n, nil
	}
	if err != nil {
		return n, fmt.Errorf("unpack the reply: %w", err)
	}
	return n, nil
}

// openPart returns io.EOF at the end of the body.
func (u *unpacker) openPart() error {
	magic, err := u.packed.Peek(2)
	if len(magic) == 0 || err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	isZlib := len(magic) == 2 && magic[0]&0x0f == 8 && (int(magic[0])<<8|int(magic[1]))%31 == 0
	part, err := io.Reader(u.packed), nil
	switch {
	case string(magic) == "\x1f\x8b":
		part, err = &u.gzip, u.gzip.Reset(u.packed)
		u.gzip.Multistream(false) // otherwise it holds back the end of one part until the next has begun
	case u.deflate && isZlib:
		part, err = zlib.NewReader(u.packed)
	case u.deflate:
		part = flate.NewReader(u.packed)
	}
	if err != nil {
		return fmt.Errorf("unpack the reply: %s", err.Error()) // not wrapped, so that no io.EOF in it passes for the end
	}
	u.part, u.deflate = part, false
	return nil
}

// unpackReply makes a reply give the content of its body, if it is compressed.
func unpackReply(reply *http.Response) {
	encoding := encodingOf(reply.Header)
	if !canUnpack(encoding) {
		return
	}
	reply.Body, reply.ContentLength = readCloser{newUnpacker(encoding, reply.Body), reply.Body}, -1
	reply.Header.Del("Content-Encoding")
}

type readCloser struct {
	io.Reader
	io.Closer
}
