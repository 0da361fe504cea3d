package mqtt

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"slices"
	"testing"
)

func FuzzBounded(f *testing.F) {
	f.Add([]byte("\x30\x03abc\xd0\x00"), false)
	f.Add([]byte("\x30\xff\xff\x0f"), true)
	f.Fuzz(func(t *testing.T, sent []byte, padded bool) {
		if padded {
			sent = slices.Concat(sent, make([]byte, 256<<10), sent)
		}
		passed, _ := io.ReadAll(&bounded{in: bufio.NewReader(bytes.NewReader(sent))})
		for len(passed) > 0 {
			length, size := binary.Uvarint(passed[1:])
			claimed, claimedSize := binary.Uvarint(sent[1:])
			if passed[0] != sent[0] || length != min(claimed, maxPacket) {
				t.Fatalf("a packet %#x of %d bytes became %#x of %d", sent[0], claimed, passed[0], length)
			}
			passed, sent = passed[1+size:], sent[1+claimedSize:]
			payload := passed[:min(int(length), len(passed))]
			if !bytes.HasPrefix(sent, payload) {
				t.Fatal("the payload has changed")
			}
			passed, sent = passed[len(payload):], sent[min(int(claimed), len(sent)):]
		}
	})
}
