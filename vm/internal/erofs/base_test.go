package erofs

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	reference "github.com/erofs/go-erofs"
)

func grantAll(int64) error { return nil }

func deletion(name string) item { return item{Header: tar.Header{Typeflag: tar.TypeChar, Name: name}} }

func imageOf(t *testing.T, items []item) []byte { return must(os.ReadFile(must(write(t, items)))) }

func extend(t *testing.T, image []byte, claim func(int64) error, changes ...item) ([]byte, error) {
	file := must(os.Create(filepath.Join(t.TempDir(), "extended")))
	defer file.Close()
	w := NewWriter(file, 16<<20)
	if err := w.Extend(bytes.NewReader(image), claim); err != nil {
		return nil, err
	}
	w.NextLayer()
	for _, it := range changes {
		if err := w.AddChange(&it.Header, strings.NewReader(it.content)); err != nil {
			return nil, err
		}
	}
	if _, err := w.Finish(); err != nil {
		return nil, err
	}
	return os.ReadFile(file.Name())
}

func everyKind() []item {
	items := []item{
		with("./", "user.root", "1"), with("ping=program", capabilityName, netRaw), parse("d/again=>ping"), parse("empty"), parse("l->d"),
		parse("long->" + strings.Repeat("t", maxPath)), parse("large=" + strings.Repeat("x", 600_000)), with("e/", "user.a", strings.Repeat("v", 5000)),
		{Header: tar.Header{Typeflag: tar.TypeBlock, Name: "block", Mode: 0o4600, Devmajor: 259, Devminor: 0x12345, Uid: 100_000, Gid: 7}},
		{Header: tar.Header{Typeflag: tar.TypeFifo, Name: "fifo", ModTime: time.Unix(5_000_000_000, 123)}},
	}
	for i := range 400 {
		items = append(items, parse(fmt.Sprintf("many/%d=%d", i, i)))
	}
	return items
}

func TestExtendingByNothingGivesTheSameBytes(t *testing.T) {
	image := imageOf(t, everyKind())
	if !bytes.Equal(must(extend(t, image, grantAll)), image) {
		t.Error("the image changed")
	}
}

func TestChangesToABase(t *testing.T) {
	base := imageOf(t, layersOf("a=secret b=kept c=>b d/x=secret e/x=secret f/x=kept g=kept h/x=secret i=kept notes=kept")[0])
	changes := append([]item{deletion("d"), deletion("e"), deletion("b"), deletion("none")},
		layersOf("a=new e/ e/y=new f/ f/y=new h=new j=>a .wh.notes=new")[0]...)
	image := must(extend(t, base, grantAll, changes...))
	root := must(reference.Open(bytes.NewReader(image)))
	const want = ".wh.notes=new a=new c=kept e/ e/y=new f/ f/x=kept f/y=new g=kept h=new i=kept j=new notes=kept"
	if got := list(root); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if links := []int{stat(root, "c").Nlink, stat(root, "a").Nlink}; !reflect.DeepEqual(links, []int{1, 2}) {
		t.Errorf("the files have %v links", links)
	}
	// The superblock, ten files and the table.
	if bytes.Contains(image, []byte("secret")) || len(image) != 12*blockSize {
		t.Errorf("what was removed is still there, or takes room: the image has %d blocks", len(image)/blockSize)
	}
}

func TestTheCopyOfABaseIsClaimed(t *testing.T) {
	base, full := imageOf(t, layersOf("a=1 b=2")[0]), errors.New("full")
	var claimed int64
	must(extend(t, base, func(bytes int64) error { claimed += bytes; return nil }))
	if _, err := extend(t, base, func(int64) error { return full }); !errors.Is(err, full) || claimed != 2*blockSize {
		t.Errorf("got %v, and %d bytes claimed", err, claimed)
	}
}

func TestADamagedBaseIsRefused(t *testing.T) {
	image := imageOf(t, layersOf("d/f=1")[0])
	table := int(le.Uint32(image[superblockOffset+40:])) * blockSize
	root := table + inodeSize
	changed := func(offset int, to ...byte) []byte {
		b := bytes.Clone(image)
		copy(b[offset:], to)
		return b
	}
	for name, damaged := range map[string][]byte{
		"cut short":           image[:table],
		"another format":      changed(superblockOffset, 0),
		"a compact inode":     changed(root, 0),
		"a huge folder":       changed(root+8, 0, 0, 0, 0, 0, 1),
		"a name out of place": changed(root+inodeSize+8, 0xff, 0xff),
		"a loop of folders":   changed(root+inodeSize+2*direntSize, inodeSize/slotSize),
	} {
		if _, err := extend(t, damaged, grantAll); err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}

func TestMakeFolder(t *testing.T) {
	file := must(os.Create(filepath.Join(t.TempDir(), "image")))
	defer file.Close()
	w := NewWriter(file, 1<<20)
	for _, it := range append(layersOf("f=1 l->real")[0], item{Header: tar.Header{Typeflag: tar.TypeDir, Name: "own", Uid: 7}}) {
		must(0, w.Add(&it.Header, strings.NewReader(it.content)))
	}
	for _, name := range []string{"/a/b", "own", "/f", "/f/x", "/l/x", "/", "../c"} {
		must(0, w.MakeFolder(name))
	}
	must(w.Finish())
	root := must(reference.Open(file))
	if got := list(root); got != "a/ a/b/ c/ f=1 l->real own/ real/ real/x/" || stat(root, "own").UID != 7 {
		t.Errorf("got %q, and the owner %d", got, stat(root, "own").UID)
	}
}
