// Package rpc is vAccel's wire format: protocol buffers in ttrpc frames. It
// copies no payload: what it parses points into the frame, and what it builds
// points at its parts.
package rpc

import (
	"encoding/binary"

	"github.com/hutch/hutch/internal/errno"
)

const (
	wireVarint  = 0
	wireFixed64 = 1
	wireBytes   = 2
	wireFixed32 = 5

	// maxFields keeps a message of many small fields from costing more than its length.
	maxFields = 256
)

var errMalformed = errno.Invalid("the message is not a well-formed protocol buffer of at most %d fields", maxFields)

type field struct {
	number uint64
	value  uint64
	data   []byte // nil for a varint
}

// Fields is a parsed message. A field that is absent reads as zero.
type Fields []field

// Parse splits a message into its fields.
func Parse(message []byte) (fields Fields, err error) {
	for len(message) > 0 {
		tag, n := binary.Uvarint(message)
		if n <= 0 || tag>>3 == 0 || len(fields) == maxFields {
			return nil, errMalformed
		}
		message = message[n:]
		f, length := field{number: tag >> 3}, uint64(0)
		switch tag & 7 {
		case wireVarint, wireBytes:
			if f.value, n = binary.Uvarint(message); n <= 0 {
				return nil, errMalformed
			}
			message = message[n:]
			if tag&7 == wireBytes {
				f.value, length = 0, f.value
			}
		case wireFixed64:
			length = 8
		case wireFixed32:
			length = 4
		default:
			return nil, errMalformed
		}
		if length > uint64(len(message)) {
			return nil, errMalformed
		}
		if tag&7 == wireBytes {
			f.data = message[:length:length]
		}
		fields, message = append(fields, f), message[length:]
	}
	return fields, nil
}

func (fs Fields) last(number uint64) (found field) {
	for _, f := range fs {
		if f.number == number {
			found = f
		}
	}
	return found
}

// Int returns a number, a boolean or an enum.
func (fs Fields) Int(number uint64) int64 { return int64(fs.last(number).value) }

// Bytes returns bytes, a string or an inner message.
func (fs Fields) Bytes(number uint64) []byte { return fs.last(number).data }

// All is Bytes for a repeated field.
func (fs Fields) All(number uint64) (all [][]byte) {
	for _, f := range fs {
		if f.number == number {
			all = append(all, f.data)
		}
	}
	return all
}

// Ints is Int for a repeated field, packed or not.
func (fs Fields) Ints(number uint64) ([]int64, error) {
	all := []int64{}
	for _, f := range fs {
		if f.number != number {
			continue
		}
		if f.data == nil {
			all = append(all, int64(f.value))
		}
		for packed := f.data; len(packed) > 0; {
			value, n := binary.Uvarint(packed)
			if n <= 0 || len(all) >= maxFields {
				return nil, errMalformed
			}
			all, packed = append(all, int64(value)), packed[n:]
		}
	}
	return all, nil
}

// Message is a message that is being built, in pieces. As with append, keep what each method returns.
type Message [][]byte

// Len is its length on the wire.
func (m Message) Len() (length int) {
	for _, piece := range m {
		length += len(piece)
	}
	return length
}

func tagged(number, wire, value uint64) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(nil, number<<3|wire), value)
}

// Int adds a number, a boolean or an enum.
func (m Message) Int(number uint64, value int64) Message {
	return append(m, tagged(number, wireVarint, uint64(value)))
}

// Ints adds packed numbers.
func (m Message) Ints(number uint64, values []int64) Message {
	var packed []byte
	for _, value := range values {
		packed = binary.AppendUvarint(packed, uint64(value))
	}
	return m.Bytes(number, packed)
}

// Bytes adds data, which must not change until the message is sent.
func (m Message) Bytes(number uint64, data []byte) Message { return m.Inner(number, Message{data}) }

// Text adds a string.
func (m Message) Text(number uint64, s string) Message { return m.Bytes(number, []byte(s)) }

// Inner adds a message.
func (m Message) Inner(number uint64, inner Message) Message {
	return append(append(m, tagged(number, wireBytes, uint64(inner.Len()))), inner...)
}
