// Package s3 turns the ways in which clients upload an object into one plain PUT, which can be shown, stored and signed later.
package s3

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const maxTrailers = 4 << 10

// IsChunked reports whether a request's body is in aws-chunked form.
func IsChunked(header http.Header) bool {
	return strings.HasPrefix(header.Get("X-Amz-Content-Sha256"), "STREAMING-") && !strings.HasSuffix(header.Get("X-Amz-Content-Sha256"), "-EVENTS")
}

// Unchunk returns the content of such a body, without the chunks' signatures, and its length. It makes header that of a
// plain request. Once the content has been read to its end, header also has the checksum that followed it.
func Unchunk(body io.Reader, header http.Header) (io.Reader, int64, error) {
	length, err := strconv.ParseInt(header.Get("X-Amz-Decoded-Content-Length"), 10, 64)
	if err != nil || length < 0 {
		length = -1
	}
	if err != nil && header.Get("X-Amz-Decoded-Content-Length") != "" {
		return nil, 0, errors.New("X-Amz-Decoded-Content-Length is not a number (send the content's length in bytes)")
	}
	encodings := strings.FieldsFunc(strings.Join(header.Values("Content-Encoding"), ","), func(r rune) bool { return r == ',' || r == ' ' })
	encodings = slices.DeleteFunc(encodings, func(name string) bool { return strings.EqualFold(name, "aws-chunked") })
	for _, name := range []string{"Content-Encoding", "X-Amz-Decoded-Content-Length", "X-Amz-Trailer"} {
		header.Del(name)
	}
	if len(encodings) > 0 {
		header.Set("Content-Encoding", strings.Join(encodings, ","))
	}
	framed := bufio.NewReader(body)
	return &unchunker{framed: framed, content: httputil.NewChunkedReader(framed), header: header, announced: length}, length, nil
}

type unchunker struct {
	framed          *bufio.Reader
	content         io.Reader // reads framed
	header          http.Header
	announced, read int64 // announced is negative if unknown
}

// ErrFraming marks a body that is not what its headers say.
var ErrFraming = errors.New("the body is not valid aws-chunked")

func (u *unchunker) Read(p []byte) (int, error) {
	n, err := u.content.Read(p)
	u.read += int64(n)
	if err == io.EOF { //nolint:errorlint // a reader gives that very value
		err = u.finish()
	}
	if err != nil && err != io.EOF { //nolint:errorlint // likewise
		err = fmt.Errorf("%w: %w", ErrFraming, err)
	}
	return n, err
}

// checksum is the one kind of trailer that is taken. Any other header would arrive after the request was judged.
var checksum = regexp.MustCompile(`^((?i)x-amz-checksum-[a-z0-9]{1,16}): *([A-Za-z0-9+/=]{1,128})$`)

func (u *unchunker) finish() error {
	if u.announced >= 0 && u.read != u.announced {
		return fmt.Errorf("it has %d bytes, and announces %d", u.read, u.announced)
	}
	trailers, err := io.ReadAll(io.LimitReader(u.framed, maxTrailers+1))
	if err != nil {
		return err
	}
	for line := range strings.Lines(string(trailers)) {
		line = strings.TrimSpace(line)
		if field := checksum.FindStringSubmatch(line); field != nil && len(trailers) <= maxTrailers {
			u.header.Set(field[1], field[2])
		} else if line != "" && !strings.HasPrefix(line, "x-amz-trailer-signature:") || len(trailers) > maxTrailers {
			return fmt.Errorf("%.40q follows it, which is no checksum", line)
		}
	}
	return io.EOF
}
