package main

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/erofs/go-erofs"

	"github.com/hutch/hutch/vm/image"
)

func TestBuild(t *testing.T) {
	root, store := t.TempDir(), filepath.Join(t.TempDir(), "images")
	if err := errors.Join(os.WriteFile(filepath.Join(root, "file"), []byte("x"), 0o644), build("base", "arm64", root, store)); err != nil {
		t.Fatal(err)
	}
	if err := build("broken", "arm64", filepath.Join(root, "missing"), store); err == nil {
		t.Error("a missing folder made an image")
	}
	images, err := image.NewStore(t.TempDir(), store).List()
	if err != nil || len(images) != 1 || !images[0].BuiltIn || images[0].Arch != "arm64" {
		t.Fatalf("got %+v, %v", images, err)
	}
	for path, want := range map[string]fs.FileMode{store: 0o755, images[0].Path: 0o644, filepath.Join(store, "base.json"): 0o644} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s does not have mode %v: %v", path, want, err)
		}
	}
	file, err := os.Open(images[0].Path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	files, err := erofs.Open(file)
	if err != nil {
		t.Fatal(err)
	}
	info, err := fs.Stat(files, "file")
	if err != nil {
		t.Fatal(err)
	}
	if stat := info.Sys().(*erofs.Stat); stat.UID != 0 || stat.GID != 0 {
		t.Errorf("the file belongs to %d:%d", stat.UID, stat.GID)
	}
}
