package durable

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

func TestEitherCopyOfAMirroredFileCanBeDamaged(t *testing.T) {
	m := mirrored(filepath.Join(t.TempDir(), "key.json"))
	if err := errors.Join(m.Write([]byte(`"old"`)), m.Write([]byte(`"new"`))); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{string(m), m.spare(), string(m)} { // each read mends the other
		if err := os.WriteFile(path, make([]byte, 5), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := m.Read(); string(got) != `"new"` || err != nil {
			t.Errorf("with %s zeroed: %q, %v", path, got, err)
		}
	}
}

func TestAMirroredFileThatWasRemovedStaysRemoved(t *testing.T) {
	m := mirrored(filepath.Join(t.TempDir(), "key.json"))
	if err := errors.Join(m.Write([]byte(`"key"`)), os.Remove(string(m))); err != nil {
		t.Fatal(err)
	}
	_, err := m.Read()
	if _, spare := os.Stat(m.spare()); !errors.Is(err, fs.ErrNotExist) || !errors.Is(spare, fs.ErrNotExist) {
		t.Errorf("the file: %v; its spare: %v", err, spare)
	}
}
