package link

import (
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/hutch/hutch/sync/message"
)

// blobs is a folder of commands' data, each file named by its digest, and as long as has arrived.
type blobs string

func (b blobs) path(blob message.Blob) string { return filepath.Join(string(b), blob.SHA256) }

func (b blobs) size(blob message.Blob) int64 {
	info, err := os.Stat(b.path(blob))
	if err != nil {
		return 0
	}
	return info.Size()
}

// write syncs each piece, so that a power cut leaves no hole before the file's end.
// It drops one that was asked for before the file was swept away.
func (b blobs) write(blob message.Blob, offset int64, data []byte) error {
	if offset > b.size(blob) {
		return nil
	}
	if err := os.MkdirAll(string(b), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(b.path(blob), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(data, offset)
	return errors.Join(err, file.Sync(), file.Close())
}

var errDamaged = errors.New("its data arrived damaged: it does not have the digest that was signed (send it again)")

// open returns a blob only if it has the digest that was signed.
func (b blobs) open(blob message.Blob) (*os.File, error) {
	file, err := os.Open(b.path(blob))
	if err != nil {
		return nil, err
	}
	if intact, err := blob.Matches(io.NewSectionReader(file, 0, blob.Size+1)); !intact {
		return nil, errors.Join(cmp.Or(err, errDamaged), file.Close())
	}
	return file, nil
}

// sweep removes what no command waits for.
func (b blobs) sweep(pending []pendingCommand) {
	files, _ := os.ReadDir(string(b))
	for _, file := range files {
		if !slices.ContainsFunc(pending, func(c pendingCommand) bool { return c.Message.Data != nil && c.Message.Data.SHA256 == file.Name() }) {
			_ = os.Remove(filepath.Join(string(b), file.Name()))
		}
	}
}
