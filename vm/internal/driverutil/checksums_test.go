package driverutil

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/image"
)

func TestAChecksumSeesEveryChangeButNotHoles(t *testing.T) {
	const size, data = 3<<20 + 100, 1<<20 + vm.PageSize
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	file, err := os.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	_, writeErr := file.WriteAt([]byte{1}, data)
	err = errors.Join(writeErr, file.Truncate(size), file.Close())
	sums, sumErr := NewChecksums(t.Context(), dir, image.Image{}, "file")
	if err := errors.Join(err, sumErr); err != nil {
		t.Fatal(err)
	}
	for what, c := range map[string]struct {
		size  int
		ones  []int
		sound bool
	}{
		"holes filled with zeros": {size, []int{data}, true},
		"a zeroed page":           {size, nil, false},
		"a page in another place": {size, []int{data + vm.PageSize}, false},
		"data in a hole":          {size, []int{0, data}, false},
		"a changed last byte":     {size, []int{data, size - 1}, false},
		"a lost end":              {2 << 20, []int{data}, false},
	} {
		content := make([]byte, c.size)
		for _, at := range c.ones {
			content[at] = 1
		}
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
		if err := sums.Verify(t.Context(), dir); (err == nil) != c.sound {
			t.Errorf("%s: %v", what, err)
		}
	}
}
