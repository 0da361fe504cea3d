package preview

import (
	"bytes"
	"compress/gzip"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/hutch/hutch/internal/text"
)

// maxShownBody leaves room on a page for what is said about the body.
const maxShownBody = 60 << 10

// Body shows the body of w, and sends nothing.
func Body(w Write) Preview {
	var p page
	p.add(describeBody(w, maxShownBody))
	return p.preview("")
}

func describeBody(w Write, limit int) string {
	body := w.body()
	if body.Size() == 0 {
		return "[no body]\n"
	}
	size := fmt.Sprintf("%d bytes", body.Size())
	if !isGzip(w.Header) {
		return describe(body, size, limit)
	}
	unzipped, err := gzip.NewReader(body)
	if err != nil {
		return "[marked as gzip, which it is not]\n" + describe(w.body(), size, limit)
	}
	return "[decoded from gzip]\n" + describe(unzipped, size+" of gzip", limit)
}

func isGzip(header http.Header) bool {
	encoding := strings.ToLower(header.Get("Content-Encoding"))
	return encoding == "gzip" || encoding == "x-gzip"
}

// describe shows the start of r, whose whole size is given in words.
func describe(r io.Reader, size string, limit int) string {
	data, cut, err := readUpTo(r, limit)
	if cut {
		data = wholeRunes(data)
	}
	shown := string(data)
	switch odd := oddBytes(data); {
	case odd > len(data)/10:
		start := data[:min(len(data), 256)]
		return fmt.Sprintf("[binary, %s, like %s; only the first %d bytes are shown]\n%s",
			size, http.DetectContentType(data), len(start), hex.Dump(start))
	case odd > 0: // a stray byte must not hide the text around it
		shown = text.Block(shown)
	}
	if err != nil {
		return shown + fmt.Sprintf("\n[cut: the rest cannot be read: %v]\n", err)
	}
	if cut {
		return shown + fmt.Sprintf("\n[cut: only the first %d bytes are shown; the whole is %s]\n", len(data), size)
	}
	return shown
}

// wholeRunes drops a character that a cut has split, which would make text count as damaged.
func wholeRunes(data []byte) []byte {
	for at := len(data) - 1; at >= max(0, len(data)-utf8.UTFMax); at-- {
		if utf8.RuneStart(data[at]) {
			if !utf8.FullRune(data[at:]) {
				return data[:at]
			}
			break
		}
	}
	return data
}

// oddBytes counts the bytes that text would not have.
func oddBytes(data []byte) int {
	odd := bytes.Count(data, []byte{0})
	for len(data) > 0 {
		r, size := utf8.DecodeRune(data)
		if r == utf8.RuneError && size == 1 {
			odd++
		}
		data = data[size:]
	}
	return odd
}

// Publish shows an MQTT publish, whose payload is the body of w.
func Publish(w Write, topic string) Preview {
	var p page
	p.linef("One publish on the broker %s, not retained.", brief(w.URL.Host))
	p.linef("Topic: %s", brief(topic))
	if w.body().Size() == 0 {
		p.linef("The payload is empty.")
	} else {
		p.linef("Payload:")
		p.quote(describeBody(w, maxShownBody))
	}
	return p.preview("")
}
