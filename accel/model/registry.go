package model

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/hutch/hutch/internal/errno"
	"github.com/hutch/hutch/internal/integrity"
	"github.com/hutch/hutch/internal/text"
)

// Model is a model as it is now. It is shared, and must not change.
type Model struct {
	Settings
	Name   string
	Digest string // of File, or of all its files as a Manifest joins them
	Bytes  int64
	Words  []string // the labels themselves
	Stored bool     // it was added, and is not from hutch.yaml

	checker *integrity.Checker
	// An added model has its weights in File, so only one from hutch.yaml has these.
	ownDigest string
	weights   []weightsFile
}

// Declared is the models in hutch.yaml. They hide stored ones of the same name.
type Declared = map[string]Settings

// Registry is safe for concurrent use.
type Registry struct {
	dir     string
	private []string
	checker *integrity.Checker

	changing sync.Mutex // one Add or Remove at a time

	mu    sync.Mutex
	files map[cacheKey]cacheEntry
}

// cacheKey has the type too, since a GGUF file is both measured and parsed.
type cacheKey struct {
	path string
	as   reflect.Type
}

// cacheEntry is the result of parsing one version of a file.
type cacheEntry struct {
	version fileVersion
	value   any
}

type fileVersion struct {
	inode   uint64
	size    int64
	changed syscall.Timespec
}

// NewRegistry keeps added models in dir. It reads nothing yet.
func NewRegistry(dir string) *Registry {
	return &Registry{dir: dir, checker: integrity.NewChecker(), files: map[cacheKey]cacheEntry{}}
}

// Names lists the models, in order.
func (r *Registry) Names(declared Declared) []string {
	names := slices.Collect(maps.Keys(declared))
	entries, _ := os.ReadDir(r.dir) // there is none until a model is added
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), ".json"); ok {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Get returns a model by its name. The first call for a declared one reads all of its file.
func (r *Registry) Get(declared Declared, name string) (*Model, error) {
	if err := CheckName(name); err != nil {
		return nil, errno.New(syscall.ENOENT, "%w", err)
	}
	if settings, ok := declared[name]; ok {
		m, err := r.declared(name, settings)
		if err != nil {
			return nil, errno.New(syscall.ENODEV, "model %s: %w (mend models: in hutch.yaml)", name, err)
		}
		return m, nil
	}
	m, err := cached(r, r.recordPath(name), func(file io.Reader) (*Model, error) { return r.readRecord(name, file) })
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errno.New(syscall.ENOENT, "the node has no model %s (hutch model add %[1]s FILE)", name)
	}
	return m, err
}

// Suggest adds the nearest model name to Get's error. Use it only for a caller who is allowed to know every name.
func (r *Registry) Suggest(declared Declared, name string, err error) error {
	if nearest := text.Nearest(name, r.Names(declared)); nearest != "" && errno.Of(err) == syscall.ENOENT {
		return errno.New(syscall.ENOENT, "the node has no model %q (did you mean %s?)", text.Clip(name, 80), nearest)
	}
	return err
}

// Peek is Get that reads no weights. It returns nil for a declared model that has not been used yet.
func (r *Registry) Peek(declared Declared, name string) (*Model, error) {
	settings, ok := declared[name]
	if !ok {
		return r.Get(nil, name)
	}
	files, ok := r.lookUpInPlace(settings.File)
	if !ok {
		return nil, nil
	}
	return r.modelInPlace(name, settings, files), nil
}

func (r *Registry) declared(name string, settings Settings) (*Model, error) {
	files, err := r.readInPlace(settings)
	m := r.modelInPlace(name, settings, files)
	if err == nil && settings.Labels != "" {
		m.Words, err = cached(r, settings.Labels, ReadLabels)
	}
	if err == nil {
		m.Settings, m.Words, err = withConfigs(r, settings.File, settings, m.Words)
	}
	return m, err
}

// ReadLabels reads at most a little over MaxLabels bytes, and parses them.
func ReadLabels(file io.Reader) ([]string, error) {
	data, err := io.ReadAll(io.LimitReader(file, MaxLabels+4))
	if err != nil {
		return nil, err
	}
	return ParseLabels(data)
}

func statVersion(path string) (fileVersion, error) {
	info, err := os.Stat(path)
	if err != nil {
		return fileVersion{}, err
	}
	stat := info.Sys().(*syscall.Stat_t)
	return fileVersion{stat.Ino, stat.Size, stat.Ctim}, nil
}

// lookUp returns the cached value for a file, if there is one for its present version.
func lookUp[T any](r *Registry, path string) (T, bool) {
	now, err := statVersion(path)
	r.mu.Lock()
	defer r.mu.Unlock()
	known := r.files[cacheKey{path, reflect.TypeFor[T]()}]
	value, ok := known.value.(T)
	return value, ok && err == nil && known.version == now
}

// cached parses a file once for each version of it.
func cached[T any](r *Registry, path string, parse func(io.Reader) (T, error)) (value T, err error) {
	if value, ok := lookUp[T](r, path); ok {
		return value, nil
	}
	now, err := statVersion(path)
	if err != nil {
		return value, err
	}
	file, err := openRegular(path, 0)
	if err != nil {
		return value, err
	}
	defer file.Close()
	if value, err = parse(file); err != nil {
		return value, fmt.Errorf("%s: %w", path, err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.files[cacheKey{path, reflect.TypeFor[T]()}] = cacheEntry{now, value}
	return value, nil
}

func openRegular(path string, flags int) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|flags, 0)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, errors.Join(err, fmt.Errorf("%s is not a regular file", path), file.Close())
	}
	return file, nil
}

func (r *Registry) recordPath(name string) string { return filepath.Join(r.dir, name+".json") }

func (r *Registry) weightsPath(digest string) string {
	return filepath.Join(r.dir, filepath.Base(strings.Replace(digest, ":", "-", 1))+weightsSuffix)
}

const (
	recordVersion = 1
	weightsSuffix = ".weights"
)

// record is how an added model is stored, beside a file that is named by its digest.
type record struct {
	Version  int      `json:"version"`
	Digest   string   `json:"digest"`
	Bytes    int64    `json:"bytes"`
	Settings Settings `json:"settings"`
	Labels   []string `json:"labels,omitempty"`
}

func (r *Registry) readRecord(name string, file io.Reader) (*Model, error) {
	var stored record
	if err := json.NewDecoder(file).Decode(&stored); err != nil {
		return nil, fmt.Errorf("it is %w (add the model again): %w", integrity.ErrDamaged, err)
	}
	if stored.Version != recordVersion {
		return nil, fmt.Errorf("it has version %d, and this hutch reads %d (upgrade hutch)", stored.Version, recordVersion)
	}
	return stored.model(name, r.weightsPath(stored.Digest), r.checker), nil
}

func (stored record) model(name, file string, checker *integrity.Checker) *Model {
	m := &Model{Settings: stored.Settings, Name: name, Digest: stored.Digest, Bytes: stored.Bytes, Stored: true, checker: checker}
	m.File = file
	if len(stored.Labels) > 0 { // an empty list is no labels
		m.Words = stored.Labels
	}
	return m
}
