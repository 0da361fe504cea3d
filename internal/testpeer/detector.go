package testpeer

import (
	"encoding/binary"
	"slices"

	"github.com/hutch/hutch/internal/testonnx"
)

// DetectorText is what Detector's boxes come to in a picture of 640x320 pixels.
const DetectorText = "100 40 200 120 0.90 traffic light\n400 100 100 100 0.40 person"

// Detector returns an ONNX model with the signature and metadata of a YOLOv8 for 64x64 pixels. Whatever the picture, it finds a
// traffic light twice, and a person.
func Detector() []byte {
	const candidates = 84
	var output [6][candidates]float32
	for i := range candidates {
		output[0][i] = 32
	}
	for i, column := range [][6]float32{{45, 31, 10, 10, 0.4, 0}, {20, 26, 20, 12, 0.1, 0.9}, {21, 26, 20, 12, 0, 0.8}} {
		for row, value := range column {
			output[row][i] = value
		}
	}
	values, _ := binary.Append(nil, binary.LittleEndian, output)
	message := testonnx.Message
	declared := func(name string, shape ...int) []byte {
		var dimensions []any
		for _, length := range shape {
			dimensions = append(dimensions, 1, message(1, length))
		}
		return testonnx.Value(name, testonnx.Float, dimensions...)
	}
	model := testonnx.Model(8, 13,
		1, message(1, "found", 2, "output0", 4, "Identity"),
		5, message(1, 1, 1, 6, 1, candidates, 2, testonnx.Float, 8, "found", 9, values),
		11, declared("images", 1, 3, 64, 64), 12, declared("output0", 1, 6, candidates))
	note := func(key, value string) []byte { return message(14, message(1, key, 2, value)) }
	return slices.Concat(model, note("task", "detect"), note("stride", "32"), note("names", "{0: 'person', 1: 'traffic light'}"))
}
