package accel

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"syscall"

	"github.com/hutch/hutch/accel/internal/rpc"
	"github.com/hutch/hutch/internal/errno"
	"github.com/hutch/hutch/internal/text"
)

// ServeVaccel answers the calls on one stream from the guest's relay, in order, until it ends.
func (s *TaskSession) ServeVaccel(ctx context.Context, stream io.ReadWriter) error {
	// A reply goes out in writes that each fill one frame of the channel.
	c := &connection{TaskSession: s, ctx: ctx, in: bufio.NewReader(stream), out: bufio.NewWriterSize(stream, 32<<10-64)}
	defer c.releaseBuffers()
	for {
		header, err := rpc.ReadHeader(c.in)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = c.serve(header)
		}
		if err != nil {
			return err
		}
		if c.upload == nil {
			c.releaseBuffers()
		}
	}
}

type connection struct {
	*TaskSession
	ctx     context.Context
	in      *bufio.Reader
	out     *bufio.Writer
	buffers *callBuffers // nil between calls
	upload  *upload      // the streamed call that is arriving
}

// upload collects the messages of one GenopStream call.
type upload struct {
	stream  uint32
	dialect *rpc.Dialect
	genop
	size int64
	err  error // reported at its end
}

func (c *connection) releaseBuffers() {
	if c.buffers != nil {
		c.release(c.buffers)
		c.buffers = nil
	}
}

func (c *connection) serve(header rpc.Header) (err error) {
	if c.buffers == nil {
		if c.buffers, err = c.acquire(c.ctx); err != nil {
			return err
		}
	}
	limit := c.host.MaxCall()
	if header.Type == rpc.Memo {
		limit = maxMemo
	}
	var body []byte
	var refusal error
	if int64(header.Length) > limit {
		refusal = tooLarge(limit)
		_, err = io.CopyN(io.Discard, c.in, int64(header.Length))
	} else {
		body = c.buffers.request(int(header.Length))
		_, err = io.ReadFull(c.in, body)
	}
	if err != nil {
		return err
	}

	before := c.sessions.currentVersion()
	call := &vaccelCall{TaskSession: c.TaskSession, ctx: c.ctx, dialect: rpc.V08, spare: &c.buffers.out}
	var reply rpc.Message
	switch header.Type {
	case rpc.Memo:
		c.sessions.adopt(body, header.Stream)
	case rpc.Request:
		reply, err = c.request(call, header, body, refusal)
	case rpc.Data:
		reply, err = c.data(call, header, body, refusal)
	}
	if !header.EndsCall() {
		return nil
	}
	response := rpc.Success(reply)
	if err != nil {
		response = rpc.Failure(call.dialect, err)
	}
	frames := rpc.Frame(rpc.Response, header.Stream, response)
	if memo, version := c.sessions.memo(before); memo != nil {
		frames = append(rpc.Frame(rpc.Memo, version, rpc.Message{memo}), frames...)
	}
	for _, piece := range frames {
		_, _ = c.out.Write(piece) // Flush reports it
	}
	return c.out.Flush()
}

func (c *connection) request(call *vaccelCall, header rpc.Header, body []byte, refusal error) (rpc.Message, error) {
	envelope, err := rpc.Parse(body)
	service, method := text.Clip(string(envelope.Bytes(1)), 80), text.Clip(string(envelope.Bytes(2)), 80)
	dialect := rpc.DialectOf(service)
	err = cmp.Or(refusal, err)
	if err == nil && dialect == nil {
		err = errno.New(syscall.ENOTSUP, "the service %q is not known (hutch speaks vAccel 0.8 and 0.7.1)", service)
	}
	call.dialect = cmp.Or(dialect, call.dialect)
	if !header.EndsCall() {
		if err == nil && method != "GenopStream" {
			err = errno.New(syscall.ENOTSUP, "%q does not take a stream", method)
		}
		c.upload = &upload{stream: header.Stream, dialect: call.dialect, err: err}
		return nil, nil
	}
	if err == nil {
		call.Fields, err = rpc.Parse(envelope.Bytes(3))
	}
	if err != nil {
		return nil, err
	}
	return call.dispatch(method)
}

func (c *connection) data(call *vaccelCall, header rpc.Header, body []byte, refusal error) (rpc.Message, error) {
	u := c.upload
	if u == nil || u.stream != header.Stream {
		return nil, errno.Invalid("stream %d is not open (a connection takes one streamed call at a time)", header.Stream)
	}
	u.size += int64(header.Length)
	if u.size > c.host.MaxCall() {
		refusal = tooLarge(c.host.MaxCall())
	}
	u.err = cmp.Or(u.err, refusal)
	if u.err == nil && header.Flags&rpc.NoData == 0 && len(body) > 0 {
		var fields rpc.Fields
		if fields, u.err = rpc.Parse(slices.Clone(body)); u.err == nil {
			u.err = u.add(u.dialect, fields)
		}
	}
	if !header.EndsCall() {
		return nil, nil
	}
	c.upload, call.dialect = nil, u.dialect
	if u.err != nil {
		return nil, u.err
	}
	return call.genop(u.genop)
}
