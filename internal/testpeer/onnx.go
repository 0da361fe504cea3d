package testpeer

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/draw"
	"image/jpeg"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"golang.org/x/image/font"
	"golang.org/x/image/font/gofont/goregular"
	"golang.org/x/image/font/opentype"
	"golang.org/x/image/math/fixed"
)

// OCR is the paths of the pretrained PaddleOCR files.
type OCR struct {
	Recogniser  string // reads one line of text
	Keys        string // its labels
	Detector    string // finds the lines in a picture
	Orientation string // says whether a line of 192x48 pixels is upside down
}

// OCRModels returns the files that `make models` fetches.
func OCRModels() (OCR, error) {
	recogniser, err := built(".cache/onnx/models/rec.onnx")
	dir := filepath.Dir(recogniser)
	return OCR{recogniser, dir + "/keys.txt", dir + "/det.onnx", dir + "/cls.onnx"}, err
}

// ONNXRuntime returns the path of the library for an architecture.
func ONNXRuntime(arch string) (string, error) {
	return built("lib/hutch/" + arch + "/libonnxruntime.so.1")
}

// ONNX returns this machine's ONNXRuntime and the OCRModels for a test, which it skips under -short.
func ONNX(t testing.TB) (library string, models OCR) {
	t.Helper()
	skipIfShort(t, "ONNX Runtime and the OCR models")
	library, libraryErr := ONNXRuntime(runtime.GOARCH)
	models, modelsErr := OCRModels()
	must(t, errors.Join(libraryErr, modelsErr))
	return library, models
}

// built finds a target of the Makefile from anywhere in the source tree.
func built(target string) (string, error) {
	dir, err := os.Getwd()
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		path := filepath.Join(dir, target)
		if _, err := os.Stat(path); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is missing (run: make %[1]s)", target)
}

// Picture is a JPEG of black lines of text on white.
func Picture(lines ...string) ([]byte, error) {
	const size, spacing, margin = 32, 56, 16
	parsed, err := opentype.Parse(goregular.TTF)
	if err != nil {
		return nil, err
	}
	face, err := opentype.NewFace(parsed, &opentype.FaceOptions{Size: size, DPI: 72})
	if err != nil {
		return nil, err
	}
	width := 0
	for _, line := range lines {
		width = max(width, font.MeasureString(face, line).Ceil())
	}
	page := image.NewRGBA(image.Rect(0, 0, width+2*margin, len(lines)*spacing))
	draw.Draw(page, page.Rect, image.White, image.Point{}, draw.Src)
	for i, line := range lines {
		(&font.Drawer{Dst: page, Src: image.Black, Face: face, Dot: fixed.P(margin, (i+1)*spacing-margin)}).DrawString(line)
	}
	var encoded bytes.Buffer
	err = jpeg.Encode(&encoded, page, &jpeg.Options{Quality: 90})
	return encoded.Bytes(), err
}
