package model

import (
	"context"
	"errors"
	"os"
	"syscall"

	"github.com/hutch/hutch/internal/errno"
	"github.com/hutch/hutch/internal/integrity"
)

func (m *Model) file() integrity.File { return integrity.File{Path: m.File, Digest: m.Digest} }

// explain adds the remedy to damage.
func (m *Model) explain(err error) error {
	switch {
	case !errors.Is(err, integrity.ErrDamaged):
		return err
	case m.Stored:
		return errno.New(syscall.ENOEXEC, "%w (add the model again)", err)
	}
	return errno.New(syscall.ENOEXEC, "%w (write %s again)", err, m.File)
}

// Open returns the model's file, after checking it against Digest.
func (m *Model) Open() (*os.File, error) {
	file, err := openRegular(m.File)
	if err != nil {
		_ = m.checker.Note(m.file(), integrity.Sums{}, err) // for Damage
		return nil, errno.New(syscall.ENODEV, "%w", err)
	}
	found, err := integrity.Measure(file)
	if err := m.checker.Note(m.file(), found, err); err != nil {
		return nil, errors.Join(m.explain(err), file.Close())
	}
	return file, nil
}

// Damage returns any damage that is already known. It reads nothing.
func (m *Model) Damage() error { return m.explain(m.checker.Damage(m.file())) }

// Recheck reads the file, unless it has lately, and returns Damage when that or ctx ends.
func (m *Model) Recheck(ctx context.Context, pace integrity.Pace) error {
	return m.explain(m.checker.Recheck(ctx, m.file(), pace))
}

// DamageFound gets a value when a model's file has turned out to be damaged. It is for one receiver.
func (r *Registry) DamageFound() <-chan struct{} { return r.checker.Found() }

// HasFile reports whether the file of an added model is there, sound or not.
func (r *Registry) HasFile(digest string) bool {
	_, err := os.Stat(r.weightsPath(digest))
	return err == nil
}
