package jpeg

const (
	side      = 8
	blockSize = side * side
	grey      = 128 // the level of a block whose coefficients are all 0
)

// block holds the coefficients of 8x8 samples, row by row.
type block [blockSize]int16

// zigzag lists the places in a block in the order that a file has them.
var zigzag = [blockSize]byte{
	0, 1, 8, 16, 9, 2, 3, 10, 17, 24, 32, 25, 18, 11, 4, 5, 12, 19, 26, 33, 40, 48, 41, 34, 27, 20, 13, 6, 7, 14, 21, 28,
	35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23, 30, 37, 44, 51, 58, 59, 52, 45, 38, 31, 39, 46, 53, 60, 61, 54, 47, 55, 62, 63,
}

// The transform has the precision and rounding of libjpeg's default one.
const (
	factorBits = 13 // the fraction of each factor
	extraBits  = 2  // the fraction that is kept between the two passes
)

// store turns a block into the samples at its place.
func (c *component) store(b *block, column, row int) {
	var rows [side][side]int32
	var line [side]int32
	q := c.quant
	for x := range side {
		if b[x+8]|b[x+16]|b[x+24]|b[x+32]|b[x+40]|b[x+48]|b[x+56] == 0 {
			flat := int32(b[x]) * q[x] << extraBits
			rows[0][x], rows[1][x], rows[2][x], rows[3][x], rows[4][x], rows[5][x], rows[6][x], rows[7][x] = flat, flat, flat, flat, flat, flat, flat, flat
			continue
		}
		for y := range side {
			line[y] = int32(b[y*side+x]) * q[y*side+x]
		}
		inverseDCT(&line, factorBits-extraBits)
		for y := range side {
			rows[y][x] = line[y]
		}
	}
	for y := range side {
		inverseDCT(&rows[y], factorBits+extraBits+3)
		samples := (*[side]byte)(c.samples[(row*side+y)*c.stride+column*side:])
		for x := range side {
			samples[x] = clamp(rows[y][x] + grey)
		}
	}
}

// inverseDCT is the algorithm of Loeffler, Ligtenberg and Moschytz. It drops that many bits of each result.
func inverseDCT(v *[side]int32, drop uint) {
	drop &= 31
	half := int32(1) << drop >> 1
	sum, difference := (v[0]+v[4])<<factorBits+half, (v[0]-v[4])<<factorBits+half
	shared := (v[2] + v[6]) * 4433
	outer, inner := shared+v[2]*6270, shared-v[6]*15137
	even0, even1, even2, even3 := sum+outer, difference+inner, difference-inner, sum-outer

	shared = (v[1] + v[3] + v[5] + v[7]) * 9633
	of17, of35 := (v[1]+v[7])*-7373, (v[3]+v[5])*-20995
	of37, of15 := shared-(v[3]+v[7])*16069, shared-(v[1]+v[5])*3196
	odd0, odd1, odd2, odd3 := v[1]*12299+of17+of15, v[3]*25172+of35+of37, v[5]*16819+of35+of15, v[7]*2446+of17+of37

	v[0], v[1], v[2], v[3] = (even0+odd0)>>drop, (even1+odd1)>>drop, (even2+odd2)>>drop, (even3+odd3)>>drop
	v[7], v[6], v[5], v[4] = (even0-odd0)>>drop, (even1-odd1)>>drop, (even2-odd2)>>drop, (even3-odd3)>>drop
}

func clamp(level int32) byte { return byte(min(max(level, 0), 255)) }
