package console

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/hutch/hutch/internal/api"
)

// maxTail is how much of a log's past a page is sent.
const maxTail = 256 << 10

// piece is a line of the answer to followLog.
type piece struct {
	Stream string `json:"stream,omitempty"`
	Data   []byte `json:"data,omitempty"`
	Cut    bool   `json:"cut,omitempty"` // earlier pieces are left out
}

// tail holds the end of a log.
type tail struct {
	pieces []piece
	size   int
	cut    bool
}

func (t *tail) add(p piece) {
	const overhead = 32 // so that tiny pieces are bounded too
	t.pieces, t.size = append(t.pieces, p), t.size+len(p.Data)+overhead
	for t.size > maxTail && len(t.pieces) > 1 {
		t.pieces, t.size, t.cut = t.pieces[1:], t.size-len(t.pieces[0].Data)-overhead, true
	}
}

// followLog sends the end of a task's log, and then what is added to it.
func (c *call) followLog() (any, error) {
	c.SetType("application/x-ndjson")
	c.Response.Header().Set("X-Accel-Buffering", "no") // for nginx
	var past tail
	return nil, c.Backend.Log(c.Context(), c.ref(), true, func(event api.Event) error {
		switch {
		case len(event.Data) > 0 && c.Streaming:
			return json.NewEncoder(c).Encode(piece{Stream: event.Stream, Data: event.Data})
		case len(event.Data) > 0:
			past.add(piece{Stream: event.Stream, Data: bytes.Clone(event.Data)})
		case event.Task != nil && !c.Streaming:
			var lines bytes.Buffer
			for _, p := range append(past.pieces, piece{Cut: past.cut}) {
				_ = json.NewEncoder(&lines).Encode(p)
			}
			past = tail{}
			_, err := lines.WriteTo(c)
			return err
		}
		return nil
	})
}

func (c *call) wholeLog() (any, error) {
	c.attach(c.ref().ID + ".log")
	out := bufio.NewWriterSize(c, 32<<10)
	if err := c.Backend.Log(c.Context(), c.ref(), false, func(event api.Event) error {
		if event.Stream == api.Note {
			event.Data = fmt.Appendf(nil, "hutch: %s\n", event.Data)
		}
		_, err := out.Write(event.Data)
		return err
	}); err != nil {
		return nil, err
	}
	return nil, out.Flush()
}
