package taskstore

import (
	"errors"
	"io/fs"
	"os"
	"slices"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/durable"
)

// appliedNote is what has been written back from a task's workspace, to the latest folder that took any of it.
type appliedNote struct {
	api.Applied
	Attempt int `json:"attempt"`
}

func (s *Store) appliedFile(id string) durable.JSONFile {
	return durable.JSONFile{Path: s.Dir(id, "applied.json"), Format: 1}
}

// LostChanges reports whether a task has ended without handing over the changes to its workspace, so that only its checkpoints have any.
func (s *Store) LostChanges(r *Record) bool {
	_, err := os.Stat(s.Dir(r.ID, ChangesFile))
	return r.State.Ended() && err != nil
}

// Applied returns what has been written back to a folder, which a later apply may therefore replace.
// That is nothing once the task has gone back in time, since the folder may then hold the only copy of its later work.
func (s *Store) Applied(id, dir string) ([]api.AppliedFile, error) {
	h, err := s.Get(id)
	if err != nil {
		return nil, err
	}
	r := h.Snapshot()
	var note appliedNote
	switch err := s.appliedFile(id).Load(&note); {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, durable.ErrBadJSON):
		return nil, nil
	case err != nil, note.Dir != dir, note.Attempt != r.Attempt, s.LostChanges(&r):
		return nil, err
	}
	return note.Files, nil
}

// NoteApplied adds to that.
func (s *Store) NoteApplied(id string, applied api.Applied) error {
	h, err := s.Get(id)
	if err != nil {
		return err
	}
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
	return s.appliedFile(id).Save(appliedNote{applied, h.Snapshot().Attempt})
}
