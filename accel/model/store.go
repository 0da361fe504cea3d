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
	"strings"
	"syscall"

	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/errno"
	"github.com/hutch/hutch/internal/integrity"
)

// Add stores a model of at most limit bytes, in place of any of that name, unless accept returns an error for it. A crash
// leaves the old model or the new one.
func (r *Registry) Add(name string, settings Settings, labels []string, weights io.Reader, limit int64, accept func(*Model) error) (*Model, error) {
	if settings.File != "" || settings.Labels != "" {
		return nil, errors.New("an added model takes no paths: send its file, and its labels as a list")
	}
	if err := errors.Join(CheckName(name), settings.Validate()); err != nil {
		return nil, err
	}
	if err := durable.Mkdir(r.dir); err != nil {
		return nil, err
	}
	file, err := durable.Create(r.dir)
	if err != nil {
		return nil, err
	}
	defer file.Discard()
	received, err := integrity.Measure(io.TeeReader(io.LimitReader(weights, limit+1), file))
	switch {
	case err != nil:
		return nil, err
	case received.Size == 0:
		return nil, errors.New("the model's file is empty")
	case received.Size > limit:
		return nil, fmt.Errorf("the model's file is larger than the %d MiB that all models have (raise infer.memory in hutch.yaml)", limit>>20)
	}
	candidate := &Model{settings, name, received.Digest, received.Size, labels, true, integrity.NewChecker()}
	candidate.File = file.Name()
	if err := accept(candidate); err != nil {
		return nil, err
	}
	stored, err := json.Marshal(record{recordVersion, received.Digest, received.Size, settings, labels})
	if err != nil {
		return nil, err
	}

	r.changing.Lock()
	defer r.changing.Unlock()
	defer r.dropUnused()
	if err := file.Commit(r.weightsPath(received.Digest)); err != nil {
		return nil, err
	}
	if err := r.checker.Note(integrity.File{Path: r.weightsPath(received.Digest), Digest: received.Digest}, received, nil); err != nil {
		return nil, err
	}
	if err := durable.WriteFile(r.recordPath(name), stored); err != nil {
		return nil, err
	}
	r.forget(name)
	return r.Get(nil, name)
}

// Remove drops an added model, and its file unless another name has that too.
func (r *Registry) Remove(name string) error {
	if err := CheckName(name); err != nil {
		return err
	}
	r.changing.Lock()
	defer r.changing.Unlock()
	if err := os.Remove(r.recordPath(name)); errors.Is(err, fs.ErrNotExist) {
		return errno.New(syscall.ENOENT, "the node has no model %s (see hutch model ls)", name)
	} else if err != nil {
		return err
	}
	r.forget(name)
	if err := durable.Sync(r.dir); err != nil {
		return err
	}
	r.dropUnused()
	return nil
}

func (r *Registry) forget(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.files, func(key cacheKey, _ cacheEntry) bool { return key.path == r.recordPath(name) })
}

// dropUnused removes the weights that no record names. A spare file does no harm, so it does not fail.
func (r *Registry) dropUnused() {
	used := map[string]bool{}
	for _, name := range r.Names(nil) {
		m, err := r.Get(nil, name)
		if err != nil {
			return // this record may name any of the files
		}
		used[m.File] = true
	}
	entries, _ := os.ReadDir(r.dir)
	for _, entry := range entries {
		if path := filepath.Join(r.dir, entry.Name()); strings.HasSuffix(path, weightsSuffix) && !used[path] {
			_ = os.Remove(path)
		}
	}
}
