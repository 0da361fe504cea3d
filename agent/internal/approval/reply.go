package approval

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"

	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/notify"
)

// smallReply is the size up to which a reply of known length is stored in one commit.
const smallReply = 64 << 10

// ExplainedBody is the body of a reply whose status alone would not tell people what came of the write.
type ExplainedBody struct {
	io.ReadCloser
	Reason string
}

// recordReply stores a reply. A long or streamed one is marked Sent at its head, and
// clients read its file as that grows.
func (s *Store) recordReply(ctx context.Context, id string, reply *http.Response) {
	grown := &notify.Signal{}
	s.recording.Store(id, grown)
	defer grown.Raise()
	defer s.recording.Delete(id)

	sum := durable.NewSummer()
	save := func(whole bool, failure error) {
		retryCommit(ctx, func() error {
			_, err := s.update(id, func(e *Entry, tx *audit.Tx) error {
				first := e.Sending
				e.answered(reply.StatusCode)
				e.Reply = &Reply{Header: reply.Header, Trailer: reply.Trailer, Whole: whole, StoredAt: s.clock.running()}
				if whole {
					e.Reply.Checksum = sum.Checksum()
				}
				if explained, ok := reply.Body.(ExplainedBody); ok && e.Plan == nil {
					e.Reason = explained.Reason
				}
				if failure != nil && e.Plan == nil {
					e.Reason = "its reply was cut off: " + failure.Error()
				}
				if first {
					tx.Record(e.writeRecord(audit.Write))
				} else if failure != nil {
					tx.Record(e.record(audit.Proposal))
				}
				return nil
			})
			return err
		})
	}
	file, err := os.OpenFile(s.replyPath(id), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err == nil {
		if reply.ContentLength < 0 || reply.ContentLength > smallReply {
			save(false, nil)
		}
		_, err = io.Copy(io.MultiWriter(signallingWriter{file, grown}, sum), reply.Body)
		err = errors.Join(err, file.Sync(), file.Close(), durable.Sync(s.dir))
	}
	save(err == nil, err)
}

// signallingWriter wakes the readers of a reply each time that its file grows.
type signallingWriter struct {
	file  *os.File
	grown *notify.Signal
}

func (s signallingWriter) Write(p []byte) (int, error) {
	defer s.grown.Raise()
	return s.file.Write(p)
}

// Reply opens the recorded reply of a sent proposal. Its body fails, rather
// than ends, where the upstream's did; its trailers are set at the end.
func (s *Store) Reply(ctx context.Context, e *Entry) (*http.Response, error) {
	file, err := e.Reply.Checksum.Open(s.replyPath(e.ID))
	if err != nil {
		return nil, err
	}
	reply := &http.Response{StatusCode: e.Status, Header: e.Reply.Header, ContentLength: -1}
	if info, err := file.Stat(); err == nil && e.Reply.Whole && len(e.Reply.Trailer) == 0 {
		reply.ContentLength = info.Size()
	}
	reply.Body = &growingBody{ctx: ctx, store: s, id: e.ID, file: file, reply: reply}
	return reply, nil
}

// growingBody reads a reply's file while recordReply may still be writing it.
type growingBody struct {
	ctx   context.Context
	store *Store
	id    string
	file  *os.File
	reply *http.Response
}

func (g *growingBody) Read(p []byte) (int, error) {
	for {
		var grown <-chan struct{}
		if signal, recording := g.store.recording.Load(g.id); recording {
			grown = signal.(*notify.Signal).Next()
			if _, still := g.store.recording.Load(g.id); !still {
				continue // the recording has just ended, and its last signal may have come before Next
			}
		}
		if n, err := g.file.Read(p); !errors.Is(err, io.EOF) {
			return n, err
		}
		if grown == nil {
			return 0, g.end()
		}
		if err := notify.Wait(g.ctx, grown); err != nil {
			return 0, err
		}
	}
}

func (g *growingBody) end() error {
	e, err := g.store.Get(g.id)
	if err != nil {
		return err
	}
	if !e.Reply.Whole {
		return errors.New("the reply was cut off")
	}
	g.reply.Trailer = e.Reply.Trailer
	return io.EOF
}

func (g *growingBody) Close() error { return g.file.Close() }
