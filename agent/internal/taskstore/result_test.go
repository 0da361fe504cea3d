package taskstore

import (
	"archive/tar"
	"bytes"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/home"
)

type packed struct {
	kind          byte
	name, content string
}

func storeWithOutputs(t *testing.T, entries ...packed) *Store {
	s := &Store{Home: home.Dir(t.TempDir())}
	var outputs bytes.Buffer
	w := tar.NewWriter(&outputs)
	for _, e := range entries {
		_ = w.WriteHeader(&tar.Header{Typeflag: e.kind, Name: e.name, Size: int64(len(e.content))})
		_, _ = w.Write([]byte(e.content))
	}
	if err := errors.Join(w.Close(), os.MkdirAll(s.Dir("t"), 0o700), os.WriteFile(s.Dir("t", OutputsFile), outputs.Bytes(), 0o600)); err != nil {
		t.Fatal(err)
	}
	return s
}

func TestFindingAResult(t *testing.T) {
	largest := `"` + strings.Repeat("x", api.MaxResult-2) + `"`
	other := packed{tar.TypeReg, strings.Repeat("long", 50), "text"}
	file := func(content string) packed { return packed{tar.TypeReg, api.ResultFile, content} }
	for name, c := range map[string]struct {
		entries       []packed
		result, cause string
	}{
		"among others": {[]packed{other, file("[1]\n"), other}, "[1]", ""},
		"twice":        {[]packed{file("1"), file("2")}, "2", ""},
		"in a folder":  {[]packed{{tar.TypeReg, "a/result.json", "1"}}, "", ""},
		"the largest":  {[]packed{file(largest)}, largest, ""},
		"a byte more":  {[]packed{file(largest + "\n")}, "", "it has 16385 bytes, and may have 16KiB"},
		"a link":       {[]packed{file("1"), {tar.TypeSymlink, api.ResultFile, ""}}, "", "it is a link"},
		"a folder":     {[]packed{{tar.TypeDir, api.ResultFile, ""}}, "", "it is not a file"},
	} {
		s := storeWithOutputs(t, c.entries...)
		place, err := s.FindResult("t")
		shown := s.Shown(&Record{Task: api.Task{ID: "t", State: api.Failed}, ResultAt: place})
		if string(shown.Result) != c.result || (err == nil) != (c.cause == "") || err != nil && !strings.Contains(err.Error(), c.cause) {
			t.Errorf("%s: got %.40s (%v)", name, shown.Result, err)
		}
	}
}

func TestAResultThatIsLostSaysSo(t *testing.T) {
	s := storeWithOutputs(t, packed{tar.TypeReg, api.ResultFile, "[1234]"})
	place, err := s.FindResult("t")
	outputs, readErr := os.ReadFile(s.Dir("t", OutputsFile))
	damaged := bytes.Replace(outputs, []byte("[1234]"), []byte("[1235]"), 1)
	if err := errors.Join(err, readErr, os.WriteFile(s.Dir("t", OutputsFile), damaged, 0o600)); err != nil {
		t.Fatal(err)
	}
	for cause, dropped := range map[string]bool{"is damaged": false, "for want of space": true} {
		shown := s.Shown(&Record{Task: api.Task{ID: "t", State: api.Succeeded, Dropped: dropped}, ResultAt: place})
		if shown.Result != nil || !strings.Contains(shown.ResultError, cause) {
			t.Errorf("got %s and %q, want %q", shown.Result, shown.ResultError, cause)
		}
	}
}
