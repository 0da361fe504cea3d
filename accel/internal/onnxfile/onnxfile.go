// Package onnxfile finds where an ONNX model names other files, and rewrites it so that the runtime opens none.
package onnxfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// MaxFiles bounds the files of weights that one model names. Some exporters write one for each tensor.
const MaxFiles = 4096

// Needs returns, for each file of weights that a model names, how long that must at least be.
func Needs(model io.ReaderAt, size int64) (map[string]int64, error) {
	needs := map[string]int64{}
	w := walker{reader: reader{file: model}, visit: func(tensor external) ([][]byte, error) {
		needs[tensor.file] = max(needs[tensor.file], tensor.offset+tensor.length)
		if len(needs) > MaxFiles {
			return nil, fmt.Errorf("its weights are in more than %d files (save it again with all_tensors_to_one_file)", MaxFiles)
		}
		return nil, nil
	}}
	if !isFlatBuffer(w.peek(span{0, size}, 8)) {
		w.walk(modelProto, span{0, size}, 0)
	}
	return needs, w.err
}

// isFlatBuffer tells ONNX Runtime's own format, as the runtime does. Its tensors cannot name files.
func isFlatBuffer(model []byte) bool { return len(model) >= 8 && string(model[4:8]) == "ORTM" }

// Linked is a model whose weights are all in memory.
type Linked struct {
	Model []byte
	// Files has every location that Model still names. None of them exists as a path.
	Files map[string][]byte
}

// ErrTooLarge is Link's error for a model that protobuf cannot hold.
var ErrTooLarge = errors.New("with its weights inside it would be over 2 GiB")

// Link joins a model to its files of weights, which it is given by name. It copies the data into the model, where any runtime finds
// it. With share, it leaves the main graph's large tensors in their files: a runtime can take no others from memory, and needs the
// small ones earlier, to infer shapes. The result points into the arguments.
func Link(model []byte, files map[string][]byte, share bool) (Linked, error) {
	const large = 64 << 10
	linked := Linked{model, map[string][]byte{}}
	if isFlatBuffer(model) {
		if bytes.Contains(model, []byte(contextOperator)) {
			return Linked{}, errContextFile
		}
		return linked, nil
	}
	w := walker{reader: reader{file: bytes.NewReader(model)}, visit: func(tensor external) ([][]byte, error) {
		file, given := files[tensor.file]
		switch end := tensor.offset + tensor.length; {
		case !given:
			return nil, fmt.Errorf("its weights are in the file %s, which did not come with it "+
				"(give hutch the model's path, with that file beside it)", tensor.file)
		case end > int64(len(file)):
			return nil, CutShort(tensor.file, int64(len(file)), end)
		case share && tensor.isMain && tensor.length >= large:
			tensor.file = "in-memory/" + tensor.file
			linked.Files[tensor.file] = file
			return [][]byte{tensor.fields()}, nil
		}
		prefix := protowire.AppendVarint(protowire.AppendTag(nil, rawDataField, protowire.BytesType), uint64(tensor.length))
		return [][]byte{prefix, file[tensor.offset:][:tensor.length]}, nil
	}}
	size := int64(len(model)) + w.walk(modelProto, span{0, int64(len(model))}, 0)
	switch {
	case w.err != nil:
		return Linked{}, w.err
	case size > math.MaxInt32:
		return Linked{}, ErrTooLarge
	case len(w.edits) > 0:
		linked.Model = apply(model, w.edits, size)
	}
	return linked, nil
}

// CutShort is the error for a file of weights that ends too early.
func CutShort(name string, size, needed int64) error {
	return fmt.Errorf("its weights in %s are cut short: the file has %d bytes, and needs at least %d (copy or download it again)", name, size, needed)
}

// fields are those of a TensorProto that say where its data is.
func (e external) fields() []byte {
	fields := protowire.AppendVarint(protowire.AppendTag(nil, dataLocationField, protowire.VarintType), 1)
	for _, pair := range [][2]string{{"location", e.file}, {"offset", fmt.Sprint(e.offset)}, {"length", fmt.Sprint(e.length)}} {
		entry := protowire.AppendString(protowire.AppendTag(nil, keyField, protowire.BytesType), pair[0])
		entry = protowire.AppendString(protowire.AppendTag(entry, valueField, protowire.BytesType), pair[1])
		fields = protowire.AppendBytes(protowire.AppendTag(fields, externalDataField, protowire.BytesType), entry)
	}
	return fields
}

func apply(model []byte, edits []edit, size int64) []byte {
	slices.SortFunc(edits, func(a, b edit) int { return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(a.end, b.end)) })
	edited, copied := make([]byte, 0, size), int64(0)
	for _, e := range edits {
		edited = append(edited, model[copied:e.start]...)
		for _, piece := range e.with {
			edited = append(edited, piece...)
		}
		copied = e.end
	}
	return append(edited, model[copied:]...)
}
