package kserve

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"syscall"

	"github.com/hutch/hutch/accel/tensor"
	"github.com/hutch/hutch/internal/errno"
)

// The outputs of a picture that is put into words. A request for any other is one for the model's own.
const textOutput, resultOutput = "text", "result"

// PictureOutputs returns the outputs for a picture: its text, and the whole result as JSON.
func (r *Request) PictureOutputs(result *tensor.Result) (outputs []tensor.Tensor, err error) {
	details, err := json.Marshal(result)
	if err != nil {
		return nil, err
	}
	names := r.Outputs
	if len(names) == 0 {
		names = []string{textOutput, resultOutput}
	}
	for _, name := range names {
		words := details
		if name == textOutput {
			words = []byte(result.Text)
		}
		data := append(binary.LittleEndian.AppendUint32(nil, uint32(len(words))), words...)
		outputs = append(outputs, tensor.Tensor{Name: name, Type: bytesType, Shape: []int64{1}, Data: data})
	}
	return outputs, nil
}

func marshal(value any) []byte {
	encoded, _ := json.Marshal(value)
	return encoded
}

// Reply returns the JSON, of about limit bytes at most, and then each binary output. The placement may be nil.
func (r *Request) Reply(model string, outputs []tensor.Tensor, placement *tensor.Placement, limit int64) ([][]byte, error) {
	const typicalNumber = 12 // bytes of JSON
	pieces := [][]byte{nil}
	head := fmt.Appendf(nil, `{"model_name":%s,"model_version":"1","id":%s,`, marshal(model), marshal(r.id))
	if placement != nil {
		head = fmt.Appendf(head, `"parameters":%s,`, marshal(placement))
	}
	head = append(head, `"outputs":[`...)
	for _, t := range outputs {
		head = append(head, bytes.TrimSuffix(marshal(t), []byte("}"))...)
		inBinary, chosen := r.binary[t.Name]
		var err error
		switch {
		case inBinary || !chosen && r.allBinary:
			head, pieces = fmt.Appendf(head, `,"parameters":{"binary_data_size":%d}`, len(t.Data)), append(pieces, t.Data)
		case t.Type == bytesType:
			head = fmt.Appendf(head, `,"data":[%s]`, marshal(string(t.Data[4:])))
		case int64(len(head)+len(t.Data)/t.Type.Size()*typicalNumber) > limit:
			err = errno.New(syscall.E2BIG, "%v is too large for JSON (ask for binary_data, or raise limits.infer_call in hutch.yaml)", t)
		case t.Type == tensor.Float16 && !r.Raw:
			err = errHalf
		default:
			head, err = t.AppendValues(append(head, `,"data":`...))
		}
		if err != nil {
			return nil, fmt.Errorf("output %s: %w", t.Name, err)
		}
		head = append(head, "},"...)
	}
	pieces[0] = append(bytes.TrimSuffix(head, []byte(",")), "]}\n"...)
	return pieces, nil
}
