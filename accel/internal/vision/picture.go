// Package vision turns a picture into a model's input, and its output into findings.
package vision

import (
	"bytes"
	"encoding/binary"
	"errors"
	"image"
	_ "image/gif" // each of these registers its format
	_ "image/jpeg"
	_ "image/png"
	"syscall"

	_ "golang.org/x/image/bmp"
	"golang.org/x/image/draw"
	"golang.org/x/image/math/f64"
	_ "golang.org/x/image/webp"

	"github.com/hutch/hutch/internal/errno"
)

// Decode reads a picture's file, and turns it upright. It checks the size before it allocates the pixels.
func Decode(file []byte, maxPixels int) (image.Image, error) {
	size, format, err := image.DecodeConfig(bytes.NewReader(file))
	switch {
	case errors.Is(err, image.ErrFormat):
		return nil, errno.Invalid("the picture is not a JPEG, PNG, GIF, BMP or WebP file (it has %d bytes, and starts with %q)",
			len(file), file[:min(len(file), 12)])
	case err != nil:
		return nil, errno.Invalid("the picture is damaged: %w", err)
	case size.Width < 1 || size.Height < 1:
		return nil, errno.Invalid("the picture has no pixels")
	case size.Width > maxPixels/size.Height:
		return nil, errno.New(syscall.E2BIG, "the picture is too large: it has %dx%d pixels, and the most is %d (infer.pixels in hutch.yaml)",
			size.Width, size.Height, maxPixels)
	}
	picture, _, err := image.Decode(bytes.NewReader(file))
	if err != nil {
		return nil, errno.Invalid("the picture is damaged: %w", err)
	}
	if picture.Bounds().Empty() {
		return nil, errno.Invalid("the picture has no pixels")
	}
	if format == "jpeg" {
		picture = upright(picture, orientation(file))
	}
	return picture, nil
}

// orientation finds the Exif tag with which cameras say how they were held. It is 0 if there is none.
func orientation(jpeg []byte) int {
	const app1, startOfScan = 0xe1, 0xda
	for rest := jpeg[2:]; len(rest) >= 4 && rest[0] == 0xff && rest[1] != startOfScan; {
		end := 2 + int(binary.BigEndian.Uint16(rest[2:]))
		if end < 4 || end > len(rest) {
			break
		}
		if tiff, ok := bytes.CutPrefix(rest[4:end], []byte("Exif\x00\x00")); ok && rest[1] == app1 && len(tiff) >= 8 {
			return orientationTag(tiff)
		}
		rest = rest[end:]
	}
	return 0
}

func orientationTag(tiff []byte) int {
	const tag, entrySize = 0x0112, 12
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

func upright(picture image.Image, orientation int) image.Image {
	width, height := picture.Bounds().Dx(), picture.Bounds().Dy()
	w, h := float64(width), float64(height)
	turn, needed := map[int]f64.Aff3{
		2: {-1, 0, w, 0, 1, 0}, 3: {-1, 0, w, 0, -1, h}, 4: {1, 0, 0, 0, -1, h},
		5: {0, 1, 0, 1, 0, 0}, 6: {0, -1, h, 1, 0, 0}, 7: {0, -1, h, -1, 0, w}, 8: {0, 1, 0, -1, 0, w},
	}[orientation]
	if !needed {
		return picture
	}
	if orientation >= 5 {
		width, height = height, width
	}
	turned := image.NewRGBA(image.Rect(0, 0, width, height))
	draw.NearestNeighbor.Transform(turned, turn, picture, picture.Bounds(), draw.Src, nil)
	return turned
}
