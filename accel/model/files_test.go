package model

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hutch/hutch/internal/integrity"
	"github.com/hutch/hutch/internal/testonnx"
)

var ones, twos = string(testonnx.Floats(testonnx.Count, 1)), string(testonnx.Floats(testonnx.Count, 2))

// folderWith makes files, and links for contents that start with "-> ".
func folderWith(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		wantError(t, os.MkdirAll(filepath.Dir(path), 0o700), "")
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			wantError(t, os.Symlink(target, path), "")
		} else {
			wantError(t, os.WriteFile(path, []byte(content), 0o600), "")
		}
	}
	return dir
}

func stored(path string) ([]byte, error) {
	var content bytes.Buffer
	err := (&Model{Settings: Settings{File: path, Format: ONNX}}).writeStored(&content)
	return content.Bytes(), err
}

func TestWeightsAreTakenOnlyFromBesideTheModel(t *testing.T) {
	own := string(testonnx.Sum(10, "w"))
	const pointer = "version https://git-lfs.github.com/spec/v1\n"
	for _, c := range []struct {
		files map[string]string
		words string
	}{
		{map[string]string{"a/m": own, "a/w": ones}, ""},
		{map[string]string{"a/m": "-> ../blobs/1", "a/w": "-> ../blobs/2", "blobs/1": own, "blobs/2": ones}, ""},
		{map[string]string{"a/m": "-> ../b/m", "b/m": own, "b/w": ones}, ""},
		{map[string]string{"a": "-> b", "b/m": own, "b/w": ones}, ""},
		{map[string]string{"a/m": own, "a/w": "-> ../w", "w": ones}, "leads out of the model's folder"},
		{map[string]string{"a/m": own, "a/w": "-> next", "a/next": "-> ../w", "w": ones}, "leads out of the model's folder"},
		{map[string]string{"a/m": own, "a/w": "-> .key", "a/.key": ones}, "hidden"},
		{map[string]string{"a/m": own, "w": ones}, "weights w: it is missing"},
		{map[string]string{"a/m": own, "a/w/x": ones}, "not a regular file"},
		{map[string]string{"a/m": own, "a/w": ones[1:]}, "has 131071 bytes, and needs at least 131072"},
		{map[string]string{"a/m": own, "a/w": pointer}, "git lfs pull"},
		{map[string]string{"a/m": pointer}, "git lfs pull"},
	} {
		content, err := stored(folderWith(t, c.files) + "/a/m")
		wantError(t, err, c.words)
		if want := fmt.Sprintf("hutch model 1\n%d\n131072 w\n\n%s%s", len(own), own, ones); err == nil && string(content) != want {
			t.Errorf("it is stored as %.60q", content)
		}
	}
}

func TestAStoredModelSplitsIntoItsFiles(t *testing.T) {
	content := "hutch model 1\n3\n2 a b\n0 c\n\nowndd"
	own, weights, err := Split([]byte(content))
	if got := fmt.Sprintf("%s %q", own, weights); err != nil || got != `own map["a b":"dd" "c":""]` {
		t.Errorf("got %s, %v", got, err)
	}
	for _, bad := range []string{
		content + "d", content[:len(content)-1], content[:18], "hutch model 1\n3\n\nown", "hutch model 1\n9\n-6 a\n\nown",
		strings.Replace(content, "a b", "../", 1), strings.Replace(content, "a b", "c", 1), strings.Replace(content, "3", "+3", 1),
	} {
		_, _, err := Split([]byte(bad))
		wantError(t, err, "does not fit them")
	}
}

func TestTheDigestCoversTheWeights(t *testing.T) {
	dir := folderWith(t, map[string]string{"m.onnx": string(testonnx.Sum(10, "b", "a")), "a": ones, "b": ones})
	r, declared := NewRegistry(t.TempDir()), Declared{"m": {File: dir + "/m.onnx", Format: ONNX}}
	var digests []string
	for _, b := range []string{ones, twos} {
		wantError(t, errors.Join(os.WriteFile(dir+"/new", []byte(b), 0o600), os.Rename(dir+"/new", dir+"/b")), "")
		inPlace, err := r.Get(declared, "m")
		if err != nil {
			t.Fatal(err)
		}
		added, err := r.Copy(t.Context(), "copy", Settings{}, []string{}, inPlace, 1<<20, func(*Model) error { return nil })
		content, readErr := stored(dir + "/m.onnx")
		wantError(t, errors.Join(err, readErr), "")
		if want := fmt.Sprintf("sha256:%x", sha256.Sum256(content)); inPlace.Digest != want || added.Digest != want || inPlace.Bytes != added.Bytes {
			t.Errorf("in place it is %s, and added %s, want %s", inPlace.Digest, added.Digest, want)
		}
		digests = append(digests, added.Digest)
	}
	if len(slices.Compact(digests)) != 2 {
		t.Error("other weights have the same digest")
	}

	m, _ := r.Get(declared, "m")
	wantError(t, os.WriteFile(dir+"/b", []byte(ones), 0o600), "")
	wantError(t, m.EachWeights(func(string, *os.File) error { return nil }), "write "+dir+"/b again")
	wantError(t, m.Recheck(t.Context(), integrity.Now), "damaged")

	r = NewRegistry(t.TempDir())
	r.KeepPrivate(dir)
	_, err := r.Get(declared, "m")
	wantError(t, err, "among the node's own")
}

func TestACopySharesASoundFile(t *testing.T) {
	r, accept := NewRegistry(t.TempDir()), func(m *Model) error {
		if m.Words != nil {
			return errors.New("an empty list is taken for labels")
		}
		return nil
	}
	original, err := r.Add("a", Settings{}, []string{}, strings.NewReader("abc"), 8, accept)
	wantError(t, err, "")
	copied, err := r.Copy(t.Context(), "b", Settings{}, []string{}, original, 8, accept)
	wantError(t, errors.Join(err, r.Remove("a")), "")
	wantError(t, copied.Recheck(t.Context(), integrity.Now), "")
	_, err = r.Copy(t.Context(), "c", Settings{}, nil, copied, 2, accept)
	wantError(t, err, "it is 3B, and the node has 2B")
	wantError(t, os.WriteFile(copied.File, []byte("abd"), 0o600), "")
	_, err = r.Copy(t.Context(), "c", Settings{}, nil, copied, 8, accept)
	wantError(t, err, "damaged")
}

func TestARecordOfTheFirstReleaseOpens(t *testing.T) {
	const sum = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
	m, err := NewRegistry(folderWith(t, map[string]string{
		"a.json":                     `{"version":1,"digest":"sha256:` + sum + `","bytes":3,"settings":{"format":"onnx"},"labels":["cat"]}`,
		"sha256-" + sum + ".weights": "abc",
	})).Get(nil, "a")
	if err != nil || m.Words[0] != "cat" {
		t.Fatalf("got %+v, %v", m, err)
	}
	file, err := m.Open()
	wantError(t, errors.Join(err, file.Close()), "")
}
