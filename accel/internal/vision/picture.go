// Package vision turns a picture into a model's input, and its output into findings.
package vision

import (
	"bytes"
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

// Picture is a decoded picture. It is read a row at a time, so that a large one is never held as RGB. It is for one goroutine at a time.
type Picture struct {
	size image.Point
	// row fills rgba with the pixels from (x, y) to the right. The fourth byte of each means nothing.
	row func(rgba []byte, x, y int)
}

// Bounds start at (0, 0).
func (p *Picture) Bounds() image.Rectangle { return image.Rectangle{Max: p.size} }

// longestPictureSide is JPEG's. Resampling takes time and memory for each row and each column, so a small file that is one
// pixel wide could otherwise hold the worker for minutes.
const longestPictureSide = 65535

// Decode reads a picture's file, and turns it upright. It checks the size before it allocates the pixels.
func Decode(file []byte, maxPixels int) (*Picture, error) {
	var refusal error
	accept := func(width, height int) error {
		if width < 1 || height < 1 {
			refusal = errno.Invalid("the picture has no pixels")
		} else if width > maxPixels/height {
			refusal = errno.New(syscall.E2BIG, "the picture is too large: it has %dx%d pixels, and the most is %d (infer.pixels in hutch.yaml)",
				width, height, maxPixels)
		} else if max(width, height) > longestPictureSide {
			refusal = errno.New(syscall.E2BIG, "the picture is too long: it has %dx%d pixels, and the most along a side is %d (send it in parts)",
				width, height, longestPictureSide)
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
	return upright(&Picture{image.Pt(decoded.Width, decoded.Height), decoded.Row}, orientation(decoded.Exif)), nil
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
	return picture, accept(picture.size.X, picture.size.Y) // a GIF's frame can be smaller than its header says
}

// pictureOf shows what is transparent as white.
func pictureOf(decoded image.Image) *Picture {
	return &Picture{size: decoded.Bounds().Size(), row: func(rgba []byte, x, y int) {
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
