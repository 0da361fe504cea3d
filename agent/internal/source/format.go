package source

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"path/filepath"
	"strings"

	"github.com/hutch/hutch/internal/text"
)

// maxJSON bounds the JSON that is checked, since that takes its size in heap.
const maxJSON = 4 << 20

// signOfTruncation describes the evidence that a file's writer stopped early, or returns "".
func signOfTruncation(path string, content *io.SectionReader) string {
	r := bufio.NewReader(content)
	peeked, _ := r.Peek(8)
	start := string(peeked)
	switch {
	case start == "":
		return "it is empty"
	case strings.HasPrefix(start, "\xff\xd8\xff") && !wholeJPEG(r):
		return "the JPEG picture has no end"
	case start == "\x89PNG\r\n\x1a\n" && !wholePNG(bufio.NewReader(io.NewSectionReader(content, 8, content.Size()))):
		return "the PNG picture has no end"
	case strings.EqualFold(filepath.Ext(path), ".json") && content.Size() <= maxJSON && !wholeJSON(io.NewSectionReader(content, 0, content.Size())):
		return "the JSON has no end"
	}
	return ""
}

// wholeJPEG looks for the end marker. It steps over segments, since a thumbnail in one has an end of its own.
func wholeJPEG(r *bufio.Reader) bool {
	const firstRestart, startOfImage, endOfImage, firstSegment = 0xd0, 0xd8, 0xd9, 0xc0
	for previous := byte(0); ; {
		marker, err := r.ReadByte()
		switch {
		case err != nil:
			return false
		case previous != 0xff || marker == 0xff || marker < firstSegment || marker >= firstRestart && marker <= startOfImage:
		case marker == endOfImage:
			return true
		default:
			var length uint16 // counts itself
			_ = binary.Read(r, binary.BigEndian, &length)
			_, _ = r.Discard(max(int(length)-2, 0))
		}
		previous = marker
	}
}

func wholePNG(chunks *bufio.Reader) bool {
	const checksumSize = 4
	for {
		var chunk struct {
			Length uint32
			Kind   [4]byte
		}
		if binary.Read(chunks, binary.BigEndian, &chunk) != nil {
			return false
		}
		if _, err := chunks.Discard(int(chunk.Length) + checksumSize); err != nil || string(chunk.Kind[:]) == "IEND" {
			return err == nil
		}
	}
}

// wholeJSON is false only for JSON that ends too early. Any other fault is left for the task to find.
func wholeJSON(content io.Reader) bool {
	for values := json.NewDecoder(text.NewReader(content)); ; {
		if err := values.Decode(new(json.RawMessage)); err != nil {
			return !errors.Is(err, io.ErrUnexpectedEOF)
		}
	}
}
