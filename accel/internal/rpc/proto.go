// Package rpc is vAccel's wire format: protocol buffers in ttrpc frames. It
// copies no payload: what it parses points into the frame, and what it builds
// points at its parts.
package rpc

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/hutch/hutch/internal/errno"
)

// maxFields keeps a message of many small fields from costing more than its length.
const maxFields = 256

var errMalformed = errno.Invalid("the message is not a well-formed protocol buffer of at most %d fields", maxFields)

type field struct {
	number protowire.Number
	value  uint64
	data   []byte // nil for a varint
}

// Fields is a parsed message. A field that is absent reads as zero.
type Fields []field

// Parse splits a message into its fields.
func Parse(message []byte) (fields Fields, err error) {
	for len(message) > 0 {
		number, typ, n := protowire.ConsumeTag(message)
		if n < 0 || len(fields) == maxFields {
			return nil, errMalformed
		}
		message = message[n:]
		f := field{number: number}
		switch typ {
		case protowire.VarintType:
			f.value, n = protowire.ConsumeVarint(message)
		case protowire.BytesType:
			f.data, n = protowire.ConsumeBytes(message)
			f.data = slices.Clip(f.data) // or appending to it would overwrite the next field
		case protowire.Fixed32Type, protowire.Fixed64Type:
			n = protowire.ConsumeFieldValue(number, typ, message)
		default:
			return nil, errMalformed
		}
		if n < 0 {
			return nil, errMalformed
		}
		fields, message = append(fields, f), message[n:]
	}
	return fields, nil
}

func (fs Fields) last(number protowire.Number) (found field) {
	for _, f := range fs {
		if f.number == number {
			found = f
		}
	}
	return found
}

// Int returns a number, a boolean or an enum.
func (fs Fields) Int(number protowire.Number) int64 { return int64(fs.last(number).value) }

// Bytes returns bytes, a string or an inner message.
func (fs Fields) Bytes(number protowire.Number) []byte { return fs.last(number).data }

// All is Bytes for a repeated field.
func (fs Fields) All(number protowire.Number) (all [][]byte) {
	for _, f := range fs {
		if f.number == number {
			all = append(all, f.data)
		}
	}
	return all
}

// Ints is Int for a repeated field, packed or not.
func (fs Fields) Ints(number protowire.Number) ([]int64, error) {
	all := []int64{}
	for _, f := range fs {
		if f.number != number {
			continue
		}
		if f.data == nil {
			all = append(all, int64(f.value))
		}
		for packed := f.data; len(packed) > 0; {
			value, n := protowire.ConsumeVarint(packed)
			if n < 0 || len(all) >= maxFields {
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

func tagged(number protowire.Number, typ protowire.Type, value uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, number, typ), value)
}

// Int adds a number, a boolean or an enum.
func (m Message) Int(number protowire.Number, value int64) Message {
	return append(m, tagged(number, protowire.VarintType, uint64(value)))
}

// Ints adds packed numbers.
func (m Message) Ints(number protowire.Number, values []int64) Message {
	var packed []byte
	for _, value := range values {
		packed = protowire.AppendVarint(packed, uint64(value))
	}
	return m.Bytes(number, packed)
}

// Bytes adds data, which must not change until the message is sent.
func (m Message) Bytes(number protowire.Number, data []byte) Message {
	return m.Inner(number, Message{data})
}

// Text adds a string.
func (m Message) Text(number protowire.Number, s string) Message { return m.Bytes(number, []byte(s)) }

// Inner adds a message.
func (m Message) Inner(number protowire.Number, inner Message) Message {
	return append(append(m, tagged(number, protowire.BytesType, uint64(inner.Len()))), inner...)
}
