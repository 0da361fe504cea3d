package gate

import (
	"context"
	"errors"
	"io"
	"sync"

	"github.com/hutch/hutch/internal/audit"
)

// replyLog records what is found in a reply: in its request's record while that is still to be written, and later in a reply record.
type replyLog struct {
	write func(audit.Record)

	mu      sync.Mutex
	head    *audit.Record // the request's, once it is written
	blanked bool
}

// logReply makes the log say when a secret is blanked in what comes through a.
func (a *access) logReply(write func(audit.Record)) *replyLog {
	l := &replyLog{write: write}
	a.blanker.OnBlank = l.noteBlanked
	return l
}

// complete returns the record of the reply's head, for the caller to write.
func (l *replyLog) complete(head audit.Record) audit.Record {
	l.mu.Lock()
	defer l.mu.Unlock()
	head.Blanked, l.head = l.blanked, &head
	return head
}

// follow is complete for a request whose record is written elsewhere. If a secret has been blanked, it writes a reply record.
func (l *replyLog) follow(head audit.Record) {
	if record := l.complete(head); record.Blanked {
		record.Kind = audit.Reply
		l.write(record)
	}
}

func (l *replyLog) noteBlanked() {
	l.mu.Lock()
	head, first := l.head, !l.blanked
	l.blanked = true
	l.mu.Unlock()
	if first && head != nil {
		record := *head
		record.Kind, record.Blanked = audit.Reply, true
		l.write(record)
	}
}

// loggedBody records why a body failed, unless its client has left.
type loggedBody struct {
	io.ReadCloser
	client context.Context
	head   audit.Record
	write  func(audit.Record)
}

func (b *loggedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) && b.client.Err() == nil {
		record := b.head
		record.Kind, record.Blanked, record.Detail = audit.Reply, false, "the reply was cut off: "+err.Error()
		b.write(record)
	}
	return n, err
}
