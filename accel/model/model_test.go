package model

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func wantError(t *testing.T, err error, words string) {
	t.Helper()
	if words == "" && err != nil || !strings.Contains(fmt.Sprint(err), words) {
		t.Errorf("got %v, want %q", err, words)
	}
}

func TestLabelsAsPeopleSaveThem(t *testing.T) {
	for file, want := range map[string]string{
		"cat\ndog\n": `["cat" "dog"]`, "\ufeffcat\r\ndog\r\n\r\n": `["cat" "dog"]`, "cat\rdog": `["cat" "dog"]`,
		`["cat", "dog"]`: `["cat" "dog"]`, "a\n \n\nb": `["a" " " "" "b"]`, "0\n180": `["0" "180"]`,
		"\xff\xfec\x00": "not UTF-8", "\n": "no labels", strings.Repeat("a", MaxLabels+1): "larger than 4 MiB",
	} {
		labels, err := ReadLabels(strings.NewReader(file))
		if got := fmt.Sprintf("%q %v", labels, err); !strings.Contains(got, want) {
			t.Errorf("%.20q: got %.80s, want %s", file, got, want)
		}
	}
}

func TestSettingsAreChecked(t *testing.T) {
	s := Settings{File: "Cats.TFLite", Size: "640 × 480", Order: "BGR"}
	if err := s.Validate(); err != nil || s.Format != TFLite || s.Size != "640x480" || s.Order != "bgr" {
		t.Errorf("got %+v, %v", s, err)
	}
	for words, bad := range map[string]Settings{
		"not a size": {Size: "9999x1"}, "one number, or three": {Mean: []Number{1, 2}}, "more than 0": {Std: []Number{0}},
		"did you mean crop?": {Fit: "corp"}, "not a name": {Detector: "../x"},
	} {
		wantError(t, bad.Validate(), words)
	}
}

func TestAddedModels(t *testing.T) {
	dir := t.TempDir()
	r := NewRegistry(dir)
	add := func(name, weights string, rejection error) error {
		_, err := r.Add(name, Settings{}, []string{"cat"}, strings.NewReader(weights), 8, func(*Model) error { return rejection })
		return err
	}
	wantFiles := func(want int) {
		t.Helper()
		if files, _ := os.ReadDir(dir); len(files) != want {
			t.Errorf("the folder holds %v, want %d files", files, want)
		}
	}
	wantError(t, errors.Join(add("a", "old", nil), add("a", "abc", nil), add("b", "abc", nil)), "")
	wantError(t, add("a", "torn", errors.New("it does not load")), "does not load")
	wantError(t, add("a", "123456789", nil), "infer.memory")
	wantError(t, add("a", "", nil), "empty")
	wantError(t, add("../a", "abc", nil), "not a name")
	_, err := r.Add("a", Settings{Labels: "labels.txt"}, nil, nil, 8, nil)
	wantError(t, err, "no paths")
	wantFiles(3)

	wantError(t, r.Remove("b"), "")
	wantError(t, r.Remove("b"), "no model b")
	m, err := NewRegistry(dir).Get(nil, "a")
	if err != nil || m.Digest != "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad" || m.Words[0] != "cat" {
		t.Fatalf("got %+v, %v", m, err)
	}
	wantError(t, os.WriteFile(m.File, []byte("abd"), 0o600), "")
	_, err = m.Open()
	wantError(t, err, "damaged")
	wantError(t, r.Remove("a"), "")
	wantFiles(0)

	wantError(t, os.WriteFile(filepath.Join(dir, "new.json"), []byte(`{"version":2}`), 0o600), "")
	_, err = r.Get(nil, "new")
	wantError(t, err, "version 2")
}

func TestADeclaredModelFollowsItsFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "m.onnx")
	r, declared := NewRegistry(t.TempDir()), Declared{"m": {File: path}}
	_, err := r.Get(declared, "m")
	wantError(t, err, "no such file")
	for _, weights := range []string{"one", "longer"} {
		wantError(t, os.WriteFile(path, []byte(weights), 0o600), "")
		if m, err := r.Get(declared, "m"); err != nil || m.Bytes != int64(len(weights)) {
			t.Errorf("got %+v, %v", m, err)
		}
	}
}
