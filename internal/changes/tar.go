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
func WriteTar(to io.Writer, changes []Change, applied map[string]ID) error {
	buffered := bufio.NewWriterSize(to, 32<<10)
	out := tar.NewWriter(buffered)
	for _, c := range changes {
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
