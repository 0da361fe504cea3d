package jpeg

import (
	"errors"
	"fmt"
	"slices"
)

// maxLostPercent is how much of a scan may be missing. libjpeg shows any loss as grey, but a model would then report with
// confidence on what it has not seen.
const maxLostPercent = 5

// scan is one pass over the picture, for some of its components. A progressive file has several, each with some of the coefficients
// or some of their bits.
type scan struct {
	bitReader
	parts       []scanPart
	first, last int  // the coefficients, in zigzag order
	shift       int  // the lowest bit that it holds of them
	refines     bool // it adds one bit to coefficients that an earlier scan began
	emptyBlocks int  // how many of the next blocks have no new coefficient
}

type scanPart struct {
	*component
	dc, ac   *huffman
	previous int // the last block's DC coefficient
}

var errScanHeader = errors.New("a scan's header is not valid")

func (d *decoder) readScan(header []byte) error {
	if len(header) < 6 || len(header) != 4+2*int(header[0]) {
		return errScanHeader
	}
	s := &scan{last: blockSize - 1}
	if d.progressive { // in other files these bytes mean nothing, and some cameras leave them 0
		tail := header[len(header)-3:]
		s.first, s.last, s.refines, s.shift = int(tail[0]), int(tail[1]), tail[2]>>4 != 0, int(tail[2]&15)
		validDC, validAC := s.first == 0 && s.last == 0, s.first > 0 && s.first <= s.last && s.last < blockSize && header[0] == 1
		if !validDC && !validAC || s.shift > 13 {
			return errScanHeader
		}
	}
	for selector := range slices.Chunk(header[1:len(header)-3], 2) {
		if err := d.addPart(s, selector[0], int(selector[1]>>4), int(selector[1]&15)); err != nil {
			return err
		}
	}
	return d.readUnits(s)
}

func (d *decoder) addPart(s *scan, id byte, dcTable, acTable int) (err error) {
	at := slices.IndexFunc(d.components, func(c *component) bool { // some cameras give all components the same id
		return c.id == id && !slices.ContainsFunc(s.parts, func(p scanPart) bool { return p.component == c })
	})
	if at < 0 || max(dcTable, acTable) >= len(d.tables[0]) {
		return errScanHeader
	}
	part := scanPart{component: d.components[at]}
	if part.quant == nil {
		part.quant = d.quant[part.quantIndex]
	}
	if part.quant == nil {
		return errors.New("a quantisation table is missing")
	}
	if s.first == 0 && !s.refines {
		if part.dc, err = newHuffman(d.tables[0][dcTable]); err != nil {
			return err
		}
	}
	if s.last > 0 {
		if part.ac, err = newHuffman(d.tables[1][acTable]); err != nil {
			return err
		}
	}
	for k := s.first; k <= s.last && s.shift == 0; k++ {
		part.finished |= 1 << k
	}
	s.parts = append(s.parts, part)
	return nil
}

// readUnits reads the scan's data. A unit has some blocks of each component, or one block if the scan has one component.
func (d *decoder) readUnits(s *scan) error {
	first := s.parts[0]
	across, down := divideUp(first.width, side), divideUp(first.height, side)
	if len(s.parts) > 1 {
		across, down = divideUp(across, first.across), divideUp(down, first.down)
	}
	s.bitReader = bitReader{file: d.file, at: d.at}
	lost := 0
	for unit := range across * down {
		if d.interval > 0 && unit > 0 && unit%d.interval == 0 {
			d.restart(s, (unit/d.interval-1)%8)
		}
		if s.exhausted() {
			lost++
		} else {
			s.readUnit(unit%across, unit/across)
		}
	}
	d.at = s.at
	if 100*lost > maxLostPercent*across*down {
		return fmt.Errorf("%d%% of it is missing", divideUp(100*lost, across*down))
	}
	return nil
}

