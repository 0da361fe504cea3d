package changes

import (
	"archive/tar"
	"bufio"
	"cmp"
	"io"
)

// The records that each entry of WriteTar has.
const (
	wasRecord     = "HUTCH.was"     // the ID of what the task changed
	appliedRecord = "HUTCH.applied" // the ID of what an earlier Apply wrote there, if one did
)

// WriteTar writes changes in the form that Apply reads: each path as it is to be, and as it is expected to be found.
// Deletions come first, since they make room for the rest.
func WriteTar(to io.Writer, changes []Change, applied map[string]ID) error {
	buffered := bufio.NewWriterSize(to, 32<<10)
	out := tar.NewWriter(buffered)
	var deletions, writes []Change
	for _, c := range changes {
		if c.new.mode == absent {
			deletions = append(deletions, c)
		} else {
			writes = append(writes, c)
		}
	}
	for _, c := range append(deletions, writes...) {
		header := c.new.header(c.Name)
		header.PAXRecords = map[string]string{wasRecord: string(c.oldID), appliedRecord: string(applied[c.Name])}
		if err := out.WriteHeader(header); err != nil {
			return err
		}
		if header.Typeflag != tar.TypeReg {
			continue
		}
		if _, err := io.Copy(out, c.new.open()); err != nil {
			return err
		}
	}
	return cmp.Or(out.Close(), buffered.Flush())
}
