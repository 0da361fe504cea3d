package erofs

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	reference "github.com/erofs/go-erofs"
	"pgregory.net/rapid"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type item struct {
	tar.Header
	content string
}

// parse reads "folder/", "file=content", "symlink->target" and "link=>target". A bare name is an empty file.
func parse(s string) item {
	if name, target, ok := strings.Cut(s, "->"); ok {
		return item{Header: tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target}}
	}
	if name, target, ok := strings.Cut(s, "=>"); ok {
		return item{Header: tar.Header{Typeflag: tar.TypeLink, Name: name, Linkname: target}}
	}
	if strings.HasSuffix(s, "/") {
		return item{Header: tar.Header{Typeflag: tar.TypeDir, Name: s, Mode: 0o755}}
	}
	name, content, _ := strings.Cut(s, "=")
	return item{tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o644, Size: int64(len(content))}, content}
}

// layersOf reads entries parted by spaces, in layers parted by "|".
func layersOf(s string) (layers [][]item) {
	for layer := range strings.SplitSeq(s, "|") {
		var items []item
		for field := range strings.FieldsSeq(layer) {
			items = append(items, parse(field))
		}
		layers = append(layers, items)
	}
	return layers
}

func write(t *testing.T, layers ...[]item) (path string, err error) {
	file := must(os.Create(filepath.Join(t.TempDir(), "image")))
	defer file.Close()
	w := NewWriter(file, 16<<20)
	for _, layer := range layers {
		w.NextLayer()
		for _, it := range layer {
			if err := w.Add(&it.Header, strings.NewReader(it.content)); err != nil {
				return "", err
			}
		}
	}
	size, err := w.Finish()
	if err == nil && (size%blockSize != 0 || size != must(file.Stat()).Size()) {
		t.Errorf("the size is given as %d", size)
	}
	return file.Name(), err
}

// build writes an image, has fsck.erofs check it, and opens it with a reader that is not ours.
func build(t *testing.T, layers ...[]item) fs.FS {
	t.Helper()
	path := must(write(t, layers...))
	if testing.Short() {
		t.Log("only the Go reader checks the image under -short, since fsck.erofs may not be installed")
	} else if out, err := exec.Command("fsck.erofs", "--extract", path).CombinedOutput(); err != nil || len(out) > 0 {
		t.Fatalf("fsck.erofs (from erofs-utils): %v\n%s", err, out)
	}
	return must(reference.Open(bytes.NewReader(must(os.ReadFile(path)))))
}

// list is the inverse of layersOf, for one layer.
func list(root fs.FS) string {
	var fields []string
	must(0, fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || path == ".":
		case entry.IsDir():
			fields = append(fields, path+"/")
		case entry.Type() == fs.ModeSymlink:
			fields = append(fields, path+"->"+must(fs.ReadLink(root, path)))
		default:
			fields = append(fields, path+"="+string(must(fs.ReadFile(root, path))))
		}
		return err
	}))
	return strings.Join(fields, " ")
}

func stat(root fs.FS, name string) reference.Stat {
	return *must(fs.Lstat(root, name)).Sys().(*reference.Stat)
}

