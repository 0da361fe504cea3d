package s3

import (
	"crypto/md5" //nolint:gosec // clients check that a part's ETag is its MD5
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/units"
)

// maxParts bounds a task's folder. At the 5 MiB that S3 asks of a part, it holds the most that one PUT may.
const maxParts = 1024

// ErrTooLarge refuses a part past a limit.
var ErrTooLarge = errors.New("the upload is too large")

// Parts is the folder of one task's parts. Each file is named by its upload and its ETag, so a part that is sent twice is kept once.
type Parts string

// Add stores a part, unless its upload would pass limit. A nil error means that it is on disk.
func (p Parts) Add(u Upload, content io.Reader, limit units.Size) (tag string, _ error) {
	if err := errors.Join(durable.Mkdir(filepath.Dir(string(p))), durable.Mkdir(string(p))); err != nil {
		return "", err
	}
	files, err := os.ReadDir(string(p))
	if err != nil {
		return "", err
	}
	if len(files) >= maxParts {
		return "", fmt.Errorf("%w: a task can have %d parts waiting (send larger parts, and complete or abort each upload)", ErrTooLarge, maxParts)
	}
	room := int64(limit)
	for _, file := range files {
		if info, err := file.Info(); err == nil && strings.HasPrefix(file.Name(), u.filePrefix()) {
			room -= info.Size()
		}
	}
	file, err := durable.Create(string(p))
	if err != nil {
		return "", err
	}
	defer file.Discard()
	hash := md5.New() //nolint:gosec // as above
	size, err := io.Copy(io.MultiWriter(file, hash), io.LimitReader(content, int64(limit)+1))
	if err != nil {
		return "", err
	}
	tag = fmt.Sprintf("%x", hash.Sum(nil))
	if _, err := os.Stat(p.path(u, tag)); err != nil && size > room { // a part that is sent again takes no more room
		return "", fmt.Errorf("%w: it has more than %v (limits.write_body in hutch.yaml)", ErrTooLarge, limit)
	}
	return tag, file.Commit(p.path(u, tag))
}

func (p Parts) path(u Upload, tag string) string { return filepath.Join(string(p), u.filePrefix()+tag) }

// Join returns the content of an upload's parts, one after another, and its size.
func (p Parts) Join(u Upload, tags []string) (_ io.ReadCloser, size int64, _ error) {
	j := &joined{}
	for _, tag := range tags {
		info, err := os.Stat(p.path(u, tag))
		if err != nil {
			return nil, 0, ErrNoUpload
		}
		j.paths, size = append(j.paths, p.path(u, tag)), size+info.Size()
	}
	return j, size, nil
}

// joined has one file open at a time.
type joined struct {
	paths []string
	open  *os.File
}

func (j *joined) Read(p []byte) (n int, err error) {
	if j.open == nil {
		if len(j.paths) == 0 {
			return 0, io.EOF
		}
		if j.open, err = os.Open(j.paths[0]); err != nil {
			return 0, err
		}
		j.paths = j.paths[1:]
	}
	if n, err = j.open.Read(p); errors.Is(err, io.EOF) {
		return n, j.Close()
	}
	return n, err
}

func (j *joined) Close() (err error) {
	if j.open != nil {
		err = j.open.Close()
	}
	j.open = nil
	return err
}

// Drop removes an upload's parts. What it cannot remove goes when the task ends.
func (p Parts) Drop(u Upload) {
	files, _ := os.ReadDir(string(p))
	for _, file := range files {
		if strings.HasPrefix(file.Name(), u.filePrefix()) {
			_ = os.Remove(filepath.Join(string(p), file.Name()))
		}
	}
}
