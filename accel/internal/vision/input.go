package vision

import (
	"bytes"
	"encoding/binary"
	"image"
	"math"
	"slices"

	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/accel/tensor"
)

// padGrey is what the YOLO families pad with.
const padGrey = 114

// Prepare resizes and normalises a part of a picture, and returns the model's inputs.
func (r *Recipe) Prepare(picture *Picture, part image.Rectangle) ([]tensor.Tensor, Placement) {
	p := r.place(part)
	pixels, visible := picture.resample(p, r.Resample), p.visible()
	if r.channels == 1 {
		toGrey(pixels)
	}
	width, height, size := p.input.Dx(), p.input.Dy(), r.input.Type.Size()
	t := tensor.Tensor{Name: r.input.Name, Type: r.input.Type, Shape: []int64{1, int64(r.channels), int64(height), int64(width)}}
	pixelStride, channelStride := size, size*width*height
	if r.channelsLast {
		t.Shape = []int64{1, int64(height), int64(width), int64(r.channels)}
		pixelStride, channelStride = size*r.channels, size
	}
	t.Data = make([]byte, r.channels*width*height*size)
	var padding []byte // otherwise it stays 0
	if visible != p.input && (r.Fit == model.Letterbox || r.Layout == model.YOLOX) {
		padding = bytes.Repeat([]byte{padGrey}, 3*width)
	}
	for channel := range r.channels {
		values, source := r.values(channel), channel
		if r.Order == "bgr" && r.channels == 3 {
			source = 2 - channel
		}
		for y := range height {
			row := t.Data[channel*channelStride+y*width*pixelStride:]
			if y < visible.Min.Y || y >= visible.Max.Y || visible.Dx() < width {
				writeRow(row, pixelStride, size, padding, values)
			}
			if y >= visible.Min.Y && y < visible.Max.Y {
				writeRow(row[visible.Min.X*pixelStride:], pixelStride, size, pixels[3*visible.Dx()*(y-visible.Min.Y):][source:3*visible.Dx()], values)
			}
		}
	}
	if r.mask == nil {
		return []tensor.Tensor{t}, p
	}
	return []tensor.Tensor{t, fullMask(*r.mask, width, height)}, p
}

// toGrey puts each pixel's brightness in its first byte.
func toGrey(pixels []byte) {
	for rgb := range slices.Chunk(pixels, 3) {
		rgb[0] = byte((299*int(rgb[0]) + 587*int(rgb[1]) + 114*int(rgb[2]) + 500) / 1000)
	}
}

// values holds the bits of the input's element for each level of a channel.
func (r *Recipe) values(channel int) *[256]uint32 {
	var values [256]uint32
	mean, std := float64(r.Mean[channel%len(r.Mean)]), float64(r.Std[channel%len(r.Std)])
	for level := range values {
		normal := float32((float64(level)/255 - mean) / std)
		switch r.input.Type {
		case tensor.Uint8:
			values[level] = uint32(level)
		case tensor.Float16:
			values[level] = uint32(toHalf(normal))
		default:
			values[level] = math.Float32bits(normal)
		}
	}
	return &values
}

// toHalf rounds to the nearest FP16.
func toHalf(value float32) uint16 {
	const smallestNormal, infinity = -14, 0x7c00
	sign, magnitude := uint16(math.Float32bits(value)>>16)&0x8000, math.Abs(float64(value))
	exponent := min(max(math.Ilogb(magnitude), smallestNormal), 16)
	bits := float64((exponent-smallestNormal)<<10) + math.RoundToEven(math.Ldexp(magnitude, 10-exponent))
	return sign | uint16(min(bits, infinity))
}

// writeRow writes an element of size bytes for every third level.
func writeRow(to []byte, stride, size int, levels []byte, values *[256]uint32) {
	for i, at := 0, 0; i < len(levels); i, at = i+3, at+stride {
		switch value := values[levels[i]]; size {
		case 4:
			binary.LittleEndian.PutUint32(to[at:], value)
		case 2:
			binary.LittleEndian.PutUint16(to[at:], uint16(value))
		default:
			to[at] = byte(value)
		}
	}
}

// fullMask says that every pixel counts. The model scales it, so it may have a fixed size that is not the picture's.
func fullMask(declared tensor.Tensor, width, height int) tensor.Tensor {
	mask := declared
	mask.Shape = []int64{1, int64(height), int64(width)}
	for i, length := range declared.Shape {
		if length > 0 {
			mask.Shape[i] = length
		}
	}
	one := []byte{1, 0, 0, 0, 0, 0, 0, 0}[:mask.Type.Size()]
	switch mask.Type {
	case tensor.Float32:
		binary.LittleEndian.PutUint32(one, math.Float32bits(1))
	case tensor.Float16:
		binary.LittleEndian.PutUint16(one, toHalf(1))
	}
	mask.Data = bytes.Repeat(one, int(mask.Shape[0]*mask.Shape[1]*mask.Shape[2]))
	return mask
}
