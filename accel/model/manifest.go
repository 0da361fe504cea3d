package model

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/hutch/hutch/accel/internal/onnxfile"
	"github.com/hutch/hutch/internal/units"
)

// Manifest lists the files of a model. They are stored, sent and hashed as one: Header, the model's own file, and then each of Weights.
type Manifest struct {
	Size    int64  `json:"size,omitempty"`    // of the model's own file; 0 if that is not known
	Weights []Part `json:"weights,omitempty"` // in the order of their names
}

// Part is a file of weights that lies beside an ONNX model.
type Part struct {
	Name string `json:"name"`
	Size int64  `json:"size"`
}

// Check refuses a manifest that Header cannot hold, or that would give the same files a second digest.
func (m Manifest) Check() error {
	const most = 1 << 48 // so that no sum overflows
	switch {
	case m.Size < 0 || m.Size > most || m.Size == 0 && len(m.Weights) > 0:
		return errors.New("size must be that of the model's file, in bytes")
	case len(m.Weights) > onnxfile.MaxFiles:
		return fmt.Errorf("a model can have %d files of weights", onnxfile.MaxFiles)
	}
	for i, part := range m.Weights {
		if err := onnxfile.CheckName(part.Name); err != nil {
			return err
		}
		if part.Size < 0 || part.Size > most || i > 0 && part.Name <= m.Weights[i-1].Name {
			return errors.New("weights must list each file once, with its size, in the order of their names")
		}
	}
	return nil
}

// magic is not valid protobuf, so it starts no ONNX model.
const magic = "hutch model 1\n"

// Header is empty for a model of one file, whose digest is therefore that of its file. Otherwise it is a line with magic, one with the
// model's size, one with the size and name of each part, and an empty line.
func (m Manifest) Header() []byte {
	if len(m.Weights) == 0 {
		return nil
	}
	header := fmt.Appendf(nil, "%s%d\n", magic, m.Size)
	for _, part := range m.Weights {
		header = fmt.Appendf(header, "%d %s\n", part.Size, part.Name)
	}
	return append(header, '\n')
}

// Total is the size of the model as it is stored, or 0 if that is not known.
func (m Manifest) Total() int64 {
	total := int64(len(m.Header())) + m.Size
	for _, part := range m.Weights {
		total += part.Size
	}
	return total
}

// Split returns the files of a stored ONNX model. They point into it.
func Split(stored []byte) (own []byte, weights map[string][]byte, err error) {
	weights = map[string][]byte{}
	if !bytes.HasPrefix(stored, []byte(magic)) {
		return stored, weights, nil
	}
	const longestLine = 300
	lines, _, _ := bytes.Cut(stored[len(magic):min(len(stored), onnxfile.MaxFiles*longestLine)], []byte("\n\n"))
	var m Manifest
	for i, line := range strings.Split(string(lines), "\n") {
		number, name, _ := strings.Cut(line, " ")
		size, _ := strconv.ParseInt(number, 10, 64) // a bad one is not written back the same
		if i == 0 {
			m.Size = size
		} else {
			m.Weights = append(m.Weights, Part{name, size})
		}
	}
	rest, isHeader := bytes.CutPrefix(stored, m.Header())
	if !isHeader || m.Check() != nil || len(m.Weights) == 0 || m.Total() != int64(len(stored)) {
		return nil, nil, fmt.Errorf("%w: the list of its files does not fit them", onnxfile.ErrMalformed)
	}
	own, rest = rest[:m.Size], rest[m.Size:]
	for _, part := range m.Weights {
		weights[part.Name], rest = rest[:part.Size], rest[part.Size:]
	}
	return own, weights, nil
}

// SizeRemedy is what to do about a model that is too large.
const SizeRemedy = "use a smaller or quantised model, or raise infer.memory in hutch.yaml"

// CheckSize refuses a model that is larger than the memory which a node has for models.
func CheckSize(size, limit int64) error {
	if size <= limit {
		return nil
	}
	needs, has := units.Size(size).Rounded(), units.Size(limit).Rounded()
	if needs == has {
		needs, has = fmt.Sprint(size, " bytes"), fmt.Sprint(limit, " bytes")
	}
	return fmt.Errorf("the model is too large: it is %s, and the node has %s for models (%s)", needs, has, SizeRemedy)
}
