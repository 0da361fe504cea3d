package ignore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"github.com/hutch/hutch/internal/text"
)

const maxFile = 4 << 20

// readPatterns returns those of a file, if it exists. One that cannot be read is an error, since it may name a secret.
func readPatterns(file, base string, ignoreCase bool) ([]pattern, error) {
	info, err := os.Stat(file)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return nil, nil
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, nil
	case info.Size() > maxFile:
		return nil, fmt.Errorf("read %s: it is larger than %d MiB", file, maxFile>>20)
	}
	content, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	var patterns []pattern
	for line := range strings.FieldsFuncSeq(text.Decode(content), func(r rune) bool { return r == '\n' || r == '\r' }) {
		if p, ok := parsePattern(base, line, ignoreCase); ok {
			patterns = append(patterns, p)
		}
	}
	return patterns, nil
}
