package archive

import (
	"archive/tar"
	"bytes"
	"path"
	"path/filepath"
	"strings"
	"testing"
)

// Both a tar and a list in tarOf's spelling are tried, since a fuzzer seldom gets a header's checksum right.
func FuzzSift(f *testing.F) {
	f.Add("a/ a/b=c a/l->../a ../x=y h=>a/b", tarOf("a=b").Bytes())
	f.Fuzz(func(t *testing.T, list string, raw []byte) {
		const limit = 64 << 10
		inputs := [][]byte{raw}
		entries := strings.Fields(list)
		if !strings.Contains(list, "\x00") && !strings.Contains(list, "/=") {
			inputs = append(inputs, tarOf(entries...).Bytes())
		}
		for _, input := range inputs {
			var sifted bytes.Buffer
			kept, err := Sift(&sifted, bytes.NewReader(input), limit, func(string, string) {})
			if sifted.Len() > limit+1024 {
				t.Fatalf("it wrote %d bytes", sifted.Len())
			}
			for in := tar.NewReader(&sifted); err == nil && kept > 0; kept-- {
				h := must(in.Next())
				link := h.Typeflag == tar.TypeSymlink
				if !filepath.IsLocal(h.Name) || h.Mode&^0o755 != 0 || !link && h.Typeflag != tar.TypeReg && h.Typeflag != tar.TypeDir ||
					link && (path.IsAbs(h.Linkname) || !filepath.IsLocal(path.Join(path.Dir(h.Name), h.Linkname))) {
					t.Fatalf("it kept %+v", h)
				}
			}
		}
	})
}
