package oci

import (
	"cmp"
	"io/fs"
	"strings"
	"testing"

	"github.com/hutch/hutch/vm/image"
)

func wantReadable(t *testing.T, img image.Image) {
	if err := fs.WalkDir(mount(t, img), ".", func(_ string, _ fs.DirEntry, err error) error { return err }); err != nil {
		t.Fatalf("another reader of EROFS cannot list the image: %v", err)
	}
}

// receive also checks that a refusal leaves no file.
func FuzzReceive(f *testing.F) {
	layer := frame(frameLayer, "") + frame(frameData, files{"a/b": "c"}.tar()) + frame(frameVerified, "")
	f.Add(streamMagic + frame(frameMeta, `{"arch":"arm64"}`) + layer + frame(frameEnd, ""))
	f.Fuzz(func(t *testing.T, stream string) {
		if img, err := receive(t, strings.NewReader(stream)); err == nil {
			wantReadable(t, img)
		}
	})
}

// The parts are put together here, since a fuzzer would not get their digests right.
func FuzzArchive(f *testing.F) {
	layer := files{"a": "b"}.tar()
	f.Add("a/b", "a/.wh.b", "", "")
	f.Add("a", "b", configOf("arm64", layer), `{"manifests":[{"digest":"sha256:00"}]}`)
	f.Fuzz(func(t *testing.T, lower, upper, config, index string) {
		if names := lower + " " + upper + " "; strings.Contains(names, "\x00") || strings.Contains(names, "/ ") {
			return // no tar can hold such a file
		}
		layers := []string{files{lower: "1"}.tar(), files{upper: "2"}.tar()}
		layout := layoutOf(cmp.Or(config, configOf("arm64", layers...)), layers...)
		layout["index.json"] = cmp.Or(index, layout["index.json"])
		if img, err := importPath(t, fileOf(t, layout.tar())); err == nil {
			wantReadable(t, img)
		}
	})
}
