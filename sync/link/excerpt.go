package link

import (
	"io"
	"os"
	"slices"

	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/report"
)

// Lacks is an error of Obey, for a command that has no data of its own. The link fetches
// those ranges of a blob that the hub has, as it does a push, and then calls Obey again.
type Lacks struct {
	Blob   message.Blob
	Ranges []message.Range
}

func (*Lacks) Error() string { return "the command needs more data" }

// Excerpt is all that has been fetched for a command that returned Lacks. No signature covers it, so the host must check what it reads.
type Excerpt struct {
	Of     string          `json:"of"`     // the blob's SHA-256
	Ranges []message.Range `json:"ranges"` // its file has them one after the other

	path string
}

// position returns where the file has a range, or -1.
func (e Excerpt) position(r message.Range) (at int64) {
	for _, have := range e.Ranges {
		if r.Offset >= have.Offset && r.Offset+r.Size <= have.Offset+have.Size {
			return at + r.Offset - have.Offset
		}
		at += have.Size
	}
	return -1
}

// Has reports whether r lies within one of the ranges.
func (e Excerpt) Has(r message.Range) bool { return e.position(r) >= 0 }

// Read returns a range that it Has.
func (e Excerpt) Read(r message.Range) ([]byte, error) {
	file, err := os.Open(e.path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content := make([]byte, r.Size)
	_, err = file.ReadAt(content, e.position(r))
	return content, err
}

// want asks for what follows the bytes that a command has of its data.
func (c pendingCommand) want(held int64) *report.Want {
	if c.Excerpt.Of == "" {
		return &report.Want{SHA256: c.Message.Data.SHA256, Offset: held}
	}
	for _, r := range c.Excerpt.Ranges {
		if held < r.Size {
			return &report.Want{SHA256: c.Excerpt.Of, Offset: r.Offset + held, Size: r.Size - held}
		}
		held -= r.Size
	}
	return nil
}

// fetchMore adds to a command's excerpt, which stands as its data. What has been fetched stays.
func fetchMore(l *Link, c pendingCommand, lacks *Lacks) {
	if len(lacks.Ranges) == 0 || slices.ContainsFunc(lacks.Ranges, c.Excerpt.Has) {
		l.storeResult(l.command(c.opened()), nil, io.ErrNoProgress)
		return
	}
	c.Excerpt.Of, c.Excerpt.Ranges = lacks.Blob.SHA256, append(c.Excerpt.Ranges, lacks.Ranges...)
	c.Message.Data = &message.Blob{SHA256: message.BlobOf([]byte(c.Message.ID + lacks.Blob.SHA256)).SHA256} // only a name for the file
	for _, r := range c.Excerpt.Ranges {
		c.Message.Data.Size += r.Size
	}
	l.starting.Lock()
	defer l.starting.Unlock()
	l.begun = "" // so that it can be recalled
	l.commit(func(tx *audit.Tx) error {
		if accepted.In(tx.Tx).Get([]byte(c.Message.ID)) == nil {
			return nil // it has its final answer by now
		}
		return accepted.Put(tx.Tx, c.Message.ID, c)
	})
}

// isRationed reports whether a command's data comes last, and within fleet.push_daily.
func isRationed(kind message.Kind) bool {
	return kind == message.KindPush || kind == message.KindUpgrade
}

// IsAccepted reports whether a command still waits for its final answer.
func IsAccepted(l *Link, id string) bool { return l.answered(id).State == report.Accepted }
