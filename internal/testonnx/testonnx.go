// Package testonnx builds small ONNX models for tests.
package testonnx

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// Message encodes pairs of a field's number and its value with Google's library, apart from the product's own code.
func Message(pairs ...any) (message []byte) {
	for pair := range slices.Chunk(pairs, 2) {
		number := protowire.Number(pair[0].(int))
		switch value := pair[1].(type) {
		case int:
			message = protowire.AppendVarint(protowire.AppendTag(message, number, protowire.VarintType), uint64(value))
		case string:
			message = protowire.AppendString(protowire.AppendTag(message, number, protowire.BytesType), value)
		default:
			message = protowire.AppendBytes(protowire.AppendTag(message, number, protowire.BytesType), value.([]byte))
		}
	}
	return message
}

// The types of elements.
const Float, Int64 = 1, 7

// Value is a graph's input or output, with the fields of its shape.
func Value(name string, element int, dimensions ...any) []byte {
	return Message(1, name, 2, Message(1, Message(1, element, 2, Message(dimensions...))))
}

// Model has a graph with those fields.
func Model(ir, opset int, graph ...any) []byte {
	return Message(1, ir, 8, Message(2, opset), 7, Message(append(graph, 2, "test")...))
}

// External is a tensor of so many floats, whose data is in another file.
func External(name string, count int, location string, offset int) []byte {
	return Message(1, count, 2, Float, 8, name, 14, 1,
		13, Message(1, "location", 2, location), 13, Message(1, "offset", 2, fmt.Sprint(offset)), 13, Message(1, "length", 2, fmt.Sprint(4*count)))
}

// Floats is count times the value, as a file of weights holds them.
func Floats(count int, value float32) []byte {
	return slices.Repeat(binary.LittleEndian.AppendUint32(nil, math.Float32bits(value)), count)
}

// Count is how many floats each of Sum's files has. That is enough for them to stay outside the model as it is loaded.
const Count = 1 << 15

// Sum takes one float, x, and gives y: x and the mean of each of its files of weights, added up.
func Sum(ir int, locations ...string) []byte {
	one := []any{1, Message(1, 1)}
	graph, sum := []any{11, Value("x", Float, one...), 12, Value("y", Float, one...)}, []any{1, "x", 2, "y", 4, "Sum"}
	for i, location := range locations {
		weights, mean := fmt.Sprint("w", i), fmt.Sprint("mean", i)
		graph = append(graph, 5, External(weights, Count, location, 0), 1, Message(1, weights, 2, mean, 4, "ReduceMean"))
		sum = append(sum, 1, mean)
	}
	return Model(ir, 13, append(graph, 1, Message(sum...))...)
}
