package vision

import (
	"encoding/binary"
	"image"
	"slices"
)

// orientation finds the Exif tag with which cameras say how they were held. It is 0 if there is none.
func orientation(tiff []byte) int {
	const tag, headerSize, entrySize = 0x0112, 8, 12
	if len(tiff) < headerSize {
		return 0
	}
	order := binary.ByteOrder(binary.BigEndian)
	if tiff[0] == 'I' {
		order = binary.LittleEndian
	}
	directory := tiff[min(int(order.Uint32(tiff[4:])), len(tiff)-2):]
	for left, entries := order.Uint16(directory), directory[2:]; left > 0 && len(entries) >= entrySize; left, entries = left-1, entries[entrySize:] {
		if order.Uint16(entries) == tag {
			return int(order.Uint16(entries[8:]))
		}
	}
	return 0
}

func upright(p *Picture, orientation int) *Picture {
	if slices.Contains([]int{5, 6, 7, 8}, orientation) {
		p = transpose(p)
	}
	if slices.Contains([]int{2, 3, 6, 7}, orientation) {
		p = mirror(p)
	}
	if slices.Contains([]int{3, 4, 7, 8}, orientation) {
		p = flip(p)
	}
	return p
}

func flip(p *Picture) *Picture {
	return &Picture{p.size, func(rgba []byte, x, y int) { p.row(rgba, x, p.size.Y-1-y) }}
}

func mirror(p *Picture) *Picture {
	return &Picture{p.size, func(rgba []byte, x, y int) {
		p.row(rgba, p.size.X-x-len(rgba)/4, y)
		for left, right := 0, len(rgba)-4; left < right; left, right = left+4, right-4 {
			a, b := (*[4]byte)(rgba[left:]), (*[4]byte)(rgba[right:])
			*a, *b = *b, *a
		}
	}}
}

// transpose reads a strip of columns at a time, and keeps it for the rows that follow.
func transpose(p *Picture) *Picture {
	const stripWidth = 64
	var kept image.Rectangle // in the transposed picture
	var strip []byte
	return &Picture{image.Pt(p.size.Y, p.size.X), func(rgba []byte, x, y int) {
		top := y - y%stripWidth
		wanted := image.Rect(x, top, x+len(rgba)/4, min(top+stripWidth, p.size.X))
		stride := 4 * wanted.Dy()
		if wanted != kept {
			kept, strip = wanted, slices.Grow(strip[:0], stride*wanted.Dx())[:stride*wanted.Dx()]
			for i := range wanted.Dx() {
				p.row(strip[i*stride:][:stride], top, x+i)
			}
		}
		for i := range wanted.Dx() {
			*(*[4]byte)(rgba[4*i:]) = [4]byte(strip[i*stride+4*(y-top):])
		}
	}}
}
