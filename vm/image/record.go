package image

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/integrity"
)

// A store's folder holds NAME.json for each name, and HASH.erofs for each distinct file system.
const (
	formatVersion = 1
	recordSuffix  = ".json"
	fileSuffix    = ".erofs"
	maxRecord     = 1 << 20
)

var digestPattern = regexp.MustCompile(`^sha256:[0-9a-f]+$`)

func recordPath(dir, name string) string {
	base := url.PathEscape(name)
	if len(base) > 200 {
		base = fmt.Sprintf("%%%x", sha256.Sum256([]byte(name)))
	}
	return filepath.Join(dir, base+recordSuffix)
}

func filePath(dir, digest string) string {
	return filepath.Join(dir, strings.TrimPrefix(digest, "sha256:")+fileSuffix)
}

func readRecord(path string) (Image, error) {
	var record struct {
		Format int
		Image
	}
	err := durable.JSONFile{Path: path, Format: formatVersion}.Load(&record)
	pathErr, isPathErr := errors.AsType[*fs.PathError](err)
	if isPathErr && pathErr.Op == "open" || errors.Is(err, durable.ErrNewerFormat) {
		return Image{}, err
	}
	if err != nil || record.Format != formatVersion || !digestPattern.MatchString(record.Digest) {
		return Image{}, fmt.Errorf("%s is %w (remove the image, or import it again)", path, integrity.ErrDamaged)
	}
	record.Path = filePath(filepath.Dir(path), record.Digest)
	return record.Image, nil
}

// readRecords returns the images in dir that can be read, and an error if there are others.
func readRecords(dir string) ([]Image, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var images []Image
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), recordSuffix) {
			continue
		}
		img, readErr := readRecord(filepath.Join(dir, entry.Name()))
		if readErr == nil {
			images = append(images, img)
		} else if !errors.Is(readErr, fs.ErrNotExist) { // or else it was removed just now
			err = errors.Join(err, readErr)
		}
	}
	return images, err
}
