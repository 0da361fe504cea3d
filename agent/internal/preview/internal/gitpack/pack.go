package gitpack

import (
	"bufio"
	"compress/zlib"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"math"
)

// scan walks a pack once. It indexes whole objects, and leaves deltas pending.
func (s *Store) scan(pack *io.SectionReader) error {
	in := newCursor(pack, 0)
	var header struct {
		Magic          [4]byte
		Version, Count uint32
	}
	if binary.Read(in, binary.BigEndian, &header) != nil || string(header.Magic[:]) != "PACK" || header.Version != 2 {
		return errDamaged
	}
	byOffset := map[int64]*entry{}
	for range header.Count {
		s.entries++
		if s.entries > maxEntries {
			return fmt.Errorf("there are more than %d objects", maxEntries)
		}
		start := in.offset()
		e, err := s.readEntry(in, byOffset)
		if err != nil {
			return err
		}
		// Scanning leaves half of the work for showing what was found.
		if e.size > maxWork/2 || s.work+int(e.size) > maxWork/2 {
			return errTooMuch
		}
		s.spend(e.size)
		sum := s.startHash(e.kind, e.size)
		if err := s.inflater.copy(sum, in.Reader, e.size); err != nil {
			return err
		}
		byOffset[start] = e
		if e.kind >= offsetDelta {
			s.pending = append(s.pending, e)
		} else {
			s.record(sum, e)
		}
	}
	return nil
}

// readEntry reads what precedes an object's compressed data.
func (s *Store) readEntry(in cursor, byOffset map[int64]*entry) (*entry, error) {
	start := in.offset()
	first, err := in.ReadByte()
	e := &entry{pack: in.pack, kind: Kind(first >> 4 & 7), size: uint64(first & 15)}
	if err == nil && first&0x80 != 0 {
		var high uint64
		high, err = binary.ReadUvarint(in)
		e.size |= min(high, math.MaxUint64>>4) << 4
	}
	if err != nil {
		return nil, errDamaged
	}
	switch e.kind {
	case KindCommit, KindTree, KindBlob, KindTag:
	case offsetDelta:
		if e.base = byOffset[start-readDistance(in)]; e.base == nil {
			return nil, errDamaged
		}
	case refDelta:
		id := make([]byte, s.idSize)
		if _, err := io.ReadFull(in, id); err != nil {
			return nil, errDamaged
		}
		e.baseID = hex.EncodeToString(id)
	default:
		return nil, errDamaged
	}
	e.offset = in.offset()
	return e, nil
}

// readDistance reads how far back a delta's base lies. It returns 0 for nonsense.
func readDistance(in io.ByteReader) int64 {
	distance := int64(-1)
	for range 6 {
		b, err := in.ReadByte()
		if err != nil {
			break
		}
		distance = (distance+1)<<7 | int64(b&0x7f)
		if b&0x80 == 0 {
			return distance
		}
	}
	return 0
}

// cursor is a buffered reader that knows its place in a pack.
type cursor struct {
	*bufio.Reader
	pack, raw *io.SectionReader
	start     int64
}

func newCursor(pack *io.SectionReader, start int64) cursor {
	raw := io.NewSectionReader(pack, start, pack.Size()-start)
	return cursor{bufio.NewReader(raw), pack, raw, start}
}

func (c cursor) offset() int64 {
	read, _ := c.raw.Seek(0, io.SeekCurrent) // cannot fail
	return c.start + read - int64(c.Buffered())
}

// inflater reuses zlib's state, which is larger than most objects.
type inflater struct {
	zlib   io.ReadCloser
	buffer [8 << 10]byte
}

// open reads from a bufio.Reader, from which zlib takes no byte past its stream.
func (f *inflater) open(in *bufio.Reader) error {
	if resetter, ok := f.zlib.(zlib.Resetter); ok {
		return resetter.Reset(in, nil)
	}
	var err error
	f.zlib, err = zlib.NewReader(in)
	return err
}

// copy inflates one stream of exactly size bytes.
func (f *inflater) copy(out io.Writer, in *bufio.Reader, size uint64) error {
	if f.open(in) != nil {
		return errDamaged
	}
	n, err := io.CopyBuffer(out, io.LimitReader(f.zlib, int64(size)+1), f.buffer[:])
	if err != nil || n != int64(size) {
		return errDamaged
	}
	return nil
}

// read inflates an entry that scan has checked. It gives up on a stream that is
// padded with empty blocks, whose cost its size would not show.
func (f *inflater) read(e *entry) ([]byte, error) {
	if f.open(bufio.NewReader(io.NewSectionReader(e.pack, e.offset, 2*int64(e.size)+512))) != nil {
		return nil, errDamaged
	}
	data := make([]byte, e.size)
	if _, err := io.ReadFull(f.zlib, data); err != nil {
		return nil, errDamaged
	}
	return data, nil
}
