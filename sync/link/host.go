package link

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/broker"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/report"
)

// Host is the node, as its link needs it.
type Host interface {
	Status() report.Status
	Settings() Settings
	// Screen refuses a command before its data is fetched, or says that it needs none.
	Screen(Command) (needsData bool, err error)
	// Obey carries out a command. One that does not call Done may come again after a crash.
	Obey(context.Context, Command) (result any, err error)
	// Source returns something for the hub as it stands now, or nil if there is nothing to send.
	Source(kind report.Kind, id string) (*Source, error)
	// Activity is what changes without a commit.
	Activity() Activity
}

// ErrTaskExists is how Screen refuses a dispatch whose id is taken.
var ErrTaskExists = errors.New("the node has a task with that id already")

// Settings are the parts of a node's configuration that are the link's.
type Settings struct {
	Broker      broker.Options
	PushDaily   int64 // bytes
	KeepRecords int64 // of those that the hub holds
}

// Activity is a node's live tasks.
type Activity struct {
	Watched []string // someone may be following these at the hub
	Busy    bool     // a VM runs, so more records are on their way
	Changed <-chan struct{}
}

// Command is a message from an operator who may send it.
type Command struct {
	*message.Opened
	Content io.Reader // its data, whole and checked
	Fetched Excerpt   // what earlier calls of Obey have asked for with Lacks
	// Arrived is when an operator's command came, by the later of the board's date and the hub's.
	Arrived time.Time
	// Retries counts the tries that have ended with ErrLater.
	Retries int
	// Deployment is the one that it is a part of, if no operator has sent it.
	Deployment string
	// Done marks it as carried out, in the transaction that does so.
	Done func(*audit.Tx) error
	// DoneWith is Done for a command that has a result.
	DoneWith func(tx *audit.Tx, result any) error
}

// Principal is the signer, as the audit log names it.
func (c Command) Principal() string { return principalOf(c.Signer) }

func principalOf(signer string) string { return "fleet:" + message.Person(signer) }

// Source is something that travels to the hub in parts.
type Source struct {
	Version string
	Size    int64
	Live    bool // it will be asked for again, so what was sent of it is remembered
	// Read returns about room bytes from an offset, and the offset after them.
	Read func(offset int64, room int) (data []byte, next int64, err error)
}

// Document is a Source that any change replaces.
func Document(content []byte) *Source {
	sum := sha256.Sum256(content)
	return &Source{Version: fmt.Sprintf("%x", sum[:6]), Size: int64(len(content)), Read: func(offset int64, room int) ([]byte, int64, error) {
		return ReadPart(bytes.NewReader(content), int64(len(content)), offset, room)
	}}
}

// ReadPart is a Source's Read for plain bytes.
func ReadPart(from io.ReaderAt, size, offset int64, room int) ([]byte, int64, error) {
	data := make([]byte, min(int64(room), size-offset))
	n, err := io.ReadFull(io.NewSectionReader(from, offset, size), data)
	return data, offset + int64(n), err
}
