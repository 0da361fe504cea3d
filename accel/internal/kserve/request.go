// Package kserve reads and writes the bodies of the Open Inference Protocol, with its extension for binary tensors.
package kserve

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"syscall"

	"github.com/hutch/hutch/accel/tensor"
	"github.com/hutch/hutch/internal/errno"
	"github.com/hutch/hutch/internal/text"
)

// HeadLength is the header that says where a body's JSON ends, and its binary tensors begin.
const HeadLength = "Inference-Header-Content-Length"

// bytesType is the type of a picture, and of words. Each element starts with its length, in four bytes.
const bytesType tensor.Type = "BYTES"

const maxTensors = 128

// Request is a call, with tensors or with a picture.
type Request struct {
	Inputs  []tensor.Tensor
	Picture []byte
	Outputs []string
	Raw     bool // it wants the model's own outputs for its picture

	id        string
	allBinary bool
	binary    map[string]bool // by output, where the request says
}

// The lists are arrays with one element more than is allowed. So a list that is too long is noticed, and costs no extra memory.
type (
	wireRequest struct {
		ID         string
		Parameters struct {
			Binary bool `json:"binary_data_output"`
			Raw    bool
		}
		Inputs, Outputs [maxTensors + 1]*wireTensor
	}
	wireTensor struct {
		Name       string
		Datatype   string
		Shape      [tensor.MaxRank + 1]*int64
		Data       json.RawMessage
		Parameters struct {
			Size           *int64 `json:"binary_data_size"`
			Binary         *bool  `json:"binary_data"`
			Classification int
		}
	}
)

// withoutMark returns the body after any UTF-8 byte-order mark. It decodes only the start, so a large body is not copied.
func withoutMark(body []byte) []byte {
	const markSize = 3
	if len(body) >= markSize && text.Decode(body[:markSize]) == "" {
		return body[markSize:]
	}
	return body
}

// IsPicture reports whether a body is just a picture's file, as curl would send one.
func IsPicture(body []byte, headLength, contentType string) bool {
	if headLength != "" {
		return headLength == "0"
	}
	start := bytes.TrimSpace(withoutMark(body))
	return strings.HasPrefix(contentType, "image/") || !strings.Contains(contentType, "json") && len(start) > 0 && start[0] != '{'
}

// Parse reads a body, whose tensors may come to limit bytes. They point into it.
func Parse(body []byte, headLength string, limit int64) (*Request, error) {
	var rest []byte
	if headLength != "" {
		length, err := strconv.Atoi(headLength)
		if err != nil || length < 0 || length > len(body) {
			return nil, errno.Invalid("%s is not a length within the body's %d bytes", HeadLength, len(body))
		}
		body, rest = body[:length], body[length:]
	}
	var wire wireRequest
	if err := json.Unmarshal(withoutMark(body), &wire); err != nil {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return nil, errno.Invalid("the request's JSON has the wrong kind of value at %q", strings.ToLower(wrong.Field))
		}
		return nil, errno.Invalid("the request is not JSON: %w", err)
	}
	if wire.Inputs[0] == nil || wire.Inputs[maxTensors] != nil || wire.Outputs[maxTensors] != nil {
		return nil, errno.Invalid("a request has 1 to %d inputs, and at most as many outputs", maxTensors)
	}
	r := &Request{Raw: wire.Parameters.Raw, id: text.Clip(wire.ID, 1024), allBinary: wire.Parameters.Binary, binary: map[string]bool{}}
	for _, in := range wire.Inputs {
		if in == nil {
			continue
		}
		t, err := in.read(&rest, limit)
		if err != nil {
			return nil, fmt.Errorf("input %q: %w", t.Name, err)
		}
		limit -= int64(len(t.Data))
		if t.Type == bytesType {
			r.Picture = t.Data
		}
		r.Inputs = append(r.Inputs, t)
	}
	switch {
	case len(rest) > 0:
		return nil, errno.Invalid("the body has %d bytes that no input's binary_data_size accounts for", len(rest))
	case r.Picture != nil && len(r.Inputs) > 1:
		return nil, errno.Invalid("an input of type BYTES is a picture, and must be the only one")
	}
	for _, out := range wire.Outputs {
		if out == nil {
			continue
		}
		if out.Parameters.Classification != 0 {
			return nil, errno.New(syscall.ENOTSUP, "hutch lacks the classification extension (send a picture to get labels)")
		}
		name := text.Clip(out.Name, 256)
		r.Outputs = append(r.Outputs, name)
		r.Raw = r.Raw || name != textOutput && name != resultOutput
		if out.Parameters.Binary != nil {
			r.binary[name] = *out.Parameters.Binary
		}
	}
	r.Raw = r.Raw && r.Picture != nil
	return r, nil
}

// read takes a binary input's data from rest.
func (w *wireTensor) read(rest *[]byte, limit int64) (t tensor.Tensor, err error) {
	t = tensor.Tensor{Name: text.Clip(w.Name, 256), Type: tensor.Type(strings.ToUpper(text.Clip(w.Datatype, 32))), Shape: []int64{}}
	for _, length := range w.Shape {
		if length != nil {
			t.Shape = append(t.Shape, *length)
		}
	}
	sent := w.Parameters.Size
	if sent != nil {
		if *sent < 0 || *sent > int64(len(*rest)) {
			return t, errno.Invalid("its binary_data_size is %d, and %d bytes follow the JSON (check %s)", *sent, len(*rest), HeadLength)
		}
		t.Data, *rest = (*rest)[:*sent], (*rest)[*sent:]
	}
	if t.Type == bytesType {
		t.Data, err = picture(t.Data, w.Data)
		return t, err
	}
	size, err := t.Size()
	if err == nil && int64(size) > limit {
		err = errno.New(syscall.E2BIG, "the shape %v takes %d bytes, which is more than a call may have (limits.infer_call in hutch.yaml)", t, size)
	}
	if err == nil && sent == nil {
		t.Data, err = parseNumbers(w.Data, t, size)
	}
	if err != nil {
		return t, err
	}
	return t, t.Check()
}

func picture(sent []byte, inJSON json.RawMessage) ([]byte, error) {
	if len(sent) > 4 && int(binary.LittleEndian.Uint32(sent)) == len(sent)-4 {
		return sent[4:], nil
	}
	var elements [2][]byte
	if len(sent) > 0 || json.Unmarshal(inJSON, &elements) != nil || len(elements[0]) == 0 || elements[1] != nil {
		return nil, errno.Invalid("the type BYTES takes one picture's file: in base64, or in binary after its length")
	}
	return elements[0], nil
}