func TestLayers(t *testing.T) {
	for name, c := range map[string]struct{ layers, want string }{
		"empty":                      {"", ""},
		"implicit parents":           {"/a/b/c=1 ./d=2", "a/ a/b/ a/b/c=1 d=2"},
		"names that sort before dot": {"-=1 +=2 z=3", "+=2 -=1 z=3"},
		"overwrite":                  {"a=1 | a=2", "a=2"},
		"folders merge":              {"a/x=1 | a/ a/y=2", "a/ a/x=1 a/y=2"},
		"kinds change":               {"a/x=1 b=2 c->a | a=3 b/ c/", "a=3 b/ c/"},
		"symlinked parent":           {"lib->usr/lib | lib/x=1", "lib->usr/lib usr/ usr/lib/ usr/lib/x=1"},
		"absolute symlink":           {"a/l->/b a/l/x=1", "a/ a/l->/b b/ b/x=1"},
		"symlink stays inside":       {"l->../../b l/x=1", "b/ b/x=1 l->../../b"},
		"symlink is not written to":  {"a=1 l->a | l=2", "a=1 l=2"},
		"whiteout":                   {"a/x=1 b=2 c=3 | .wh.a .wh.b .wh.none no/.wh.x c/.wh.x", "c=3"},
		"whiteout through a symlink": {"a/x=1 l->a | l/.wh.x", "a/ l->a"},
		"whiteout spares its layer":  {"a/x=1 | a/y=2 b=3 .wh.a .wh.b", "a/ a/y=2 b=3"},
		"opaque first":               {"a/x=1 b=1 | a/.wh..wh..opq a/y=2", "a/ a/y=2 b=1"},
		"opaque last":                {"a/d/x=1 a/z=1 | a/d/y=2 a/.wh..wh..opq", "a/ a/d/ a/d/y=2"},
		"opaque twice":               {"a=1 | .wh..wh..opq b=2 | .wh..wh..opq c=3", "c=3"},
		"link outlives its target":   {"a=1 b=>a | .wh.a", "b=1"},
		"overwrite breaks a link":    {"a=1 b=>a | a=2", "a=2 b=1"},
		"link to itself":             {"a=1 a=>a", "a=1"},
		"link over its own folder":   {"d/a=1 d=>d/a", "d=1"},
	} {
		t.Run(name, func(t *testing.T) {
			if got := list(build(t, layersOf(c.layers)...)); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestAttributes(t *testing.T) {
	when := time.Unix(5_000_000_000, 123)
	root := build(t, layersOf("gone=1")[0], []item{
		{Header: tar.Header{Typeflag: tar.TypeDir, Name: "./", Mode: 0o750}},
		{Header: tar.Header{Typeflag: tar.TypeReg, Name: "su", Mode: 0o6755, Uid: 100_000, Gid: 7, ModTime: when}},
		{Header: tar.Header{Typeflag: tar.TypeDir, Name: "tmp", Mode: 0o1777}},
		{Header: tar.Header{Typeflag: tar.TypeChar, Name: "char", Mode: 0o666, Devmajor: 1, Devminor: 3}},
		{Header: tar.Header{Typeflag: tar.TypeBlock, Name: "block", Mode: 0o600, Devmajor: 259, Devminor: 0x12345}},
		{Header: tar.Header{Typeflag: tar.TypeFifo, Name: "fifo", Mode: 0o600}},
		{Header: tar.Header{Typeflag: tar.TypeChar, Name: "gone"}},
		parse("again=>su"),
	})
	for name, want := range map[string]fs.FileMode{
		".": fs.ModeDir | 0o750, "su": fs.ModeSetuid | fs.ModeSetgid | 0o755, "tmp": fs.ModeDir | fs.ModeSticky | 0o777,
		"char": fs.ModeDevice | fs.ModeCharDevice | 0o666, "block": fs.ModeDevice | 0o600, "fifo": fs.ModeNamedPipe | 0o600,
	} {
		if got := stat(root, name).Mode; got != want {
			t.Errorf("%s has mode %v, want %v", name, got, want)
		}
	}
	su := stat(root, "su")
	if su.UID != 100_000 || su.GID != 7 || su.Mtime != 5_000_000_000 || su.MtimeNs != 123 || su.Nlink != 2 || su.Ino != stat(root, "again").Ino {
		t.Errorf("su is %+v", su)
	}
	if device, links := stat(root, "block").Rdev, stat(root, ".").Nlink; device != 0x12310345 || links != 3 {
		t.Errorf("the device is %#x, and the root has %d links", device, links)
	}
	if _, err := fs.Lstat(root, "gone"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("an overlayfs whiteout gave %v", err)
	}
}

func TestSizesAroundBlockEdges(t *testing.T) {
	sizes := rapid.OneOf(rapid.IntRange(1, 100), rapid.IntRange(blockSize-inodeSize-2, blockSize-1),
		rapid.SampledFrom([]int{blockSize, blockSize + 1, 300_000}))
	for seed := range 20 {
		want := map[string]string{}
		var items []item
		for i := range rapid.IntRange(1, 400).Example(seed) {
			name := fmt.Sprintf("%d%s", i, strings.Repeat("n", rapid.IntRange(0, 250).Example(seed*1000+i)))
			size := sizes.Example(seed*1000 + i)
			want[name] = name + "=" + strings.Repeat(string(rune('a'+i%26)), size)
			if i%2 == 0 || i > 40 {
				want[name] = name + "->" + strings.Repeat("t", min(size, maxPath))
			}
			items = append(items, parse(want[name]))
		}
		got := map[string]string{}
		for field := range strings.FieldsSeq(list(build(t, items))) {
			got[parse(field).Name] = field
		}
		if !maps.Equal(got, want) {
			t.Errorf("seed %d: %d entries read back differently", seed, len(want))
		}
	}
}

func TestBigFolderIsDeterministic(t *testing.T) {
	var items []item
	for i := range 5000 {
		items = append(items, parse(fmt.Sprintf("big/%d", i)))
	}
	root := build(t, items)
	for _, it := range items {
		if _, err := fs.Stat(root, it.Name); err != nil {
			t.Fatal(err)
		}
	}
	if !bytes.Equal(must(os.ReadFile(must(write(t, items)))), must(os.ReadFile(must(write(t, items))))) {
		t.Error("the same entries gave different bytes")
	}
}

func TestDeletedDataIsErased(t *testing.T) {
	data := must(os.ReadFile(must(write(t, layersOf("a=secret d/b=secret c=kept e=>c | a=new .wh.d .wh.c")...))))
	if bytes.Contains(data, []byte("secret")) || !bytes.Contains(data, []byte("kept")) {
		t.Error("the wrong data was erased")
	}
}

func TestErasingWithoutHoles(t *testing.T) {
	file := must(os.Create(filepath.Join(t.TempDir(), "image")))
	defer file.Close()
	must(file.WriteString(strings.Repeat("x", 300_002)))
	must(0, NewWriter(file, 0).writeZeros(1, 300_000))
	if got := string(must(os.ReadFile(file.Name()))); got != "x"+string(make([]byte, 300_000))+"x" {
		t.Error("the wrong bytes were zeroed")
	}
}

func TestRefusals(t *testing.T) {
	for layers, want := range map[string]string{
		"../x":                     "climbs out",
		"/a/../../x":               "climbs out",
		"a=>../x":                  "climbs out",
		"a=>b":                     "no such entry",
		"d/ a=>d":                  "it is a folder",
		"a=1 a/b":                  "not a folder",
		"a->b b->a a/x":            "loop of symlinks",
		"a->":                      "target",
		".=1":                      "root must be a folder",
		"a/.wh...":                 "names no entry",
		strings.Repeat("n", 256):   "longer than 255",
		strings.Repeat("n", 5000):  "longer than 4095",
		strings.Repeat("d/", 1500): "deeper than",
	} {
		if _, err := write(t, layersOf(layers)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30s: got %v, want %q", layers, err, want)
		}
	}
	for want, header := range map[string]tar.Header{
		"too large":      {Typeflag: tar.TypeGNUSparse, Name: "a", Size: 1<<63 - 1},
		"unexpected EOF": {Typeflag: tar.TypeReg, Name: "a", Size: 1},
		"owner":          {Typeflag: tar.TypeReg, Name: "a", Uid: -1},
		"device":         {Typeflag: tar.TypeChar, Name: "a", Devmajor: 1 << 12},
		"unknown":        {Typeflag: 'Z', Name: "a"},
	} {
		if _, err := write(t, []item{{Header: header}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestEntriesAreBounded(t *testing.T) {
	for _, it := range []item{parse("a"), parse("a->" + strings.Repeat("t", maxPath))} {
		w := NewWriter(nil, 0)
		var err error
		for i := 0; i <= maxEntries && err == nil; i++ {
			err = w.Add(&it.Header, nil)
		}
		if err == nil || !strings.Contains(err.Error(), "too many entries") {
			t.Errorf("got %v", err)
		}
	}
}
