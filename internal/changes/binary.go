package changes

import (
	"bufio"
	"cmp"
	"compress/zlib"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
)

const (
	// gitDigits is git's own alphabet for base 85, which encoding/ascii85 does not offer.
	gitDigits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"
	// lineLengths has the first character of a line that holds from 1 to 52 bytes.
	lineLengths = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
)

// writeLiteral writes a whole version as one half of a binary patch.
func writeLiteral(out *bufio.Writer, v version) error {
	fmt.Fprintf(out, "literal %d\n", v.size())
	lines := bufio.NewWriterSize(base85Lines{out}, 64*len(lineLengths))
	packed, _ := zlib.NewWriterLevel(lines, zlib.BestSpeed) // the level is valid
	_, err := io.Copy(packed, v.open())
	return cmp.Or(err, packed.Close(), lines.Flush(), out.WriteByte('\n'))
}

type base85Lines struct{ out *bufio.Writer }

func (b base85Lines) Write(p []byte) (int, error) {
	for data := range slices.Chunk(p, len(lineLengths)) {
		line := append(b.out.AvailableBuffer(), lineLengths[len(data)-1])
		for group := range slices.Chunk(data, 4) {
			var padded [4]byte
			copy(padded[:], group)
			n := binary.BigEndian.Uint32(padded[:])
			line = append(line, gitDigits[n/(85*85*85*85)], gitDigits[n/(85*85*85)%85], gitDigits[n/(85*85)%85], gitDigits[n/85%85], gitDigits[n%85])
		}
		if _, err := b.out.Write(append(line, '\n')); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}
