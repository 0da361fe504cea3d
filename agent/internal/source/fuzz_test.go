package source

import (
	"bytes"
	"encoding/json"
	"errors"
	"image"
	"image/jpeg"
	"image/png"
	"io"
	"slices"
	"testing"
)

// What is whole stays so when more follows, and a picture that Go's encoders cut short is never whole.
func FuzzTruncation(f *testing.F) {
	f.Add([]byte("\xff\xd8\xff\xe0\x00\x04\xff\xd9\xff\xd9"), uint16(200))
	f.Add([]byte("\x89PNG\r\n\x1a\n\x00\x00\x00\x00IENDabcd"), uint16(40))
	f.Add([]byte(`{"a": [1]}`), uint16(9))
	f.Fuzz(func(t *testing.T, content []byte, cut uint16) {
		judge := func(name string, content []byte) string {
			return signOfTruncation(name, io.NewSectionReader(bytes.NewReader(content), 0, int64(len(content))))
		}
		if len(content) >= 8 && judge("a", content) == "" && judge("a", slices.Concat(content, content)) != "" {
			t.Fatal("more bytes made it cut")
		}
		if why := judge("a.json", content); json.Valid(content) && why != "" {
			t.Fatal(why)
		}
		picture := image.NewGray(image.Rect(0, 0, 8, 8))
		copy(picture.Pix, content)
		var asJPEG, asPNG bytes.Buffer
		if err := errors.Join(jpeg.Encode(&asJPEG, picture, nil), png.Encode(&asPNG, picture)); err != nil {
			t.Fatal(err)
		}
		for _, whole := range [][]byte{asJPEG.Bytes(), asPNG.Bytes()} {
			if part := whole[:max(8, int(cut)%len(whole))]; judge("a", whole) != "" || judge("a", part) == "" {
				t.Fatalf("%q is misjudged, whole or at %d bytes", whole, len(part))
			}
		}
	})
}
