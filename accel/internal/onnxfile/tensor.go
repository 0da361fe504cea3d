package onnxfile

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
)

// The fields of TensorProto.
const (
	dimsField         = 1
	dataTypeField     = 2
	rawDataField      = 9
	externalDataField = 13
	dataLocationField = 14
)

// The fields of an entry of external_data.
const (
	keyField   = 1
	valueField = 2
)

// maxBytes is beyond any model, and keeps sums from overflowing.
const maxBytes = 1 << 48

// external is where a tensor's data is.
type external struct {
	file           string
	offset, length int64
	isMain         bool // it is an initializer of the main graph
}

// elementBits is listed by TensorProto.DataType, up to IR version 13. Strings have no size.
var elementBits = []float64{0, 32, 8, 8, 16, 16, 32, 64, 0, 8, 16, 64, 32, 64, 64, 128, 16, 8, 8, 8, 8, 4, 4, 4, 8, 2, 2}

// readTensor takes a tensor for external if any data_location says so, although protobuf goes by the last.
func (r *reader) readTensor(message span) (_ external, isExternal bool) {
	entries, elements, bits := map[string]string{}, 1.0, 0.0
	for f := range r.fields(message) {
		switch {
		case f.is(dataLocationField, protowire.VarintType):
			isExternal = isExternal || f.value != 0
		case f.is(externalDataField, protowire.BytesType):
			if key, value := r.readEntry(f.body); key == "location" || key == "offset" || key == "length" {
				entries[key] = value
			}
		case f.is(dataTypeField, protowire.VarintType) && f.value < uint64(len(elementBits)):
			bits = elementBits[f.value]
		case f.is(dimsField, protowire.VarintType):
			elements *= float64(f.value)
		case f.is(dimsField, protowire.BytesType):
			for packed := f.body; packed.size() > 0 && r.err == nil; {
				elements *= float64(r.varint(&packed))
			}
		}
	}
	if !isExternal {
		return external{}, false
	}
	if length := entries["length"]; length == "" || length == "0" { // it is optional
		if bits == 0 {
			r.fail(errors.New("it gives no length for weights of an unknown type (export it again)"))
		}
		entries["length"] = fmt.Sprint(int64(min(elements*bits+7, 8*(maxBytes+1))) / 8)
	}
	file := strings.TrimPrefix(entries["location"], "./")
	r.fail(CheckName(file))
	return external{file: file, offset: r.byteCount(entries["offset"]), length: r.byteCount(entries["length"])}, true
}

func (r *reader) readEntry(entry span) (key, value string) {
	for f := range r.fields(entry) {
		if f.is(keyField, protowire.BytesType) {
			key = r.text(f)
		} else if f.is(valueField, protowire.BytesType) {
			value = r.text(f)
		}
	}
	return key, value
}

func (r *reader) byteCount(written string) int64 {
	count, err := strconv.ParseInt("0"+written, 10, 64)
	if err != nil || count > maxBytes {
		r.fail(fmt.Errorf("it gives %.32q as the offset or length of its weights (export it again)", written))
	}
	return count
}

// CheckName refuses all but the plain name of a file. It refuses hidden files, since those beside a download are apt to hold keys.
func CheckName(name string) error {
	const longest = 255
	isPlain := name != "" && len(name) <= longest && name[0] != '.' && !strings.ContainsAny(name, `/\`)
	if !isPlain || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return fmt.Errorf("it names the path %.100q for its weights, and may name only a file beside it that is not hidden "+
			"(save it again with a location such as model.onnx.data)", name)
	}
	return nil
}
