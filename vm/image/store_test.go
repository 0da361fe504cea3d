package image

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"github.com/hutch/hutch/internal/durable"
)

const testLimit = 1 << 20

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func tarOf(name, content string) string {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	check(w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))}))
	must(io.WriteString(w, content))
	check(w.Close())
	return out.String()
}

func oneLayer(r io.Reader) iter.Seq2[io.Reader, error] {
	return func(yield func(io.Reader, error) bool) { yield(r, nil) }
}

func add(s *Store, name, content string) (Image, error) {
	meta := Image{Name: name, Arch: "arm64", Source: "test", Config: Config{Env: []string{"A=b"}, WorkingDir: "/srv"}}
	return s.Import(context.Background(), meta, testLimit, oneLayer(strings.NewReader(tarOf("file", content))))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}

func TestImportAndGet(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "not", "yet")
	for _, name := range []string{"tools", "registry.test:5000/a/../b:v1", "[::1]:5000/a", strings.Repeat("long/", 100)} {
		img := must(add(NewStore(dir, ""), name, "x"))
		if got := must(NewStore(dir, "").Get(name)); !reflect.DeepEqual(got, img) {
			t.Errorf("got %+v, want %+v", got, img)
		}
		data := must(os.ReadFile(img.Path))
		if img.Digest != fmt.Sprintf("sha256:%x", sha256.Sum256(data)) || img.Size != int64(len(data)) {
			t.Errorf("%+v does not describe its file", img)
		}
	}
	for _, entry := range must(os.ReadDir(dir)) {
		if mode := must(entry.Info()).Mode(); mode != 0o600 {
			t.Errorf("%s has mode %v", entry.Name(), mode)
		}
	}
	for _, name := range []string{"", "../x", "-x", "a b", "a\n", strings.Repeat("a", 513)} {
		_, err := add(NewStore(dir, ""), name, "x")
		wantError(t, err, "bad image name")
	}
}

func TestFileGoesWithItsLastName(t *testing.T) {
	s := NewStore(t.TempDir(), "")
	first := must(add(s, "a", "same"))
	must(add(s, "b", "same"))
	check(s.Remove("a"))
	if !exists(first.Path) {
		t.Fatal("the file went while it had a name")
	}
	must(add(s, "b", "other"))
	if exists(first.Path) {
		t.Error("a replaced file stayed")
	}
	check(s.Remove("b"))
	if left := must(os.ReadDir(s.dir)); len(left) > 0 {
		t.Errorf("%v stayed", left)
	}
	if err := s.Remove("b"); !errors.Is(err, ErrNotFound) {
		t.Errorf("removing twice gave %v", err)
	}
}

func TestBuiltIns(t *testing.T) {
	builtIns, dir := t.TempDir(), t.TempDir()
	want := must(add(NewStore(builtIns, ""), "base", "ours"))
	must(add(NewStore(dir, ""), "base", "from before it was built in"))
	s := NewStore(dir, builtIns)
	must(add(s, "app", "x"))

	if got := must(s.Get("base")); !got.BuiltIn || got.Path != want.Path {
		t.Errorf("got %+v", got)
	}
	if list := must(s.List()); len(list) != 2 || list[0].Name != "app" || list[0].BuiltIn || !list[1].BuiltIn {
		t.Errorf("got %+v", list)
	}
	_, err := add(s, "base", "x")
	wantError(t, err, "cannot be replaced")
	wantError(t, s.Remove("base"), "cannot be removed")
	_, err = s.Get("bass")
	wantError(t, err, "app, base")
	if !errors.Is(err, ErrNotFound) {
		t.Errorf("%v is not ErrNotFound", err)
	}
}

func sparseTar(t *testing.T, format string) io.Reader {
	dir := t.TempDir()
	check(os.WriteFile(filepath.Join(dir, "holes"), nil, 0o644))
	check(os.Truncate(filepath.Join(dir, "holes"), 64*testLimit))
	return bytes.NewReader(must(exec.Command("tar", "-cSf-", "--format", format, "-C", dir, "holes").Output()))
}

