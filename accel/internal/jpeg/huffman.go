package jpeg

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
)

// standardTables are those of annex K.3 of the standard. Motion-JPEG uses them, and leaves them out of its frames.
var standardTables, _ = hex.DecodeString("" +
	"0000010501010101010100000000000000000102030405060708090a0b" + // brightness, DC
	"100002010303020403050504040000017d01020300041105122131410613516107227114328191a1082342b1c11552d1f02433627282090a16171819" + // brightness, AC
	"1a25262728292a3435363738393a434445464748494a535455565758595a636465666768696a737475767778797a838485868788898a929394959697" +
	"98999aa2a3a4a5a6a7a8a9aab2b3b4b5b6b7b8b9bac2c3c4c5c6c7c8c9cad2d3d4d5d6d7d8d9dae1e2e3e4e5e6e7e8e9eaf1f2f3f4f5f6f7f8f9fa" +
	"0100030101010101010101010000000000000102030405060708090a0b" + // colour, DC
	"1100020102040403040705040400010277000102031104052131061241510761711322328108144291a1b1c109233352f0156272d10a162434e125f1" + // colour, AC
	"1718191a262728292a35363738393a434445464748494a535455565758595a636465666768696a737475767778797a82838485868788898a92939495" +
	"969798999aa2a3a4a5a6a7a8a9aab2b3b4b5b6b7b8b9bac2c3c4c5c6c7c8c9cad2d3d4d5d6d7d8d9dae2e3e4e5e6e7e8e9eaf2f3f4f5f6f7f8f9fa")

const (
	longestCode = 16
	shortCode   = 9 // codes of up to this many bits are looked up in one step
)

var errHuffmanTable = errors.New("a Huffman table is missing or not valid")

type huffman struct {
	short   [1 << shortCode]struct{ length, symbol byte }
	end     [longestCode + 1]int // by length: the code after the last
	offset  [longestCode + 1]int // by length: what turns a code into its place among the symbols
	symbols []byte
}

// newHuffman takes the number of codes of each length, followed by their symbols.
func newHuffman(table []byte) (*huffman, error) {
	if table == nil {
		return nil, errHuffmanTable
	}
	h := &huffman{symbols: table[longestCode:]}
	code, place := 0, 0
	for length := 1; length <= longestCode; length++ {
		count := int(table[length-1])
		h.end[length], h.offset[length] = code+count, place-code
		if h.end[length] > 1<<length {
			return nil, errHuffmanTable
		}
		if spare := shortCode - length; spare >= 0 {
			for i := range count << spare {
				entry := &h.short[code<<spare+i]
				entry.length, entry.symbol = byte(length), h.symbols[place+i>>spare]
			}
		}
		code, place = (code+count)<<1, place+count
	}
	return h, nil
}

// bitReader reads up to the next marker, and gives zeros from there on.
type bitReader struct {
	file    []byte
	at      int
	bits    uint64 // the next bit is the highest
	count   int    // of the bits
	padding int    // how many zeros have been added
}

// exhausted reports whether any of those zeros was read.
func (r *bitReader) exhausted() bool { return r.count < r.padding }

// fill leaves at least 32 bits, which is enough for a code and its value.
func (r *bitReader) fill() {
	if r.at+4 <= len(r.file) {
		word := binary.BigEndian.Uint32(r.file[r.at:])
		if hasFF := (^word-0x01010101)&word&0x80808080 != 0; !hasFF {
			r.bits |= uint64(word) << (32 - r.count)
			r.count += 32
			r.at += 4
			return
		}
	}
	for ; r.count < 32; r.count += 8 {
		r.bits |= uint64(r.nextByte()) << (56 - r.count)
	}
}

func (r *bitReader) nextByte() byte {
	for r.at+1 < len(r.file) && r.file[r.at] == 0xff && r.file[r.at+1] == 0xff {
		r.at++
	}
	switch rest := r.file[r.at:]; {
	case len(rest) == 1, len(rest) > 1 && rest[0] != 0xff:
		r.at++
		return rest[0]
	case len(rest) > 1 && rest[1] == 0:
		r.at += 2
		return 0xff
	}
	r.padding += 8
	return 0
}

// take returns bits that are known to be there.
func (r *bitReader) take(count int) int {
	value := int(r.bits >> 1 >> ((63 - count) & 63))
	r.bits <<= count & 63
	r.count -= count
	return value
}

func (r *bitReader) bit() bool {
	if r.count == 0 {
		r.fill()
	}
	return r.take(1) == 1
}

// signed returns the value of that many bits that follows a symbol.
func (r *bitReader) signed(count int) int {
	value := r.take(count)
	if value < 1<<(count&15)>>1 {
		value -= 1<<(count&15) - 1
	}
	return value
}

// symbol leaves at least 15 bits to take. It gives 0 for a code that the table lacks.
func (r *bitReader) symbol(h *huffman) int {
	if r.count < 32 {
		r.fill()
	}
	if entry := h.short[r.bits>>(64-shortCode)]; entry.length > 0 {
		r.take(int(entry.length))
		return int(entry.symbol)
	}
	for length := shortCode + 1; length <= longestCode; length++ {
		if int(r.bits>>(64-length)) < h.end[length] {
			return int(h.symbols[r.take(length)+h.offset[length]])
		}
	}
	r.take(longestCode + 1)
	return 0
}
