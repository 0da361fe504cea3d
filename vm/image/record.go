package image

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"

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

type record struct {
	Format int `json:"format"`
	Image
}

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

func encodeRecord(img Image) ([]byte, error) {
	data, err := json.Marshal(record{formatVersion, img})
	if len(data) > maxRecord {
		return nil, fmt.Errorf("its configuration is larger than %d MiB", maxRecord>>20)
	}
	return data, err
}

func readRecord(path string) (Image, error) {
	file, err := os.Open(path)
	if err != nil {
		return Image{}, err
	}
	defer file.Close()
	var r record
	err = json.NewDecoder(io.LimitReader(file, maxRecord)).Decode(&r)
	if r.Format > formatVersion {
		return Image{}, fmt.Errorf("%s has format %d, and this hutch reads format %d (upgrade hutch)", path, r.Format, formatVersion)
	}
	if err != nil || r.Format != formatVersion || !digestPattern.MatchString(r.Digest) {
		return Image{}, fmt.Errorf("%s is %w (remove the image, or import it again)", path, integrity.ErrDamaged)
	}
	r.Path = filePath(filepath.Dir(path), r.Digest)
	return r.Image, nil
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
