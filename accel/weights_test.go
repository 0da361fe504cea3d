package accel

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"syscall"
	"testing"

	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/accel/tensor"
	"github.com/hutch/hutch/internal/testonnx"
)

// addWith stores a model as it comes from a client that checks nothing.
func (b *board) addWith(name string, own []byte, weights ...model.Part) func(contents ...[]byte) {
	return func(contents ...[]byte) {
		header := model.Manifest{Size: int64(len(own)), Weights: weights}.Header()
		stored := bytes.NewReader(slices.Concat(append([][]byte{header, own}, contents...)...))
		must(b.models.Add(name, model.Settings{}, nil, stored, 1<<20, func(*model.Model) error { return nil }))
	}
}

func (b *board) wantY(name string, want float32) {
	b.t.Helper()
	answer, err := b.call(name, Call{Op: Tensors, Inputs: []tensor.Tensor{tensor.FromFloats([]float32{100}, 1)}})
	if err != nil || !bytes.Equal(answer.Outputs[0].Data, testonnx.Floats(1, want)) {
		b.t.Errorf("%s: got %+v, %v, want %v", name, answer.Outputs, err, want)
	}
}

func TestWeightsBesideAModel(t *testing.T) {
	b, dir := newBoard(t), t.TempDir()
	own, ones, twos := testonnx.Sum(10, "m.data", "./more"), testonnx.Floats(testonnx.Count, 1), testonnx.Floats(testonnx.Count, 2)
	for name, content := range map[string][]byte{"m.onnx": own, "m.data": ones, "more": ones} {
		check(os.WriteFile(dir+"/"+name, content, 0o600))
	}
	b.declared["placed"] = model.Settings{File: dir + "/m.onnx", Format: model.ONNX}
	b.wantY("placed", 102)
	check(os.WriteFile(dir+"/new", twos, 0o600))
	check(os.Rename(dir+"/new", dir+"/more"))
	b.wantY("placed", 103)

	size := int64(len(ones))
	b.addWith("added", own, model.Part{Name: "m.data", Size: size}, model.Part{Name: "more", Size: size})(twos, twos)
	b.wantY("added", 104)

	// The worker itself refuses a path, even of a file that it can read.
	for location, words := range map[string]string{b.options.Runtime: "may name only a file beside it", "m.data": "did not come with it"} {
		b.addWith("naming", testonnx.Sum(10, location))()
		_, err := b.call("naming", Call{Op: Describe})
		failsWith(t, err, syscall.ENOEXEC, words)
	}
}

// The runtime itself takes none of these from memory.
func TestWeightsInSubgraphsAttributesSparseTensorsAndFunctions(t *testing.T) {
	const isTensor, isGraph, boolean = 4, 5, 9
	b := newBoard(t)
	one := []any{1, pb(1, 1)}
	at := func(name string, index int) []byte { return testonnx.External(name, 1, "w", 4*index) }
	constant := func(output string, value []byte) []byte {
		return pb(2, output, 4, "Constant", 5, pb(1, "value", 20, isTensor, 5, value))
	}
	branch := func(name string, index int) []byte {
		return pb(1, name, 20, isGraph, 6, pb(2, name, 5, at(name+"w", index),
			1, pb(1, name+"w", 2, name+"y", 4, "Identity"), 12, onnxValue(name+"y", onnxFloat, one...)))
	}
	graph := pb(2, "test", 11, onnxValue("x", onnxFloat, one...), 12, onnxValue("y", onnxFloat, one...),
		1, constant("attribute", at("", 0)),
		1, pb(1, "x", 2, "nonzero", 4, "Cast", 5, pb(1, "to", 20, 2, 3, boolean)),
		1, pb(1, "nonzero", 2, "subgraph", 4, "If", 5, branch("then_branch", 1), 5, branch("else_branch", 0)),
		15, pb(1, at("sparse", 2), 2, pb(1, 1, 2, onnxInt64, 9, make([]byte, 8)), 3, 1),
		1, pb(1, "x", 2, "function", 4, "Shift", 7, "local"),
		1, pb(1, "attribute", 1, "subgraph", 1, "sparse", 1, "function", 2, "y", 4, "Sum"))
	function := pb(1, "Shift", 10, "local", 4, "in", 5, "out", 9, pb(2, 13), 7, constant("by", at("", 3)), 7, pb(1, "in", 1, "by", 2, "out", 4, "Add"))
	own := pb(1, 10, 8, pb(2, 13), 8, pb(1, "local", 2, 1), 7, graph, 25, function)
	b.addWith("nested", own, model.Part{Name: "w", Size: 16})(tensor.FromFloats([]float32{1, 2, 4, 8}).Data)
	b.wantY("nested", 115)
}

func TestCurrentExportsLoadAndNewerOnesAreNamed(t *testing.T) {
	b := newBoard(t)
	for _, ir := range []int{11, 12, 13} {
		b.addWith(fmt.Sprint("ir", ir), testonnx.Sum(ir))()
		b.wantY(fmt.Sprint("ir", ir), 100)
	}
	identity := []any{1, pb(1, "x", 2, "y", 4, "Identity"), 11, onnxValue("x", onnxFloat), 12, onnxValue("y", onnxFloat)}
	for words, own := range map[string][]byte{"IR version 99": testonnx.Sum(99), "the ai.onnx opset 99": testonnx.Model(10, 99, identity...)} {
		b.addWith("future", own)()
		_, err := b.call("future", Call{Op: Describe})
		failsWith(t, err, syscall.ENOTSUP, "it is newer than ONNX Runtime 1.")
		failsWith(t, err, syscall.ENOTSUP, words)
	}
}