// restart goes past the restart marker with a number. If that marker seems to be lost, it stays before a later one.
func (d *decoder) restart(s *scan, number int) {
	s.emptyBlocks = 0
	for i := range s.parts {
		s.parts[i].previous = 0
	}
	for d.at = s.at; ; d.at += 2 {
		marker, found := d.nextMarker()
		isRestart, ahead := restart0 <= marker && marker <= restart7, (int(marker)-restart0-number)&7
		switch {
		case found && marker < baselineFrame, isRestart && ahead >= 6: // noise, or a marker that has been passed
			continue
		case isRestart && ahead != 1 && ahead != 2:
			s.bitReader = bitReader{file: d.file, at: d.at + 2}
		case s.exhausted():
			s.at = d.at
		default:
			s.bitReader = bitReader{file: d.file, at: d.at}
		}
		return
	}
}

func (s *scan) readUnit(column, row int) {
	if len(s.parts) == 1 {
		s.readBlock(&s.parts[0], column, row)
		return
	}
	for i := range s.parts {
		p := &s.parts[i]
		for y := range p.down {
			for x := range p.across {
				s.readBlock(p, column*p.across+x, row*p.down+y)
			}
		}
	}
}

func (s *scan) readBlock(p *scanPart, column, row int) {
	if p.blocks == nil {
		var b block
		s.readDC(p, &b)
		s.readAC(p.ac, &b, 1, false)
		p.store(&b, column, row)
		return
	}
	switch b := &p.blocks[row*p.stride/side+column]; {
	case s.first > 0 && s.refines:
		s.refineAC(p.ac, b)
	case s.first > 0 && s.emptyBlocks > 0:
		s.emptyBlocks--
	case s.first > 0:
		s.readAC(p.ac, b, s.first, true)
	case !s.refines:
		s.readDC(p, b)
	case s.bit():
		b[0] |= 1 << s.shift
	}
}

func (s *scan) readDC(p *scanPart, b *block) {
	p.previous += s.signed(s.symbol(p.dc) & 15)
	b[0] = int16(p.previous << s.shift)
}

// A symbol for AC coefficients holds a number of zeros, and the size of the value after them. With the size 0 it ends the block,
// unless it has this many zeros.
const longestRun = 15

func (s *scan) readAC(table *huffman, b *block, k int, progressive bool) {
	for ; k <= s.last; k++ {
		symbol := s.symbol(table)
		zeros, size := symbol>>4, symbol&15
		if size == 0 && zeros != longestRun {
			if progressive {
				s.emptyBlocks = 1<<zeros + s.take(zeros) - 1
			}
			return
		}
		k += zeros
		if size > 0 {
			b[zigzag[min(k, blockSize-1)]%blockSize] = int16(s.signed(size) << (s.shift & 15))
		}
	}
}

func (s *scan) refineAC(table *huffman, b *block) {
	k := s.first
	for ; k <= s.last && s.emptyBlocks == 0; k++ {
		symbol := s.symbol(table)
		zeros, size := symbol>>4, symbol&15
		if size == 0 && zeros != longestRun {
			s.emptyBlocks = 1<<zeros + s.take(zeros)
			break
		}
		value := int16(0)
		if size > 0 {
			value = int16(2*s.take(1)-1) << s.shift
		}
		k = s.refineUntilZero(b, k, zeros)
		if value != 0 {
			b[zigzag[min(k, blockSize-1)]] = value
		}
	}
	if s.emptyBlocks > 0 {
		s.refineUntilZero(b, k, blockSize)
		s.emptyBlocks--
	}
}

// refineUntilZero adds a bit to each coefficient from k on that is not zero. It passes that many zeros, and returns the place of the next.
func (s *scan) refineUntilZero(b *block, k, zeros int) int {
	for bit := int16(1) << s.shift; k <= s.last; k++ {
		switch value := &b[zigzag[k]]; {
		case *value == 0 && zeros == 0:
			return k
		case *value == 0:
			zeros--
		case !s.bit() || *value&bit != 0:
		case *value > 0:
			*value += bit
		default:
			*value -= bit
		}
	}
	return k
}
