// Package vision turns a picture into a model's input, and its output into findings.
package vision

import (
	"bytes"
	"encoding/binary"
	"errors"
	"image"
	"image/draw"
	_ "image/gif" // each of these registers its format
	_ "image/png"
	"syscall"

	_ "golang.org/x/image/bmp"
	_ "golang.org/x/image/webp"

	"github.com/hutch/hutch/accel/internal/jpeg"
	"github.com/hutch/hutch/internal/errno"
)

// Picture is a decoded picture. Its pixels stay as the file has them, and are turned upright while they are resampled.
type Picture struct {
	stored image.Point // the size before it is turned
	// row fills rgba with the stored pixels from (x, y) to the right. The fourth byte of each means nothing.
	row func(rgba []byte, x, y int)
	turn
}

// turn says how the upright picture is stored: its axes are reversed or not, and then swapped or not.
type turn struct{ reverseX, reverseY, swap bool }

// turns is by Exif orientation.
var turns = map[int]turn{
	2: {true, false, false}, 3: {true, true, false}, 4: {false, true, false},
	5: {false, false, true}, 6: {true, false, true}, 7: {true, true, true}, 8: {false, true, true},
}

// Bounds is those of the upright picture.
func (p *Picture) Bounds() image.Rectangle {
	if p.swap {
		return image.Rect(0, 0, p.stored.Y, p.stored.X)
	}
	return image.Rectangle{Max: p.stored}
}

// Decode reads a picture's file. It checks the size before it allocates the pixels.
func Decode(file []byte, maxPixels int) (*Picture, error) {
	var refusal error
	accept := func(width, height int) error {
		if width < 1 || height < 1 {
			refusal = errno.Invalid("the picture has no pixels")
		} else if width > maxPixels/height {
			refusal = errno.New(syscall.E2BIG, "the picture is too large: it has %dx%d pixels, and the most is %d (infer.pixels in hutch.yaml)",
				width, height, maxPixels)
		}
		return refusal
	}
	decode := decodeOther
	if bytes.HasPrefix(file, []byte(jpeg.Magic)) {
		decode = decodeJPEG
	}
	picture, err := decode(file, accept)
	switch {
	case refusal != nil:
		return nil, refusal
	case errors.Is(err, image.ErrFormat):
		return nil, errno.Invalid("the picture is not a JPEG, PNG, GIF, BMP or WebP file (it has %d bytes, and starts with %q)",
			len(file), file[:min(len(file), 12)])
	case errors.Is(err, jpeg.ErrUnsupported):
		return nil, errno.Invalid("the picture is %w (save it as an ordinary JPEG, or as PNG)", err)
	case err != nil:
		return nil, errno.Invalid("the picture is damaged: %w", err)
	}
	return picture, nil
}

func decodeJPEG(file []byte, accept func(width, height int) error) (*Picture, error) {
	decoded, err := jpeg.Decode(file, accept)
	if err != nil {
		return nil, err
	}
	return &Picture{image.Pt(decoded.Width, decoded.Height), decoded.Row, turns[orientation(decoded.Exif)]}, nil
}

func decodeOther(file []byte, accept func(width, height int) error) (*Picture, error) {
	size, _, err := image.DecodeConfig(bytes.NewReader(file))
	if err == nil {
		err = accept(size.Width, size.Height)
	}
	if err != nil {
		return nil, err
	}
	decoded, _, err := image.Decode(bytes.NewReader(file))
	if err != nil {
		return nil, err
	}
	switch webp := decoded.(type) {
	case *image.YCbCr:
		widenLevels(webp)
	case *image.NYCbCrA:
		widenLevels(&webp.YCbCr)
	}
	picture := pictureOf(decoded)
	return picture, accept(picture.stored.X, picture.stored.Y) // a GIF's frame can be smaller than its header says
}

// pictureOf shows what is transparent as white.
func pictureOf(decoded image.Image) *Picture {
	return &Picture{stored: decoded.Bounds().Size(), row: func(rgba []byte, x, y int) {
		line := &image.RGBA{Pix: rgba, Stride: len(rgba), Rect: image.Rect(0, 0, len(rgba)/4, 1)}
		draw.Draw(line, line.Rect, image.White, image.Point{}, draw.Src)
		draw.Draw(line, line.Rect, decoded, decoded.Bounds().Min.Add(image.Pt(x, y)), draw.Over)
	}}
}

// widenLevels is for lossy WebP, whose black is 16 and whose white is 235. Go's conversion to RGB expects 0 and 255.
func widenLevels(picture *image.YCbCr) {
	for i, level := range picture.Y {
		picture.Y[i] = clamp((int32(level)-16)*255*2/219+1, 1)
	}
	for _, plane := range [][]byte{picture.Cb, picture.Cr} {
		for i, level := range plane {
			plane[i] = clamp((int32(level)-16)*255*2/224+2, 1)
		}
	}
}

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