func TestRefusalLeavesTheOldImageAndNothingElse(t *testing.T) {
	s := NewStore(t.TempDir(), "")
	old := must(add(s, "app", "old"))
	good := tarOf("file", "new")
	text := func(s string) iter.Seq2[io.Reader, error] { return oneLayer(strings.NewReader(s)) }
	for _, c := range []struct {
		layers iter.Seq2[io.Reader, error]
		want   string
	}{
		{text(tarOf("../x", "")), `"../x": the path climbs out`},
		{text(good[:513]), "damaged tar"},
		{text("X" + good[1:]), "damaged tar"},
		{text(good + good), "damaged tar"},
		{text(tarOf("big", strings.Repeat("x", testLimit))), "limit is 1MiB (raise limits.image"},
		{text(good + string(make([]byte, testLimit))), "too large"},
		{oneLayer(sparseTar(t, "gnu")), "too large"},
		{oneLayer(sparseTar(t, "pax")), "too large"},
		{oneLayer(io.MultiReader(strings.NewReader(good), iotest.ErrReader(errors.New("wrong digest")))), "wrong digest"},
		{func(yield func(io.Reader, error) bool) { yield(nil, errors.New("no layer")) }, "no layer"},
	} {
		_, err := s.Import(t.Context(), Image{Name: "app"}, testLimit, c.layers)
		wantError(t, err, c.want)
		if left := must(os.ReadDir(s.dir)); len(left) != 2 || must(s.Get("app")).Digest != old.Digest {
			t.Errorf("%v left %v", err, left)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := s.Import(ctx, Image{Name: "app"}, testLimit, text(good)); !errors.Is(err, context.Canceled) {
		t.Errorf("after cancel: %v", err)
	}
}

func TestSweepSparesAnImportUnderWay(t *testing.T) {
	s := NewStore(t.TempDir(), "")
	stale := []string{filepath.Join(s.dir, durable.TempPrefix+"1"), filepath.Join(s.dir, "00"+fileSuffix)}
	_, err := s.Import(t.Context(), Image{Name: "app"}, testLimit, func(func(io.Reader, error) bool) {
		for _, path := range stale {
			check(os.WriteFile(path, nil, 0o600))
		}
		NewStore(s.dir, "")
		if exists(stale[0]) || exists(stale[1]) {
			t.Error("what a crash left was not swept")
		}
	})
	if err != nil {
		t.Error(err)
	}
}

func TestDamage(t *testing.T) {
	s := NewStore(t.TempDir(), "")
	img := must(add(s, "app", "x"))
	other := must(add(s, "other", "y"))
	for content, want := range map[string]string{"\x00": "damaged", `{"format":1,"digest":"../x"}`: "damaged", `{"format":2}`: "upgrade hutch"} {
		check(os.WriteFile(recordPath(s.dir, "app"), []byte(content), 0o600))
		_, err := NewStore(s.dir, "").Get("app")
		wantError(t, err, want)
		if list, err := s.List(); err == nil || len(list) != 1 || !exists(img.Path) {
			t.Errorf("List gave %v and %v, or the file was swept", list, err)
		}
	}
	check(s.Remove("app"))
	check(os.Truncate(other.Path, 1))
	_, err := s.Get("other")
	wantError(t, err, "cut short")
}

func TestConcurrentChanges(t *testing.T) {
	s := NewStore(t.TempDir(), "")
	var group sync.WaitGroup
	for i := range 4 {
		group.Go(func() {
			name := fmt.Sprint("image", i)
			for range 5 {
				_, addErr := add(s, name, "the same file")
				_, getErr := s.Get(name)
				if err := errors.Join(addErr, getErr, s.Remove(name)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	group.Wait()
}
