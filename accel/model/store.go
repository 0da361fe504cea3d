package model

import (
	"cmp"
	"context"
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
	"github.com/hutch/hutch/internal/units"
)

// CheckNew refuses a name and settings that no added model can have.
func CheckNew(name string, settings *Settings) error {
	if settings.File != "" || settings.Labels != "" {
		return errors.New("an added model takes no paths: send its file, and its labels as a list")
	}
	return errors.Join(CheckName(name), settings.Validate())
}

// Add stores a model of at most limit bytes, in place of any of that name, unless accept returns an error for it. A crash
// leaves the old model or the new one.
func (r *Registry) Add(name string, settings Settings, labels []string, weights io.Reader, limit int64, accept func(*Model) error) (*Model, error) {
	if err := CheckNew(name, &settings); err != nil {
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
		return nil, fmt.Errorf("the model is too large: it is over the %s that the node has for models (%s)", units.Size(limit).Rounded(), SizeRemedy)
	}
	stored := record{recordVersion, received.Digest, received.Size, settings, labels}
	if err := accept(stored.model(name, file.Name(), integrity.NewChecker())); err != nil {
		return nil, err
	}
	return r.commit(name, stored, func(path string) error {
		if err := file.Commit(path); err != nil {
			return err
		}
		return r.checker.Note(integrity.File{Path: path, Digest: received.Digest}, received, nil)
	})
}

// Copy is Add with the files of a model that the node has. Two added models share one file.
func (r *Registry) Copy(
	ctx context.Context, name string, settings Settings, labels []string, of *Model, limit int64, accept func(*Model) error,
) (*Model, error) {
	if err := cmp.Or(CheckNew(name, &settings), CheckSize(of.Bytes, limit)); err != nil {
		return nil, err
	}
	if !of.Stored {
		content, pipe := io.Pipe()
		defer content.Close()
		go func() { pipe.CloseWithError(of.writeStored(pipe)) }()
		return r.Add(name, settings, labels, content, limit, accept)
	}
	if err := cmp.Or(of.Recheck(ctx, integrity.Now), context.Cause(ctx)); err != nil { // accept may find it loaded, and not read it
		return nil, err
	}
	stored := record{recordVersion, of.Digest, of.Bytes, settings, labels}
	if err := accept(stored.model(name, of.File, r.checker)); err != nil {
		return nil, err
	}
	return r.commit(name, stored, func(path string) error {
		_, err := os.Stat(path) // it may have been removed meanwhile
		return err
	})
}

// commit writes a record, once place has put the model's file at its path.
func (r *Registry) commit(name string, stored record, place func(path string) error) (*Model, error) {
	encoded, err := json.Marshal(stored)
	if err != nil {
		return nil, err
	}
	r.changing.Lock()
	defer r.changing.Unlock()
	defer r.dropUnused()
	if err := place(r.weightsPath(stored.Digest)); err != nil {
		return nil, err
	}
	if err := durable.WriteFile(r.recordPath(name), encoded); err != nil {
		return nil, err
	}
	r.forget(r.recordPath(name))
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
	r.forget(r.recordPath(name))
	if err := durable.Sync(r.dir); err != nil {
		return err
	}
	r.dropUnused()
	return nil
}

func (r *Registry) forget(path string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.files, func(key cacheKey, _ cacheEntry) bool { return key.path == path })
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
