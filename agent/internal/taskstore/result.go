package taskstore

import (
	"archive/tar"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/units"
)

// ResultPlace is where a task's result is within its OutputsFile. It is read from there each
// time that it is shown, so it costs no write of its own, and no record in memory holds it.
type ResultPlace struct {
	Offset int64            `json:"offset"`
	Size   int64            `json:"size"`
	Sum    durable.Checksum `json:"sum"`
}

// FindResult looks for a task's result in the outputs that have just been collected. It returns nil and no error if there is none.
func (s *Store) FindResult(id string) (*ResultPlace, error) {
	file, err := os.Open(s.Dir(id, OutputsFile))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var found *tar.Header // the last of that name, which is the one that unpacking leaves
	var place ResultPlace
	for in := tar.NewReader(file); err == nil; {
		var header *tar.Header
		if header, err = in.Next(); err == nil && header.Name == api.ResultFile {
			found, place.Size = header, header.Size
			place.Offset, err = file.Seek(0, io.SeekCurrent)
		}
	}
	switch {
	case !errors.Is(err, io.EOF):
		return nil, err
	case found == nil:
		return nil, nil
	case found.Typeflag == tar.TypeSymlink:
		return nil, errors.New("it is a link, and not a file")
	case found.Typeflag != tar.TypeReg:
		return nil, errors.New("it is not a file")
	case found.Size > api.MaxResult:
		return nil, fmt.Errorf("it has %d bytes, and may have %v (put the rest in other files)", found.Size, units.Size(api.MaxResult))
	}
	content, sum, err := place.read(file)
	if err == nil {
		_, err = api.ParseResult(content)
	}
	if err != nil {
		return nil, err
	}
	place.Sum = sum
	return &place, nil
}

func (p ResultPlace) read(outputs io.ReaderAt) ([]byte, durable.Checksum, error) {
	sum := durable.NewSummer()
	content, err := io.ReadAll(io.TeeReader(io.NewSectionReader(outputs, p.Offset, min(p.Size, api.MaxResult)), sum))
	return content, sum.Checksum(), err
}

// Shown is a record's task with its result, once it has ended.
func (s *Store) Shown(r *Record) api.Task {
	task := r.Task
	if r.ResultAt == nil || !r.State.Ended() {
		return task
	}
	var err error
	if task.Result, err = s.readResult(r); err != nil {
		task.ResultError = api.NoResult(err)
	}
	return task
}

func (s *Store) readResult(r *Record) (json.RawMessage, error) {
	if r.Dropped {
		return nil, errors.New(api.DroppedNote)
	}
	file, err := os.Open(s.Dir(r.ID, OutputsFile))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, sum, err := r.ResultAt.read(file)
	if err == nil && sum != r.ResultAt.Sum {
		err = fmt.Errorf("it %w", durable.ErrDamaged)
	}
	if err != nil {
		return nil, err
	}
	return api.ParseResult(content)
}

// WithResult adds its result to a task from Find or a listing, unless it has been rewound or removed since.
func (s *Store) WithResult(task api.Task) api.Task {
	if task.Outputs == 0 && !task.Dropped || !task.State.Ended() {
		return task
	}
	if h, err := s.Get(task.ID); err == nil {
		if r := h.Snapshot(); r.Ended.Equal(task.Ended) {
			return s.Shown(&r)
		}
	}
	return task
}
