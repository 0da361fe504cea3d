package transfer

import (
	"archive/tar"
	"bufio"
	"io"
	"os"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/archive"
	"github.com/hutch/hutch/internal/gitguard"
)

// MakeDestination makes a folder that Unpack would accept.
func MakeDestination(dir string) error {
	if _, err := gitguard.Open(dir); err != nil {
		return err
	}
	return os.MkdirAll(dir, 0o755)
}

// Unpack writes the tar that a node or hub answers with into dir, without what git would take for its
// configuration or hooks. Unless rename is ".", it takes the place of the first part of every path.
// notify gets a line about what was left out here, and one about what the sender left out.
func Unpack(answer io.Reader, dir, rename string, notify func(line string)) error {
	guard, err := gitguard.Open(dir)
	if err != nil {
		return err
	}
	var left leftOut
	skip := func(header *tar.Header, content *bufio.Reader) (bool, error) {
		why, err := guard.Objection(header, content)
		if why != "" && err == nil {
			left.add(header.Name, why)
		}
		return why != "", err
	}
	err = archive.Unpacker{Rename: rename, Skip: skip}.Unpack(answer, dir)
	if left.count > 0 {
		notify(api.LeftOut + left.String())
	}
	if err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, answer) // the sender's note on what it left out comes after the tar, as an error
	return TellLeftOut(err, notify)
}
