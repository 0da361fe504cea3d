// Package channel carries typed, versioned streams over a VM's one serial port.
//
// A guest can be saved between any two bytes, so every frame ends with the mark
// of its session. After a restore the host sends enough zeros to finish any
// frame, then a greeting with a new mark. The half-read frame fails its check
// and is dropped, the old streams fail with ErrRestored, and new ones work.
package channel

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// A frame is: type (1 byte), stream (4), length (4), payload, mark (8).
const (
	headerSize = 9
	markSize   = 8
	maxPayload = 32<<10 - headerSize - markSize // the guest's kernel moves 32 KiB per write
	maxFrame   = headerSize + maxPayload + markSize
)

type frameType byte

const (
	frameOpen   frameType = iota + 1 // payload: the stream's Kind
	frameData                        // payload: bytes, within the sender's credit
	frameCredit                      // payload: how many more bytes may be sent
	frameEnd                         // the sender has sent everything
	frameClose                       // the sender has closed the stream; payload: the reason, if it failed
)

type mark [markSize]byte

type frame struct {
	typ     frameType
	stream  uint32
	payload []byte
}

var errGarbage = errors.New("sent garbage on the channel")

func (f frame) append(to []byte, m mark) []byte {
	to = append(to, byte(f.typ))
	to = binary.LittleEndian.AppendUint32(to, f.stream)
	to = binary.LittleEndian.AppendUint32(to, uint32(len(f.payload)))
	return append(append(to, f.payload...), m[:]...)
}

// readFrame returns a frame whose payload is valid until the next read of r.
func readFrame(r *bufio.Reader, m mark) (frame, error) {
	header, err := r.Peek(headerSize)
	if err != nil {
		return frame{}, err
	}
	f := frame{typ: frameType(header[0]), stream: binary.LittleEndian.Uint32(header[1:])}
	length := binary.LittleEndian.Uint32(header[5:])
	if f.typ < frameOpen || f.typ > frameClose || length > maxPayload {
		return frame{}, errGarbage
	}
	end := headerSize + int(length)
	whole, err := r.Peek(end + markSize)
	if err != nil {
		return frame{}, err
	}
	if mark(whole[end:]) != m {
		return frame{}, errGarbage
	}
	f.payload = whole[headerSize:end]
	_, err = r.Discard(len(whole))
	return f, err
}

// maxMessage bounds a record. A task file's largest step fits in one.
const maxMessage = 4 << 20

// Record is the unit of streams that mix kinds of content: type (1 byte), length (4), data.
type Record struct {
	Type RecordType
	Data []byte
}

// RecordType says what a Record holds.
type RecordType byte

// The record types. Their numbers are part of the protocol.
const (
	Message  RecordType = iota // JSON
	Stdout                     // bytes
	Stderr                     // bytes
	Exited                     // an Exit, as JSON
	Stdin                      // bytes; none means the end of input
	Resize                     // rows and columns, 2 bytes each, little-endian
	lastType = Resize
)

// MaxRecord is the most data in a record of a process's input or output.
const MaxRecord = 16 << 10

const recordHeader = 5

// Size is the record's length on the wire.
func (r Record) Size() int64 { return recordHeader + int64(len(r.Data)) }

// Append adds the record's wire form to a buffer.
func (r Record) Append(to []byte) []byte {
	to = binary.LittleEndian.AppendUint32(append(to, byte(r.Type)), uint32(len(r.Data)))
	return append(to, r.Data...)
}

// ReadRecord reads one record of at most MaxRecord bytes.
func ReadRecord(r io.Reader) (Record, error) { return readRecord(r, MaxRecord) }

func readRecord(r io.Reader, limit uint32) (Record, error) {
	var header [recordHeader]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return Record{}, err
	}
	typ, length := RecordType(header[0]), binary.LittleEndian.Uint32(header[1:])
	if typ > lastType || length > limit {
		return Record{}, fmt.Errorf("malformed record of type %d and %d bytes", typ, length)
	}
	record := Record{Type: typ, Data: make([]byte, length)}
	_, err := io.ReadFull(r, record.Data)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return record, err
}
