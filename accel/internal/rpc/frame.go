package rpc

import (
	"encoding/binary"
	"io"
	"syscall"

	"github.com/hutch/hutch/internal/errno"
)

// The types of frame. Memo is hutch's own: it carries a task's session ids between the relay and the node, and no client sees it.
const (
	Request  = 1
	Response = 2
	Data     = 3
	Memo     = 0x80
)

// The flags of a frame.
const (
	RemoteClosed = 1
	RemoteOpen   = 2
	NoData       = 4
)

// HeaderSize is a Header's length on the wire.
const HeaderSize = 10

// Header starts a frame.
type Header struct {
	Length      uint32
	Stream      uint32 // in a Memo, its version
	Type, Flags byte
}

// ReadHeader returns io.EOF only between frames.
func ReadHeader(r io.Reader) (Header, error) {
	var b [HeaderSize]byte
	_, err := io.ReadFull(r, b[:])
	return Header{binary.BigEndian.Uint32(b[:]), binary.BigEndian.Uint32(b[4:]), b[8], b[9]}, err
}

// Append adds the header's wire form to a buffer.
func (h Header) Append(to []byte) []byte {
	return append(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(to, h.Length), h.Stream), h.Type, h.Flags)
}

// EndsCall reports whether the frame is the last of a call. Each such frame gets one response, and no other gets any.
func (h Header) EndsCall() bool {
	return h.Type == Request && h.Flags&RemoteOpen == 0 || h.Type == Data && h.Flags&RemoteClosed != 0
}

// Frame puts a header before a body.
func Frame(typ byte, stream uint32, body Message) Message {
	return append(Message{Header{Length: uint32(body.Len()), Stream: stream, Type: typ}.Append(nil)}, body...)
}

// Call is the body of a request.
func Call(service, method string, payload Message) Message {
	return Message{}.Text(1, service).Text(2, method).Inner(3, payload)
}

// Success is the body of a response.
func Success(payload Message) Message { return Message{}.Inner(1, nil).Inner(2, payload) }

// Failure is the body of a response that makes the guest's C call return err's number.
func Failure(d *Dialect, err error) Message {
	const (
		invalidArgument, notFound, permissionDenied = 3, 5, 7
		resourceExhausted, unimplemented, internal  = 8, 12, 13
	)
	number, code := errno.Of(err), int64(internal)
	switch number {
	case syscall.EINVAL:
		code = invalidArgument
	case syscall.ENOENT:
		code = notFound
	case syscall.EACCES, syscall.EPERM:
		code = permissionDenied
	case syscall.E2BIG, syscall.ENOMEM, syscall.ENOSPC:
		code = resourceExhausted
	case syscall.ENOTSUP:
		code = unimplemented
	}
	detail := Message{}.Text(1, d.errorType).Inner(2, Message{}.Int(2, int64(number)))
	return Message{}.Inner(1, Message{}.Int(1, code).Text(2, validUTF8(err.Error())).Inner(3, detail))
}

// Outcome reads the body of a response.
func Outcome(body []byte) (Fields, error) {
	response, err := Parse(body)
	if err != nil {
		return nil, err
	}
	status, err := Parse(response.Bytes(1))
	if err != nil {
		return nil, err
	}
	if status.Int(1) == 0 {
		return Parse(response.Bytes(2))
	}
	detail, _ := Parse(status.Bytes(3))
	cause, _ := Parse(detail.Bytes(2))
	number := syscall.EIO
	if cause.Int(2) > 0 {
		number = syscall.Errno(cause.Int(2))
	}
	return nil, errno.New(number, "%s", status.Bytes(2))
}

// validUTF8 is needed because a client rejects a whole message for one bad string.
func validUTF8(s string) string { return string([]rune(s)) }
