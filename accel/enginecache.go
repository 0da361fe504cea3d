package accel

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hutch/hutch/accel/model"
)

// TensorRT takes minutes to build an engine for a model, so engines are kept in ROOT/OWNER/DIGEST.STAMP.PROVIDER. TensorRT names
// its files after a graph's shape and not its weights, so two models must never share a folder.

// maxEngineBytes bounds the engines of all owners together.
const maxEngineBytes = 2 << 30

// engineCache is the part that one owner's worker sees. Its zero value stands for a worker without TensorRT.
type engineCache struct {
	dir   string
	stamp string // changes with the libraries, since an engine works only with those that built it
	// inCall is set where TensorRT is asked for by name, and builds during a call. Otherwise the worker can only read.
	inCall bool
}

func (l Launch) engineCache(found libraries) engineCache {
	provider := filepath.Join(filepath.Dir(found.runtime), "libonnxruntime_providers_tensorrt.so")
	mayUse := l.Provider == "" || l.Provider == "tensorrt"
	if l.Engines == "" || l.Owner == "" || !mayUse || len(existingPaths(escapeGlob(provider))) == 0 {
		return engineCache{}
	}
	patterns := []string{escapeGlob(found.runtime), escapeGlob(provider)}
	for _, folder := range append(l.libraryFolders(), escapeGlob(filepath.Dir(found.runtime)), "/usr/local/cuda*/lib64") {
		patterns = append(patterns, folder+"/libnvinfer.so*")
	}
	stamp := sha256.New()
	for _, path := range existingPaths(patterns...) {
		if info, err := os.Stat(path); err == nil {
			fmt.Fprintln(stamp, path, info.Size(), info.ModTime().Unix())
		}
	}
	owner := sha256.Sum256([]byte(l.Owner))
	return engineCache{filepath.Join(l.Engines, fmt.Sprintf("%x", owner[:16])), fmt.Sprintf("%x", stamp.Sum(nil)[:4]), l.Provider != ""}
}

func (c engineCache) path(m *model.Model) string {
	provider := "auto"
	if c.inCall {
		provider = "tensorrt" // such a folder may be half built
	}
	return filepath.Join(c.dir, strings.Replace(m.Digest, ":", "-", 1)+"."+c.stamp+"."+provider)
}

// folderFor returns the folder that TensorRT is to use for a model. It is empty while the model has to run without TensorRT.
func (c engineCache) folderFor(m *model.Model) string {
	if c.dir == "" {
		return ""
	}
	if _, err := os.Lstat(c.path(m)); err != nil && !c.inCall {
		return ""
	}
	return c.path(m)
}

// PruneEngines removes TensorRT's engines for the digests that are not in use, and then the oldest until the rest are within bounds.
func PruneEngines(root string, inUse func(digest string) bool) {
	pruneEngines(root, inUse, maxEngineBytes)
}

// pruneEngines follows no link, since a worker may have written the folders. What it cannot remove is left for the next time.
func pruneEngines(root string, inUse func(digest string) bool, limit int64) {
	if root == "" {
		return // the pattern would match the whole machine's files
	}
	type engine struct {
		path         string
		bytes, built int64
	}
	var kept []engine
	paths, _ := filepath.Glob(escapeGlob(root) + "/*/*")
	for _, path := range paths {
		digest, _, _ := strings.Cut(filepath.Base(path), ".")
		if info, err := os.Lstat(path); err == nil && inUse(strings.Replace(digest, "-", ":", 1)) {
			kept = append(kept, engine{path, folderSize(path), info.ModTime().UnixNano()})
		} else {
			_ = os.RemoveAll(path)
		}
	}
	slices.SortFunc(kept, func(a, b engine) int { return cmp.Compare(b.built, a.built) })
	for _, e := range kept {
		if e.bytes <= limit {
			limit -= e.bytes
		} else {
			_ = os.RemoveAll(e.path)
		}
	}
}

func folderSize(path string) (bytes int64) {
	_ = filepath.WalkDir(path, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if info, err := entry.Info(); err == nil {
			bytes += max(info.Size(), 4096)
		}
		return nil
	})
	return bytes
}

func anyDigest(string) bool { return true }
