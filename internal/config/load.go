package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/internal/yamlfile"
)

const maxFileSize = 4 * units.MiB

// Load reads the file at path. Where there is none, it returns the defaults.
func Load(path string) (*Config, error) { return load(path, readFile) }

func load(path string, read func(string) ([]byte, error)) (*Config, error) {
	data, err := readOptional(path, read)
	if err != nil {
		return nil, err
	}
	return parse(path, data, read)
}

// readOptional treats a missing file as empty. A dangling link is an error, since an empty file has no policy.
func readOptional(path string, read func(string) ([]byte, error)) ([]byte, error) {
	data, err := read(path)
	if errors.Is(err, fs.ErrNotExist) {
		if target, notLink := os.Readlink(path); notLink == nil {
			return nil, fmt.Errorf("%s links to %s, which is missing (restore it, or remove the link)", path, target)
		}
		return nil, nil
	}
	return data, err
}

func parse(path string, data []byte, readCA func(string) ([]byte, error)) (*Config, error) {
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	c := Default()
	if err := yamlfile.Decode(path, data, c); err != nil {
		return nil, err
	}
	if err := cmp.Or(c.normalize(dir, readCA), c.checkSourceBrokers()); err != nil {
		return nil, yamlfile.Locate(path, data, err)
	}
	return c, nil
}

// readFile reads a regular file of bounded size. It does not block if the path is a named pipe.
func readFile(path string) ([]byte, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, errors.Join(err, fmt.Errorf("%s is not a regular file", path))
	}
	data, err := io.ReadAll(io.LimitReader(file, int64(maxFileSize)+1))
	if units.Size(len(data)) > maxFileSize {
		return nil, fmt.Errorf("%s is larger than %s", path, maxFileSize)
	}
	return data, err
}

// resolve makes a path from the file absolute.
func resolve(dir, path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
	}
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}
