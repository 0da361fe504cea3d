package backend

import (
	"strings"
	"testing"

	"github.com/hutch/hutch/accel/internal/ipc"
	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/accel/tensor"
)

// described is a model that has a signature, and is never run.
type described struct {
	runner
	inputs []tensor.Tensor
}

func (d described) Signature() ipc.Signature {
	return ipc.Signature{Inputs: d.inputs, Outputs: []tensor.Tensor{{Shape: []int64{1, 512}}}}
}

func TestASizeAloneDoesNotRefuseAModelThatTakesTensors(t *testing.T) {
	picture, words := tensor.Tensor{Type: tensor.Float32, Shape: []int64{1, 3, 224, 224}}, tensor.Tensor{Type: tensor.Int64, Shape: []int64{1, 77}}
	for _, c := range []struct {
		inputs   []tensor.Tensor
		settings model.Settings
		refusal  string
	}{
		{[]tensor.Tensor{words, picture}, model.Settings{}, ""},
		{[]tensor.Tensor{words, picture}, model.Settings{Size: "224x224"}, ""},
		{[]tensor.Tensor{words, picture}, model.Settings{Result: model.Classes}, "not one picture"},
		{[]tensor.Tensor{picture}, model.Settings{Size: "64x64"}, "its size is set to 64x64"},
	} {
		b := &Backends{models: map[string]loaded{"m": {runner: described{inputs: c.inputs}}}}
		_, err := b.Do(&ipc.Request{Op: ipc.Check, Model: ipc.Use{Key: "m", Settings: c.settings}, Inputs: []tensor.Tensor{{}}}, nil)
		if (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%v with %+v: got %v, want %q", c.inputs, c.settings, err, c.refusal)
		}
	}
}
