package gitpack

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"testing"

	"pgregory.net/rapid"
)

// packed is an entry that claims a size, whatever data it holds.
func packed(kind Kind, size uint64, base, data []byte) []byte {
	out := bytes.NewBuffer(binary.AppendUvarint([]byte{0x80 | byte(kind)<<4 | byte(size&15)}, size>>4))
	out.Write(base)
	zip := zlib.NewWriter(out)
	_, _ = zip.Write(data) // a buffer takes everything
	zip.Close()
	return out.Bytes()
}

func packOf(entries ...[]byte) *io.SectionReader {
	pack := binary.BigEndian.AppendUint32([]byte("PACK\x00\x00\x00\x02"), uint32(len(entries)))
	pack = append(pack, bytes.Join(entries, nil)...)
	return io.NewSectionReader(bytes.NewReader(pack), 0, int64(len(pack)))
}

func idOf(kind Kind, data string) []byte {
	sum := sha1.Sum(fmt.Appendf(nil, "%s %d\x00%s", kind, len(data), data))
	return sum[:]
}

func TestDeltaWaitsForItsBase(t *testing.T) {
	s := NewStore("")
	delta := []byte("\x05\x06\x90\x05\x01!")
	want := fmt.Sprintf("%x", idOf(KindBlob, "hello!"))
	if err := s.AddPushed(packOf(packed(refDelta, 6, idOf(KindBlob, "hello"), delta))); err != nil {
		t.Fatal(err)
	}
	if deltas, bases := s.Unresolved(); deltas != 1 || len(bases) != 1 || s.Has(want) {
		t.Fatalf("unresolved: %d, %v", deltas, bases)
	}
	if err := s.Add(packOf(packed(KindBlob, 5, nil, []byte("hello")))); err != nil {
		t.Fatal(err)
	}
	if data, err := s.Blob(want); string(data) != "hello!" || !s.Pushed(want) || len(s.PushedBlobs()) != 1 {
		t.Fatalf("got %q, %v", data, err)
	}
}

func TestBadPacksAreRefused(t *testing.T) {
	for name, c := range map[string]struct {
		entry []byte
		want  error
	}{
		"claims a terabyte":  {packed(KindBlob, 1<<40, nil, nil), errTooMuch},
		"holds more":         {packed(KindBlob, 1, nil, make([]byte, 1<<20)), errDamaged},
		"holds less":         {packed(KindBlob, 9, nil, nil), errDamaged},
		"is its own base":    {packed(offsetDelta, 0, []byte{0}, nil), errDamaged},
		"has no proper kind": {packed(5, 0, nil, nil), errDamaged},
	} {
		if err := NewStore("").Add(packOf(c.entry)); !errors.Is(err, c.want) {
			t.Errorf("an entry that %s: got %v, want %v", name, err, c.want)
		}
	}
	if _, err := applyDelta(nil, binary.AppendUvarint([]byte{0}, 1<<40)); !errors.Is(err, errTooLarge) {
		t.Errorf("a delta that claims a terabyte: %v", err)
	}
}

func TestTreeWithOneNameTwiceIsDamaged(t *testing.T) {
	tree := "100644 a\x00" + string(idOf(KindBlob, "1")) + "100644 a\x00" + string(idOf(KindBlob, "2"))
	s := NewStore("")
	if err := s.Add(packOf(packed(KindTree, uint64(len(tree)), nil, []byte(tree)))); err != nil {
		t.Fatal(err)
	}
	if _, err := s.Tree(fmt.Sprintf("%x", idOf(KindTree, tree))); !errors.Is(err, errDamaged) {
		t.Fatalf("got %v", err)
	}
}

func TestAnyDeltaYieldsItsSizeOrFails(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.ByteMax(12).Draw(t, "size")
		ops := rapid.SliceOf(rapid.SampledFrom([]byte{0, 1, 2, 5, 0x80, 0x90, 0x91, 0xff})).Draw(t, "ops")
		if out, err := applyDelta([]byte("hello"), append([]byte{5, size}, ops...)); err == nil && len(out) != int(size) {
			t.Fatalf("got %q", out)
		}
	})
}
