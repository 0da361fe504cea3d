package archive

import (
	"archive/tar"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	check(errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "200"), flag.Set("rapid.nofailfile", "true")))
	os.Exit(m.Run())
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// tarOf takes entries spelt "folder/", "file=content", "link->target" and "hard=>target".
func tarOf(entries ...string) *bytes.Buffer {
	var packed bytes.Buffer
	out := tar.NewWriter(&packed)
	for _, entry := range entries {
		header, content := &tar.Header{Typeflag: tar.TypeDir, Name: entry, Mode: 0o6777}, ""
		if name, target, ok := strings.Cut(entry, "->"); ok {
			header.Typeflag, header.Name, header.Linkname = tar.TypeSymlink, name, target
		} else if name, target, ok := strings.Cut(entry, "=>"); ok {
			header.Typeflag, header.Name, header.Linkname = tar.TypeLink, name, target
		} else if header.Name, content, ok = strings.Cut(entry, "="); ok {
			header.Typeflag, header.Size = tar.TypeReg, int64(len(content))
		}
		check(out.WriteHeader(header))
		must(io.WriteString(out, content))
	}
	check(out.Close())
	return &packed
}

// listing spells a folder's contents as tarOf does.
func listing(dir string) string {
	var entries []string
	check(filepath.WalkDir(dir, func(file string, entry fs.DirEntry, err error) error {
		switch name := must(filepath.Rel(dir, file)); {
		case err != nil || name == ".":
		case entry.IsDir():
			entries = append(entries, name+"/")
		case entry.Type() == fs.ModeSymlink:
			entries = append(entries, name+"->"+must(os.Readlink(file)))
		default:
			entries = append(entries, name+"="+string(must(os.ReadFile(file))))
		}
		return err
	}))
	return strings.Join(entries, " ")
}

func TestPackAndUnpack(t *testing.T) {
	const tree = "d/ d/e/ d/f=1 empty= link->d/f"
	source := t.TempDir()
	check(Unpack(tarOf(strings.Fields(tree+" skipped/x=2")...), source, nil))
	check(os.Link(filepath.Join(source, "d/f"), filepath.Join(source, "twin")))
	for _, row := range []struct{ add, name, as, want string }{
		{".", ".", ".", tree + " twin=1"},
		{"d", "d", "new", "new/ new/e/ new/f=1"},
		{"link", "link", "copy", "copy=1"},
	} {
		var packed bytes.Buffer
		packer, dir := NewPacker(&packed), t.TempDir()
		packer.Skip = func(path string, _ os.DirEntry) (bool, error) { return filepath.Base(path) == "skipped", nil }
		check(errors.Join(packer.Add(filepath.Join(source, row.add), row.name), packer.Close()))
		check(Unpacker{Rename: row.as}.Unpack(&packed, dir))
		if got := listing(dir); got != row.want {
			t.Errorf("got %s, want %s", got, row.want)
		}
	}
}

func TestSiftDropsWhatCouldLeave(t *testing.T) {
	var sifted bytes.Buffer
	var dropped []string
	kept := must(Sift(&sifted, tarOf("d/f=1", "../up=1", "/root=1", "d/ok->../d/f", "d/out->../..", "abs->/x", "d/top->..", "chain->d/top/..", "hard=>d/f",
		strings.Repeat("a/", maxDepth)+"deep=1", "long->"+strings.Repeat("a", maxPath+1)),
		1<<20, func(name, _ string) { dropped = append(dropped, filepath.Base(name)) }))
	dir := t.TempDir()
	check(Unpack(&sifted, dir, nil))
	if got, want := fmt.Sprint(kept, " ", listing(dir), " ", dropped), "3 d/ d/f=1 d/ok->../d/f d/top->.. [up root out abs chain hard deep long]"; got != want {
		t.Errorf("got %.200s, want %s", got, want)
	}
	if mode := must(os.Stat(filepath.Join(dir, "d/f"))).Mode(); mode&^0o755 != 0 {
		t.Errorf("the mode is %v", mode)
	}
}

