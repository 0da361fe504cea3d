package testpeer

import (
	"encoding/binary"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// DetectorText is what Detector's boxes come to in a picture of 640x320 pixels.
const DetectorText = "100 40 200 120 0.90 traffic light\n400 100 100 100 0.40 person"

// Detector returns an ONNX model with the signature and metadata of a YOLOv8 for 64x64 pixels. Whatever the picture, it finds a
// traffic light twice, and a person.
func Detector() []byte {
	const candidates, float = 84, 1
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
	declared := func(name string, shape ...uint64) []byte {
		var dimensions []byte
		for _, length := range shape {
			dimensions = append(dimensions, field(1, number(1, length))...)
		}
		return slices.Concat(field(1, []byte(name)), field(2, field(1, number(1, float), field(2, dimensions))))
	}
	graph := field(7,
		field(1, field(1, []byte("found")), field(2, []byte("output0")), field(4, []byte("Identity"))),
		field(2, []byte("detector")),
		field(5, number(1, 1), number(1, 6), number(1, candidates), number(2, float), field(8, []byte("found")), field(9, values)),
		field(11, declared("images", 1, 3, 64, 64)), field(12, declared("output0", 1, 6, candidates)))
	note := func(key, value string) []byte { return field(14, field(1, []byte(key)), field(2, []byte(value))) }
	return slices.Concat(number(1, 8), graph, field(8, number(2, 13)),
		note("task", "detect"), note("stride", "32"), note("names", "{0: 'person', 1: 'traffic light'}"))
}

func field(tag protowire.Number, content ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, tag, protowire.BytesType), slices.Concat(content...))
}

func number(tag protowire.Number, value uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, tag, protowire.VarintType), value)
}
