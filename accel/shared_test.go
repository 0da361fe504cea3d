package accel

import (
	"fmt"
	"slices"
	"testing"

	"github.com/hutch/hutch/accel/tensor"
)

// The sizes are on both sides of each limit of the shared memory, and are no multiples of its alignment.
func TestTensorsOfEverySizeReachTheWorkerAndComeBack(t *testing.T) {
	b := newBoard(t)
	var earlier []tensor.Tensor
	var earlierSums []float32
	for _, pairs := range []int64{8<<10 - 9, 8<<10 - 1, 1 << 20, 1<<20 + 1, 20001, 3} {
		first, second, sums, differences := make([]float32, 2*pairs), make([]float32, 2*pairs), make([]float32, 2*pairs), make([]float32, 2*pairs)
		for i := range first {
			first[i], second[i] = float32(i), float32(pairs)
			sums[i], differences[i] = first[i]+second[i], first[i]-second[i]
		}
		inputs := []tensor.Tensor{tensor.FromFloats(first, pairs, 2), tensor.FromFloats(second, pairs, 2)}
		outputs := must(b.call("sums", Call{Op: Tensors, Inputs: inputs})).Outputs
		equal(t, fmt.Sprint(pairs, " pairs are right"), slices.Equal(outputs[0].Floats(), sums) && slices.Equal(outputs[1].Floats(), differences), true)
		if earlier != nil {
			equal(t, "the call before keeps its outputs", slices.Equal(earlier[0].Floats(), earlierSums), true)
		}
		earlier, earlierSums = outputs, sums
	}
}
