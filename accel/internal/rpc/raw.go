package rpc

import (
	"encoding/json"
	"errors"

	"github.com/hutch/hutch/accel/tensor"
)

// RawMethod is hutch's own addition to the service, for its Go client. vAccel has no call that takes a picture and gives tensors.
//
// Its request has 1 a session, 2 a resource, 3 the picture's file and 4 the names of the outputs. Its reply has 1 the tensors as
// TFLite's calls have them, 2 their names and 3 the placement as JSON.
const RawMethod = "HutchRunOnPicture"

// RawReply builds the reply.
func RawReply(outputs []tensor.Tensor, placement *tensor.Placement) (Message, error) {
	reply, err := TFLite.Add(nil, 1, outputs)
	encoded, placementErr := json.Marshal(placement)
	for _, t := range outputs {
		reply = reply.Text(2, t.Name)
	}
	return reply.Bytes(3, encoded), errors.Join(err, placementErr)
}

// ParseRaw reads the reply.
func ParseRaw(reply Fields) (*tensor.Raw, error) {
	outputs, err := TFLite.Parse(reply.All(1))
	names := reply.All(2)
	if err != nil || len(names) != len(outputs) {
		return nil, errors.Join(errors.New("the reply lacks its tensors"), err)
	}
	for i := range outputs {
		outputs[i].Name = string(names[i])
	}
	raw := &tensor.Raw{Outputs: outputs}
	return raw, json.Unmarshal(reply.Bytes(3), &raw.Placement)
}