func TestSiftChargesForAllThatTakesRoom(t *testing.T) {
	const limit = 10 * entryCost
	sift := func(packed io.Reader) error {
		_, err := Sift(io.Discard, packed, limit, func(string, string) {})
		return err
	}
	check(sift(tarOf("a/", "a/b/", "a/b/c/", "a/b/c/1=", "a/b/c/2=", "a/b/c/3=", "a/b/4=", "a/5=")))
	for name, packed := range map[string]io.Reader{
		"a large file, by its header alone": io.LimitReader(tarOf("f="+strings.Repeat("x", limit)), 512),
		"many empty files":                  tarOf(strings.Fields(strings.Repeat("f= ", 11))...),
		"many dropped files":                tarOf(strings.Fields(strings.Repeat("../f= ", 11))...),
		"folders that are only implied":     tarOf("a/a/a/a/a/f=", "b/a/a/a/a/f="),
		"long link targets":                 tarOf(strings.Fields(strings.Repeat("l->"+strings.Repeat("t", 4000)+" ", 6))...),
	} {
		if err := sift(packed); !errors.Is(err, ErrTooLarge) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if err := sift(io.LimitReader(tarOf("f=content"), 515)); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a cut file: got %v", err)
	}
}

func TestUnpackNeverWritesThroughALink(t *testing.T) {
	top := t.TempDir()
	out := filepath.Join(top, "out")
	check(Unpack(tarOf("kept=1", "out/soft->../kept", "out/up->.."), top, nil))
	check(os.Link(filepath.Join(top, "kept"), filepath.Join(out, "hard")))
	if err := Unpack(tarOf("soft=2", "hard=3", "up/kept=4"), out, nil); !strings.Contains(fmt.Sprint(err), "in the way") {
		t.Errorf("got %v", err)
	}
	if got := listing(top); got != "kept=1 out/ out/hard=3 out/soft=2 out/up->.." {
		t.Errorf("got %s", got)
	}
}

func TestNothingLeavesTheFolder(t *testing.T) {
	base := must(filepath.EvalSymlinks(t.TempDir()))
	// The folder lies deeper than an entry can climb, so that even a failure stays within base.
	const above = "1/2/3/4/5/6/7/8/9/10/11/12"
	out := filepath.Join(base, above, "out")
	check(os.MkdirAll(filepath.Dir(out), 0o755))
	before := listing(base)
	name, target := rapid.StringMatching(`([ab]/|[ab]/|\./|\.\./){0,2}[abc]`), rapid.StringMatching(`([abc]/|\./|\.\./){0,2}([abc]|\.|\.\.)`)
	entry := rapid.Custom(func(t *rapid.T) string {
		return name.Draw(t, "name") + rapid.SampledFrom([]string{"/", "=", "->", "->", "->", "=>"}).Draw(t, "kind") + target.Draw(t, "rest")
	})
	rapid.Check(t, func(t *rapid.T) {
		entries := rapid.SliceOfN(entry, 1, 6).Draw(t, "entries")
		var sifted bytes.Buffer
		must(Sift(&sifted, tarOf(entries...), 1<<20, func(string, string) {}))
		for _, packed := range []*bytes.Buffer{&sifted, tarOf(entries...)} {
			_ = Unpack(packed, out, nil) // it may stop at a clash, and must be safe up to there
			_ = filepath.WalkDir(out, func(file string, _ fs.DirEntry, _ error) error {
				if leads, err := filepath.EvalSymlinks(file); packed == &sifted && err == nil && !strings.HasPrefix(leads+"/", out+"/") {
					t.Errorf("%s leads to %s", file, leads)
				}
				return nil
			})
			check(os.RemoveAll(out))
			if listing(base) != before {
				t.Fatalf("outside the folder: %s", listing(base))
			}
		}
	})
}
