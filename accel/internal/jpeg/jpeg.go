// Package jpeg reads JPEG files as libjpeg does, and gives the same pixels.
//
// Go's own decoder refuses much that cameras make, such as frames without Huffman tables or an end marker, misnumbered restart
// markers and unusual sampling. It also spreads colour in another way than the decoder with which models are trained.
package jpeg

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
)

// The markers, each of which follows a byte 0xff.
const (
	temporary          = 0x01
	baselineFrame      = 0xc0
	extendedFrame      = 0xc1
	progressiveFrame   = 0xc2
	huffmanTables      = 0xc4
	arithmeticSettings = 0xcc
	lastFrame          = 0xcf
	restart0           = 0xd0
	restart7           = 0xd7
	startOfImage       = 0xd8
	endOfImage         = 0xd9
	startOfScan        = 0xda
	quantTables        = 0xdb
	restartInterval    = 0xdd
	jfifSegment        = 0xe0
	exifSegment        = 0xe1
	adobeSegment       = 0xee
)

// Magic is how a file starts.
const Magic = "\xff\xd8"

// maxScans bounds the time that a small file can take. Encoders write about ten.
const maxScans = 100

// ErrUnsupported is matched by the error for a sound file of a kind that cameras do not make.
var ErrUnsupported = errors.New("a kind of JPEG that hutch does not read")

var errCutOff = errors.New("the file is cut off")

type decoder struct {
	Image
	file []byte
	at   int // the next byte to read

	progressive bool
	interval    int // the units between restart markers, or 0
	quant       [4]*[blockSize]int32
	tables      [2][4][]byte // DC and AC, as the file has them
	jfif, adobe bool
	transform   byte // what the Adobe segment says of the colours
}

// Decode reads the first picture in a file. Before it allocates the pixels, it asks accept about their number.
func Decode(file []byte, accept func(width, height int) error) (*Image, error) {
	if !bytes.HasPrefix(file, []byte(Magic)) {
		return nil, errors.New("it does not start as a JPEG file does")
	}
	// Zeros at the end are the unused part of a camera's buffer, and must not pass for pixels.
	d := &decoder{file: bytes.TrimRight(file, "\x00"), at: len(Magic)}
	if err := d.readHuffmanTables(standardTables); err != nil {
		return nil, err
	}
	for scans := 0; !d.complete(); {
		marker, found := d.nextMarker()
		if !found || marker == startOfImage {
			return nil, errCutOff
		}
		d.at += 2
		if marker == endOfImage {
			break
		}
		if marker == temporary || restart0 <= marker && marker <= restart7 {
			continue
		}
		if marker == startOfScan {
			scans++
		}
		if scans > maxScans {
			return nil, fmt.Errorf("it has more than %d scans", maxScans)
		}
		if err := d.readSegment(marker, accept); err != nil {
			return nil, err
		}
	}
	return d.finish()
}

// nextMarker skips stray bytes, and stops before the next marker.
func (d *decoder) nextMarker() (marker byte, found bool) {
	for ; d.at+1 < len(d.file); d.at++ {
		if next := d.file[d.at+1]; d.file[d.at] == 0xff && next != 0 && next != 0xff {
			return next, true
		}
	}
	return 0, false
}

// complete reports whether every coefficient has been read. What follows then does not matter, not even the end marker.
func (d *decoder) complete() bool {
	for _, c := range d.components {
		if c.finished != 1<<blockSize-1 {
			return false
		}
	}
	return len(d.components) > 0
}

func (d *decoder) readSegment(marker byte, accept func(width, height int) error) error {
	rest := d.file[d.at:]
	if len(rest) < 2 || int(binary.BigEndian.Uint16(rest)) > len(rest) {
		return errCutOff
	}
	length := max(int(binary.BigEndian.Uint16(rest)), 2)
	segment := rest[2:length]
	d.at += length
	switch {
	case marker == baselineFrame, marker == extendedFrame, marker == progressiveFrame:
		d.progressive = marker == progressiveFrame
		return d.readFrame(segment, accept)
	case marker == huffmanTables:
		return d.readHuffmanTables(segment)
	case marker == quantTables:
		return d.readQuantTables(segment)
	case marker == startOfScan:
		return d.readScan(segment)
	case marker == restartInterval && len(segment) == 2:
		d.interval = int(binary.BigEndian.Uint16(segment))
	case marker == jfifSegment && bytes.HasPrefix(segment, []byte("JFIF\x00")):
		d.jfif = true
	case marker == adobeSegment && bytes.HasPrefix(segment, []byte("Adobe")) && len(segment) >= 12:
		d.adobe, d.transform = true, segment[11]
	case marker == exifSegment && bytes.HasPrefix(segment, []byte("Exif\x00\x00")) && d.Exif == nil:
		d.Exif = segment[6:]
	case marker < baselineFrame, marker == restartInterval:
		return fmt.Errorf("it has a bad segment with the marker %#x", marker)
	case marker <= lastFrame && marker != arithmeticSettings:
		return fmt.Errorf("%w: it is lossless, hierarchical or arithmetic-coded", ErrUnsupported)
	}
	return nil
}

