package onnxfile

import (
	"errors"

	"google.golang.org/protobuf/encoding/protowire"
)

// kind is a message of onnx.proto.
type kind int

const (
	modelProto kind = iota + 1
	trainingInfoProto
	functionProto
	mainGraph // the GraphProto of the model itself
	graphProto
	nodeProto
	attributeProto
	sparseTensorProto
	mainInitializer // a TensorProto that mainGraph lists
	tensorProto
)

// children has, by number, every field that can lead to a tensor.
var children = map[kind]map[protowire.Number]kind{
	modelProto:        {7: mainGraph, 20: trainingInfoProto, 25: functionProto},
	trainingInfoProto: {1: graphProto, 2: graphProto},
	functionProto:     {7: nodeProto, 11: attributeProto},
	mainGraph:         {1: nodeProto, 5: mainInitializer, 15: sparseTensorProto},
	graphProto:        {1: nodeProto, 5: tensorProto, 15: sparseTensorProto},
	nodeProto:         {5: attributeProto},
	attributeProto:    {5: tensorProto, 6: graphProto, 10: tensorProto, 11: graphProto, 22: sparseTensorProto, 23: sparseTensorProto},
	sparseTensorProto: {1: tensorProto, 2: tensorProto},
}

// maxDepth is protobuf's own limit.
const maxDepth = 100

// edit replaces a span of the model's file.
type edit struct {
	span
	with [][]byte
}

// walker visits each tensor whose data is in another file.
type walker struct {
	reader
	// visit returns the fields that are to replace those which name the file, or nil for no change.
	visit func(external) ([][]byte, error)
	edits []edit
}

// replace returns by how much the file grows.
func (w *walker) replace(old span, with ...[]byte) int64 {
	w.edits = append(w.edits, edit{old, with})
	growth := -old.size()
	for _, piece := range with {
		growth += int64(len(piece))
	}
	return growth
}

// walk returns by how much its edits make a message grow.
func (w *walker) walk(of kind, message span, depth int) (growth int64) {
	switch {
	case depth > maxDepth:
		w.malformed(message.start)
	case of == tensorProto || of == mainInitializer:
		return w.walkTensor(message, of == mainInitializer)
	case of == nodeProto:
		w.checkContextNode(message)
	}
	for f := range w.fields(message) {
		child := children[of][f.number]
		if child == 0 || f.typ != protowire.BytesType {
			continue
		}
		if grown := w.walk(child, f.body, depth+1); grown != 0 {
			growth += grown + w.replace(f.length, protowire.AppendVarint(nil, uint64(f.body.size()+grown)))
		}
	}
	return growth
}

func (w *walker) walkTensor(message span, isMain bool) (growth int64) {
	tensor, isExternal := w.readTensor(message)
	if !isExternal || w.err != nil {
		return 0
	}
	tensor.isMain = isMain
	fields, err := w.visit(tensor)
	if err != nil || fields == nil {
		w.fail(err)
		return 0
	}
	for f := range w.fields(message) {
		if f.number == rawDataField || f.number == externalDataField || f.number == dataLocationField {
			growth += w.replace(f.whole)
		}
	}
	return growth + w.replace(span{message.end, message.end}, fields...)
}

// contextOperator holds a model that was compiled for one accelerator. It is the one operator that can name a file.
const contextOperator = "EPContext"

var errContextFile = errors.New("it names a compiled model in another file, by an EPContext node (use the model that it was compiled from)")

func (w *walker) checkContextNode(node span) {
	const opTypeField, attributeField = 4, 5
	isContext := false
	for f := range w.fields(node) {
		isContext = isContext || f.is(opTypeField, protowire.BytesType) && w.text(f) == contextOperator
	}
	if !isContext {
		return
	}
	for f := range w.fields(node) {
		if f.is(attributeField, protowire.BytesType) && w.namesContextFile(f.body) {
			w.fail(errContextFile)
		}
	}
}

// namesContextFile takes an attribute whose value comes from a function's caller for one that does.
func (w *walker) namesContextFile(attribute span) bool {
	const nameField, intField, stringField, referenceField = 1, 3, 4, 21
	var name string
	var embedded, hasText, fromCaller bool
	for f := range w.fields(attribute) {
		switch {
		case f.is(nameField, protowire.BytesType):
			name = w.text(f)
		case f.is(intField, protowire.VarintType):
			embedded = f.value == 1
		case f.is(stringField, protowire.BytesType):
			hasText = f.body.size() > 0
		case f.number == referenceField:
			fromCaller = true
		}
	}
	return name == "embed_mode" && (!embedded || fromCaller) || name == "onnx_model_filename" && (hasText || fromCaller)
}
