package hub

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/report"
)

const (
	partial = ".part"
	// blobPiece leaves room in a message for the ack that it rides on.
	blobPiece = message.MaxSize - 4<<10
)

// Blobs is the folder of commands' data. Each file is named by its digest.
type Blobs struct {
	dir     string
	uploads sync.Map // digests that are being uploaded
}

func (b *Blobs) path(digest string) string { return filepath.Join(b.dir, digest) }

// Held returns how many bytes of a command's data have been uploaded.
func (b *Blobs) Held(blob message.Blob) int64 {
	for _, suffix := range []string{"", partial} {
		if info, err := os.Stat(b.path(blob.SHA256) + suffix); blob.Valid() && err == nil {
			if suffix == partial {
				return min(info.Size(), blob.Size-1) // only the last byte's arrival makes it whole
			}
			return info.Size()
		}
	}
	return 0
}

// dropIfDamaged removes data that has lost its digest on the hub's disk, so that it is uploaded again.
func (b *Blobs) dropIfDamaged(blob message.Blob) {
	if !blob.Valid() {
		return
	}
	file, err := os.Open(b.path(blob.SHA256))
	if err != nil {
		return
	}
	defer file.Close()
	if intact, _ := blob.Matches(file); !intact {
		_ = os.Remove(file.Name()) // else nodes go on refusing it
	}
}

// Upload adds to a command's data from an offset on. Nodes can have it once it is whole and has its digest.
func (b *Blobs) Upload(blob message.Blob, offset int64, content io.Reader) error {
	if !blob.Valid() || blob.Size > maxFile || offset < 0 || offset > b.Held(blob) {
		return invalid("give a SHA-256, a size of at most %d GiB, and an offset that has been reached", maxFile>>30)
	}
	if _, busy := b.uploads.LoadOrStore(blob.SHA256, true); busy {
		return errors.New("the same data is being uploaded: try again")
	}
	defer b.uploads.Delete(blob.SHA256)
	path := b.path(blob.SHA256)
	file, err := os.OpenFile(path+partial, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	n, err := io.Copy(io.NewOffsetWriter(file, offset), io.LimitReader(content, blob.Size-offset))
	if err := errors.Join(err, file.Truncate(offset+n), file.Sync()); err != nil || offset+n < blob.Size {
		return err
	}
	if intact, err := blob.Matches(file); !intact {
		return errors.Join(invalid("the data does not have its digest (did the file change? send it again)"), err, os.Remove(file.Name()))
	}
	return errors.Join(os.Rename(file.Name(), path), durable.Sync(b.dir))
}

// keepUntil keeps data until a command has expired. The file's date says how long.
func (b *Blobs) keepUntil(blob message.Blob, until time.Time) {
	if info, err := os.Stat(b.path(blob.SHA256)); err == nil && info.ModTime().Before(until) {
		_ = os.Chtimes(b.path(blob.SHA256), until, until) // else the node says that the data is missing
	}
}

func (b *Blobs) read(want report.Want) []byte {
	if !(message.Blob{SHA256: want.SHA256}).Valid() {
		return nil
	}
	file, err := os.Open(b.path(want.SHA256))
	if err != nil {
		return nil
	}
	defer file.Close()
	piece := make([]byte, blobPiece)
	if want.Size > 0 {
		piece = piece[:min(want.Size, blobPiece)]
	}
	n, _ := file.ReadAt(piece, want.Offset)
	return piece[:n]
}

// dropOld removes the data that no command waits for, unless its digest is in keep.
func (b *Blobs) dropOld(keep map[string]bool) {
	entries, _ := os.ReadDir(b.dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > 24*time.Hour && !keep[entry.Name()] {
			_ = os.Remove(b.path(entry.Name()))
		}
	}
}
