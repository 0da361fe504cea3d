package taskstore

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/hutch/hutch/vm/channel"
)

// Rehearsal is the part of a Position within a step that has plan: true. It stays if that step fails. It is replaced, never changed.
type Rehearsal struct {
	// Draft and Out name files in the task's folder: the rehearsed writes, and /out as it was before the step, unless that was empty.
	Draft string `json:"draft,omitempty"`
	Out   string `json:"out,omitempty"`
	// Exit is set once the step's command has ended.
	Exit *channel.Exit `json:"exit,omitempty"`
}

// RehearsalFile is the name of a file that a Rehearsal refers to.
func RehearsalFile(name string) string { return "plan-" + name }

// DropCheckpoints removes those of a task that has ended, with the rehearsal files that they refer to.
func (s *Store) DropCheckpoints(id string) error {
	if err := s.Chain(id).DropAfter(0); err != nil {
		return err
	}
	names, err := s.rehearsalFiles(id)
	for _, name := range names {
		err = errors.Join(err, os.Remove(s.Dir(id, name)))
	}
	return err
}

func (s *Store) rehearsalFiles(id string) ([]string, error) {
	return fs.Glob(os.DirFS(s.Dir(id)), RehearsalFile("*"))
}

// ShareRehearsals links a task's rehearsal files into the folder of its fork.
func (s *Store) ShareRehearsals(id, dir string) error {
	names, err := s.rehearsalFiles(id)
	for _, name := range names {
		err = errors.Join(err, os.Link(s.Dir(id, name), filepath.Join(dir, name)))
	}
	return err
}
