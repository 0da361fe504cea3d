package model

import (
	"cmp"
	"context"
	"errors"
	"os"
	"syscall"

	"github.com/hutch/hutch/internal/errno"
	"github.com/hutch/hutch/internal/integrity"
)

// files lists the model's own file, and then any weights that are not in it.
func (m *Model) files() []integrity.File {
	files := []integrity.File{{Path: m.File, Digest: cmp.Or(m.ownDigest, m.Digest)}}
	for _, w := range m.weights {
		files = append(files, w.File)
	}
	return files
}

// explain adds the remedy to damage.
func (m *Model) explain(f integrity.File, err error) error {
	switch {
	case !errors.Is(err, integrity.ErrDamaged):
		return err
	case m.Stored:
		return errno.New(syscall.ENOEXEC, "%w (add the model again)", err)
	}
	return errno.New(syscall.ENOEXEC, "%w (write %s again)", err, f.Path)
}

// Open returns the model's file, after checking it against its digest.
func (m *Model) Open() (*os.File, error) { return m.open(m.files()[0], 0) }

// EachWeights gives use each file of weights that is not within the one from Open, after checking it against its digest.
func (m *Model) EachWeights(use func(name string, file *os.File) error) error {
	for _, w := range m.weights {
		file, err := m.open(w.File, syscall.O_NOFOLLOW)
		if err != nil {
			return err
		}
		if err := cmp.Or(use(w.name, file), file.Close()); err != nil {
			return err
		}
	}
	return nil
}

func (m *Model) open(f integrity.File, flags int) (*os.File, error) {
	file, err := openRegular(f.Path, flags)
	if err != nil {
		_ = m.checker.Note(f, integrity.Sums{}, err) // for Damage
		return nil, errno.New(syscall.ENODEV, "%w", err)
	}
	found, err := integrity.Measure(file)
	if err := m.checker.Note(f, found, err); err != nil {
		return nil, errors.Join(m.explain(f, err), file.Close())
	}
	return file, nil
}

// Damage returns any damage that is already known. It reads nothing.
func (m *Model) Damage() error {
	for _, f := range m.files() {
		if err := m.checker.Damage(f); err != nil {
			return m.explain(f, err)
		}
	}
	return nil
}

// Recheck reads the files, unless it has lately, and returns Damage when that or ctx ends.
func (m *Model) Recheck(ctx context.Context, pace integrity.Pace) error {
	for i, f := range m.files() {
		if i == 0 || ctx.Err() == nil { // else all would be read at once
			_ = m.checker.Recheck(ctx, f, pace)
		}
	}
	return m.Damage()
}

// DamageFound gets a value when a model's file has turned out to be damaged. It is for one receiver.
func (r *Registry) DamageFound() <-chan struct{} { return r.checker.Found() }

// HasFile reports whether the file of an added model is there, sound or not.
func (r *Registry) HasFile(digest string) bool {
	_, err := os.Stat(r.weightsPath(digest))
	return err == nil
}
