package backend

import (
	"cmp"
	"fmt"
	"slices"
	"syscall"

	"github.com/hutch/hutch/accel/internal/ipc"
	"github.com/hutch/hutch/accel/tensor"
	"github.com/hutch/hutch/internal/errno"
	"github.com/hutch/hutch/internal/text"
)

func runTensors(m runner, request *ipc.Request) ([]tensor.Tensor, error) {
	names, err := chooseOutputs(m.Signature().Outputs, request)
	if err != nil {
		return nil, err
	}
	if declared := m.Signature(); declared.Outputs != nil {
		if err := matchInputs(declared.Inputs, request.Inputs); err != nil {
			return nil, err
		}
	}
	outputs, err := m.Run(request.Inputs, names)
	remaining := request.MaxBytes
	for _, output := range outputs {
		remaining -= int64(len(output.Data))
		if remaining < 0 {
			return nil, errno.New(syscall.E2BIG, "its outputs %v are larger than %d bytes (limits.infer_call in hutch.yaml)", outputs, request.MaxBytes)
		}
	}
	return outputs, err
}

func namesOf(tensors []tensor.Tensor) (names []string) {
	for _, t := range tensors {
		names = append(names, t.Name)
	}
	return names
}

// chooseOutputs makes up names where the back end declares none.
func chooseOutputs(declared []tensor.Tensor, request *ipc.Request) ([]string, error) {
	known := namesOf(declared)
	if declared == nil {
		if len(request.Outputs) > 0 {
			return request.Outputs, nil
		}
		for i := range max(request.Count, 1) {
			known = append(known, fmt.Sprint("output", i))
		}
	}
	for i, name := range request.Outputs {
		if !slices.Contains(known, name) {
			return nil, errno.Invalid("it has no output %q (%s)", text.Clip(name, 80), text.Hint(name, known))
		}
		if slices.Contains(request.Outputs[:i], name) {
			return nil, errno.Invalid("its output %s is asked for twice", name)
		}
	}
	switch {
	case len(request.Outputs) > 0:
		return request.Outputs, nil
	case request.Count > len(known):
		return nil, errno.Invalid("%d outputs were asked for, and it has %d", request.Count, len(known))
	}
	return known[:cmp.Or(request.Count, len(known))], nil
}

// matchInputs checks each input against the declared one of its name. One without a name goes by its place.
func matchInputs(declared, inputs []tensor.Tensor) error {
	known := namesOf(declared)
	if len(inputs) != len(declared) {
		return errno.Invalid("it takes %d inputs, %v, and was given %d", len(declared), known, len(inputs))
	}
	for i := range inputs {
		given := &inputs[i]
		given.Name = cmp.Or(given.Name, known[i])
		at := slices.Index(known, given.Name)
		switch {
		case at < 0:
			return errno.Invalid("it has no input %q (%s)", text.Clip(given.Name, 80), text.Hint(given.Name, known))
		case slices.Contains(namesOf(inputs[:i]), given.Name):
			return errno.Invalid("its input %s is given twice", given.Name)
		case declared[at].Type != given.Type:
			want := cmp.Or(declared[at].Type, "of text or lists, which hutch does not carry")
			return errno.Invalid("its input %s takes the type %s, not %s", given.Name, want, given.Type)
		case !fits(declared[at].Shape, given.Shape):
			return errno.Invalid("its input %s takes the shape %v, not %v (-1 is any length)", given.Name, declared[at].Shape, given.Shape)
		}
	}
	return nil
}

// fits accepts any shape if the declared one is empty, since that is also how an unknown rank is reported.
func fits(declared, given []int64) bool {
	return len(declared) == 0 || slices.EqualFunc(declared, given, func(want, got int64) bool { return want < 0 || want == got })
}
