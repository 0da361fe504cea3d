package taskstore

import (
	"errors"
	"io/fs"
	"slices"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/durable"
)

func (s *Store) appliedFile(id string) durable.JSONFile {
	return durable.JSONFile{Path: s.Dir(id, "applied.json"), Format: 1}
}

// Applied returns what has been written back from a task's workspace to a folder.
// A damaged note counts as none, which can only make the next apply more careful.
func (s *Store) Applied(id, dir string) ([]api.AppliedFile, error) {
	var stored api.Applied
	switch err := s.appliedFile(id).Load(&stored); {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, durable.ErrBadJSON), err == nil && stored.Dir != dir:
		return nil, nil
	default:
		return stored.Files, err
	}
}

// NoteApplied adds to that. It is kept for one folder, the latest.
func (s *Store) NoteApplied(id string, applied api.Applied) error {
	earlier, err := s.Applied(id, applied.Dir)
	if err != nil {
		return err
	}
	renewed := map[string]bool{}
	for _, file := range applied.Files {
		renewed[string(file.Name)] = true
	}
	earlier = slices.DeleteFunc(earlier, func(file api.AppliedFile) bool { return renewed[string(file.Name)] })
	applied.Files = append(earlier, applied.Files...)
	return s.appliedFile(id).Save(applied)
}
