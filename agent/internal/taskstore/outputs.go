package taskstore

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/hutch/hutch/agent/internal/errkind"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/vm/channel"
)

// OpenOutputs opens the tar of what was in a task's /out, once it has checked that.
func (s *Store) OpenOutputs(id string) (*os.File, error) {
	h, err := s.Get(id)
	if err != nil {
		return nil, err
	}
	r := h.Snapshot()
	if r.Dropped {
		return nil, errkind.Conflict("task %s: %s", id, api.DroppedNote)
	}
	return r.OutputsSum.Open(s.Dir(id, OutputsFile))
}

// RemoveCollected removes what was collected at an end of the task, which is to go on.
func (s *Store) RemoveCollected(id string) {
	_ = os.Remove(s.Dir(id, OutputsFile))
	_ = os.Remove(s.Dir(id, ChangesFile))
}

// Outputs writes a tar of what was in a task's /out when it ended.
func (s *Store) Outputs(id string, to io.Writer) error {
	return s.CopyOutputs(id, channel.OutDir, ".", to)
}

// CopyOutputs writes the collected files at or below source, with name in its place.
func (s *Store) CopyOutputs(id, source, name string, to io.Writer) error {
	out := tar.NewWriter(to)
	found := source == channel.OutDir
	file, err := s.OpenOutputs(id)
	if err == nil {
		defer file.Close()
	}
	for in := tar.NewReader(file); err == nil; {
		var header *tar.Header
		if header, err = in.Next(); err != nil {
			break
		}
		if rest, ok := strings.CutPrefix(path.Join(channel.OutDir, header.Name)+"/", source+"/"); ok {
			found, header.Name, header.Format = true, path.Join(name, rest), tar.FormatUnknown
			if err = out.WriteHeader(header); err == nil {
				_, err = io.Copy(out, in)
			}
		}
	}
	if !errors.Is(err, io.EOF) && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if !found {
		return errkind.NotFound(fmt.Errorf("the task left no %s", source))
	}
	return out.Close()
}
