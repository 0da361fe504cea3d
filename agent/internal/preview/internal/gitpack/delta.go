package gitpack

import (
	"bytes"
	"encoding/binary"
)

// applyDelta follows a delta's instructions, each of which copies from base or inserts.
func applyDelta(base, delta []byte) ([]byte, error) {
	in := bytes.NewBuffer(delta)
	baseSize, baseErr := binary.ReadUvarint(in)
	size, err := binary.ReadUvarint(in)
	if baseErr != nil || err != nil || baseSize != uint64(len(base)) {
		return nil, errDamaged
	}
	if size > maxObject {
		return nil, errTooLarge
	}
	out := make([]byte, 0, size)
	for in.Len() > 0 {
		piece := nextPiece(in, base)
		if len(piece) == 0 || len(piece) > cap(out)-len(out) {
			return nil, errDamaged
		}
		out = append(out, piece...)
	}
	if len(out) != cap(out) {
		return nil, errDamaged
	}
	return out, nil
}

// nextPiece returns what the next instruction yields, or nothing if it is invalid.
func nextPiece(in *bytes.Buffer, base []byte) []byte {
	op := in.Next(1)[0]
	if op&0x80 == 0 {
		if int(op) > in.Len() {
			return nil
		}
		return in.Next(int(op))
	}
	// Seven flags say which bytes of a 4-byte offset and a 3-byte length follow.
	var operands uint64
	for i := range 7 {
		if op>>i&1 == 0 {
			continue
		}
		b, err := in.ReadByte()
		if err != nil {
			return nil
		}
		operands |= uint64(b) << (8 * i)
	}
	offset, length := operands&0xffffffff, operands>>32
	if length == 0 {
		length = 0x10000
	}
	if offset+length > uint64(len(base)) {
		return nil
	}
	return base[offset : offset+length]
}
