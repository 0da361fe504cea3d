package kserve

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"syscall"

	"github.com/hutch/hutch/accel/tensor"
	"github.com/hutch/hutch/internal/errno"
	"github.com/hutch/hutch/internal/text"
)

// PictureOutputs returns the outputs for a picture: its text, and the whole result as JSON.
func (r *Request) PictureOutputs(result *tensor.Result) (outputs []tensor.Tensor, err error) {
	details, err := json.Marshal(result)
	if err != nil {
		return nil, err
	}
	names := r.Outputs
	if len(names) == 0 {
		names = []string{"text", "result"}
	}
	for _, name := range names {
		words, known := map[string][]byte{"text": []byte(result.Text), "result": details}[name]
		if !known {
			return nil, errno.Invalid("a picture has the outputs text and result, and no %q", text.Clip(name, 80))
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

// Reply returns the JSON, of about limit bytes at most, and then each binary output.
func (r *Request) Reply(model string, outputs []tensor.Tensor, limit int64) ([][]byte, error) {
	const typicalNumber = 12 // bytes of JSON
	pieces := [][]byte{nil}
	head := fmt.Appendf(nil, `{"model_name":%s,"model_version":"1","id":%s,"outputs":[`, marshal(model), marshal(r.id))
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
		default:
			head, err = appendNumbers(append(head, `,"data":`...), t)
		}
		if err != nil {
			return nil, fmt.Errorf("output %s: %w", t.Name, err)
		}
		head = append(head, "},"...)
	}
	pieces[0] = append(bytes.TrimSuffix(head, []byte(",")), "]}\n"...)
	return pieces, nil
}
