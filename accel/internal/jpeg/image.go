package jpeg

// Image is a decoded picture. It keeps its channels as the file has them, which takes half the memory of RGB or less.
// It is for one goroutine at a time.
type Image struct {
	Width, Height int
	Exif          []byte // the TIFF structure in its Exif segment, if it has one

	components []*component
	ycc        bool // the first three components are brightness and two of colour
}

// component is one channel.
type component struct {
	id            byte
	across, down  int // its blocks in one unit of a scan
	stepX, stepY  int // the pixels that one sample covers
	width, height int // in samples
	stride        int
	samples       []byte
	spread        []byte // the latest row, with a sample for each pixel

	// Used while the file is read.
	quantIndex int
	quant      *[blockSize]int32 // the table as it was at the component's first scan
	blocks     []block           // only in a progressive file
	finished   uint64            // a bit for each coefficient whose last scan has begun
}

// Row fills rgba with the pixels from (x, y) to the right. Each has four bytes, and the fourth is left as it is.
func (m *Image) Row(rgba []byte, x, y int) {
	count := len(rgba) / 4
	var rows [4][]byte
	for i, c := range m.components {
		rows[i] = c.row(x, y, count)
	}
	switch {
	case len(m.components) == 1:
		interleave(rgba, rows[0], rows[0], rows[0])
	case m.ycc:
		fromYCC(rgba, rows[0], rows[1], rows[2])
	default:
		interleave(rgba, rows[0], rows[1], rows[2])
	}
	for i, white := range rows[3] { // CMYK, in which Adobe's programs store each ink inverted
		for channel, level := range rgba[4*i:][:3] {
			if m.ycc {
				level = 255 - level
			}
			rgba[4*i+channel] = byte((int(level)*int(white) + 127) / 255)
		}
	}
}

func interleave(rgba, red, green, blue []byte) {
	for i := range red {
		rgba[4*i], rgba[4*i+1], rgba[4*i+2] = red[i], green[i], blue[i]
	}
}

// fromYCC uses the factors of JFIF, in 16 bits.
func fromYCC(rgba, brightness, blueness, redness []byte) {
	blueness, redness = blueness[:len(brightness)], redness[:len(brightness)]
	for i, level := range brightness {
		y, cb, cr := int32(level)<<16+1<<15, int32(blueness[i])-grey, int32(redness[i])-grey
		pixel := (*[4]byte)(rgba[4*i:])
		pixel[0], pixel[1], pixel[2] = clamp((y+91881*cr)>>16), clamp((y-22554*cb-46802*cr)>>16), clamp((y+116130*cb)>>16)
	}
}

// row returns a sample for each of count pixels. As in libjpeg, a sample that covers two pixels is blended three to one with its
// neighbour, and the rounding alternates. A larger one is repeated.
func (c *component) row(x, y, count int) []byte {
	near := c.samples[y/c.stepY*c.stride:][:c.width]
	if c.stepX == 1 && c.stepY != 2 {
		return near[x:][:count]
	}
	if len(c.spread) < count {
		c.spread = make([]byte, count)
	}
	spread, far := c.spread[:count], near
	if c.stepY == 2 {
		far = c.samples[neighbour(y, c.height)*c.stride:][:c.width]
	}
	switch {
	case c.stepX == 1:
		for i := range spread {
			spread[i] = byte((3*int(near[x+i]) + int(far[x+i]) + 1 + y&1) >> 2)
		}
	case c.stepX == 2 && c.stepY <= 2 && c.width > 2:
		rounding := [2]int{4, 8}
		if c.stepY == 2 {
			rounding = [2]int{8, 7}
		}
		for i := range spread {
			own, other := (x+i)>>1, neighbour(x+i, c.width)
			spread[i] = byte((9*int(near[own]) + 3*(int(far[own])+int(near[other])) + int(far[other]) + rounding[(x+i)&1]) >> 4)
		}
	default:
		for i := range spread {
			spread[i] = near[(x+i)/c.stepX]
		}
	}
	return spread
}

// neighbour is the second nearest sample to a pixel, where each sample covers two.
func neighbour(pixel, samples int) int { return min(max(pixel>>1+2*(pixel&1)-1, 0), samples-1) }