func (d *decoder) readFrame(segment []byte, accept func(width, height int) error) error {
	const fixed, each = 6, 3
	switch {
	case d.components != nil:
		return errors.New("it has two frame headers")
	case len(segment) < fixed || len(segment) != fixed+each*int(segment[5]):
		return errors.New("its frame header has the wrong length")
	case segment[0] != 8:
		return fmt.Errorf("%w: it has %d bits to a sample", ErrUnsupported, segment[0])
	case segment[5] != 1 && segment[5] != 3 && segment[5] != 4:
		return fmt.Errorf("%w: it has %d channels", ErrUnsupported, segment[5])
	}
	d.Height, d.Width = int(binary.BigEndian.Uint16(segment[1:])), int(binary.BigEndian.Uint16(segment[3:]))
	if d.Width == 0 || d.Height == 0 {
		return errors.New("its frame header gives no size")
	}
	if err := accept(d.Width, d.Height); err != nil {
		return err
	}
	mostAcross, mostDown := 1, 1
	for rest := segment[fixed:]; len(rest) > 0; rest = rest[each:] {
		c := &component{id: rest[0], across: int(rest[1] >> 4), down: int(rest[1] & 15), quantIndex: int(rest[2])}
		if min(c.across, c.down) < 1 || max(c.across, c.down) > 4 || c.quantIndex >= len(d.quant) {
			return errors.New("its frame header is not valid")
		}
		if segment[5] == 1 {
			c.across, c.down = 1, 1 // sampling is relative to the other channels
		}
		mostAcross, mostDown = max(mostAcross, c.across), max(mostDown, c.down)
		d.components = append(d.components, c)
	}
	for _, c := range d.components {
		if mostAcross%c.across != 0 || mostDown%c.down != 0 {
			return fmt.Errorf("%w: its channels are sampled in fractions of each other", ErrUnsupported)
		}
		c.stepX, c.stepY = mostAcross/c.across, mostDown/c.down
		c.width, c.height = divideUp(d.Width, c.stepX), divideUp(d.Height, c.stepY)
		c.stride = divideUp(d.Width, side*mostAcross) * c.across * side
		c.samples = bytes.Repeat([]byte{grey}, c.stride*divideUp(d.Height, side*mostDown)*c.down*side)
		if d.progressive {
			c.blocks = make([]block, len(c.samples)/blockSize)
		}
	}
	return nil
}

func divideUp(a, b int) int { return (a + b - 1) / b }

func (d *decoder) readQuantTables(segment []byte) error {
	for len(segment) > 0 {
		index, width := int(segment[0]&15), 1+min(int(segment[0]>>4), 1)
		if index >= len(d.quant) || len(segment) < 1+width*blockSize {
			return errors.New("a quantisation table is not valid")
		}
		table := new([blockSize]int32)
		for i, value := range segment[1:][:width*blockSize] {
			place := &table[zigzag[i/width]]
			*place = *place<<8 | int32(value)
		}
		d.quant[index], segment = table, segment[1+width*blockSize:]
	}
	return nil
}

// readHuffmanTables only keeps them, since a table that no scan uses need not be valid.
func (d *decoder) readHuffmanTables(segment []byte) error {
	for len(segment) > 0 {
		class, index, end := int(segment[0]>>4), int(segment[0]&15), 1+longestCode
		for _, count := range segment[1:min(end, len(segment))] {
			end += int(count)
		}
		if class >= len(d.tables) || index >= len(d.tables[0]) || end > len(segment) {
			return errHuffmanTable
		}
		d.tables[class][index], segment = segment[1:end], segment[end:]
	}
	return nil
}

func (d *decoder) finish() (*Image, error) {
	if d.components == nil {
		return nil, errors.New("it has no frame")
	}
	ids := ""
	for _, c := range d.components {
		if c.quant == nil {
			return nil, errCutOff
		}
		for i := range c.blocks {
			c.store(&c.blocks[i], i%(c.stride/side), i/(c.stride/side))
		}
		c.blocks = nil
		ids += string(rune(c.id))
	}
	switch {
	case len(d.components) == 4:
		d.ycc = d.adobe && d.transform != 0
	case d.adobe && !d.jfif:
		d.ycc = d.transform != 0
	default:
		d.ycc = d.jfif || ids != "RGB"
	}
	return new(d.Image), nil
}
