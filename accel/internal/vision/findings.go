package vision

import (
	"cmp"
	"image"
	"math"
	"slices"
	"syscall"

	"github.com/hutch/hutch/accel/internal/ipc"
	"github.com/hutch/hutch/accel/tensor"
	"github.com/hutch/hutch/internal/errno"
)

// scores returns an output's values. A quantised output counts from 0 to 1.
func scores(output tensor.Tensor) (values []float32, err error) {
	switch {
	case len(output.Data) == 0 || len(output.Shape) == 0:
		return nil, errno.Invalid("its output %v is empty", output)
	case output.Type == tensor.Uint8:
		for _, level := range output.Data {
			values = append(values, float32(level)/255)
		}
		return values, nil
	case output.Type == tensor.Float32 || output.Type == tensor.Float16:
		return numbers(output)
	}
	return nil, errno.New(syscall.ENOTSUP, "it gives %v, and only FP32, FP16 and UINT8 are put into words (ask for raw tensors)", output)
}

var errNotNumbers = errno.Invalid("its output is not all numbers (check its mean and std)")

func finite(value float32) bool { return value-value == 0 }

// Classes returns the best five. Scores that are not probabilities go through softmax.
func (r *Recipe) Classes(output tensor.Tensor) ([]tensor.Class, error) {
	values, err := scores(output)
	if err != nil {
		return nil, err
	}
	if r.labels > 0 && r.labels != len(values) {
		return nil, errno.Invalid("it has %d classes, and %d labels (give it one for each)", len(values), r.labels)
	}
	least, most := slices.Min(values), slices.Max(values)
	if !finite(least) || !finite(most) {
		return nil, errNotNumbers
	}
	classes, sum := make([]tensor.Class, len(values)), 0.0
	for i, value := range values {
		classes[i] = tensor.Class{Index: i, Label: r.word(i), Score: value}
		sum += math.Exp(float64(value - most))
	}
	slices.SortStableFunc(classes, func(a, b tensor.Class) int { return cmp.Compare(b.Score, a.Score) })
	classes = classes[:min(len(classes), 5)]
	if least < 0 || most > 1 {
		for i := range classes {
			classes[i].Score = float32(math.Exp(float64(classes[i].Score-most)) / sum)
		}
	}
	return classes, nil
}

// Letters reads a CTC output: class 0 is the blank, the labels follow, and one more stands for a space.
func Letters(output tensor.Tensor, labels int) (letters []int, score float32, err error) {
	values, err := scores(output)
	if err != nil {
		return nil, 0, err
	}
	classes := int(output.Shape[len(output.Shape)-1])
	if classes != labels+1 && classes != labels+2 {
		return nil, 0, errno.Invalid("it reads %d characters, and has %d labels (give it its labels, one character a line)", classes-2, labels)
	}
	previous := 0
	for step := range slices.Chunk(values, classes) {
		class := best(step)
		if !finite(step[class]) {
			return nil, 0, errNotNumbers
		}
		if class != 0 && class != previous {
			letters, score = append(letters, class-1), score+step[class]
		}
		previous = class
	}
	return letters, score / float32(max(len(letters), 1)), nil
}

// The conventions of PaddleOCR's detector.
const (
	pixelThreshold  = 0.3
	regionThreshold = 0.5
	growth          = 2 // the detector marks only the core of a line, so boxes are grown
	thinnest        = 3
	maxRegions      = 1000
)

// Regions boxes the patches of a probability map, in the order that they are read.
func Regions(output tensor.Tensor, p Placement) (regions []ipc.Region, err error) {
	values, err := scores(output)
	if err != nil {
		return nil, err
	}
	width := int(output.Shape[len(output.Shape)-1])
	if len(output.Shape) < 2 || int(output.Shape[len(output.Shape)-2])*width != len(values) {
		return nil, errno.Invalid("it gives %v, which is not one map of probabilities (check its result)", output)
	}
	across, down := float64(p.input.Dx())/float64(width), float64(p.input.Dy())/float64(len(values)/width)
	seen := make([]bool, len(values))
	for start, value := range values {
		if seen[start] || !(value > pixelThreshold) {
			continue
		}
		core, score := flood(values, seen, width, start)
		if min(core.Dx(), core.Dy()) < thinnest || score < regionThreshold || !finite(score) {
			continue
		}
		margin := growth * float64(core.Dx()*core.Dy()) / float64(2*(core.Dx()+core.Dy()))
		left, top := p.inPicture((float64(core.Min.X)-margin)*across, (float64(core.Min.Y)-margin)*down)
		right, bottom := p.inPicture((float64(core.Max.X)+margin)*across, (float64(core.Max.Y)+margin)*down)
		box := image.Rect(int(left), int(top), int(right), int(bottom))
		if len(regions) == maxRegions {
			return nil, errno.New(syscall.E2BIG, "the picture has more than %d regions (send it in parts)", maxRegions)
		}
		if !box.Empty() {
			regions = append(regions, RegionAt(box, score))
		}
	}
	putInReadingOrder(regions)
	return regions, nil
}

// RegionAt is a region with no text yet.
func RegionAt(box image.Rectangle, score float32) ipc.Region {
	return ipc.Region{Region: tensor.Region{X: box.Min.X, Y: box.Min.Y, Width: box.Dx(), Height: box.Dy(), Score: score}}
}

// flood marks the patch that holds start as seen, and returns its bounds and its mean.
func flood(values []float32, seen []bool, width, start int) (bounds image.Rectangle, mean float32) {
	whole, sum, count := image.Rect(0, 0, width, len(values)/width), 0.0, 0.0
	seen[start] = true
	for stack := []image.Point{{start % width, start / width}}; len(stack) > 0; count++ {
		at := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		bounds, sum = bounds.Union(image.Rect(at.X, at.Y, at.X+1, at.Y+1)), sum+float64(values[at.Y*width+at.X])
		for _, next := range [...]image.Point{{at.X - 1, at.Y}, {at.X + 1, at.Y}, {at.X, at.Y - 1}, {at.X, at.Y + 1}} {
			if i := next.Y*width + next.X; next.In(whole) && !seen[i] && values[i] > pixelThreshold {
				seen[i], stack = true, append(stack, next)
			}
		}
	}
	return bounds, float32(sum / count)
}

// putInReadingOrder goes by lines: a line holds the regions whose middle is level with its first.
func putInReadingOrder(regions []ipc.Region) {
	middle := func(r ipc.Region) int { return r.Y + r.Height/2 }
	slices.SortFunc(regions, func(a, b ipc.Region) int { return middle(a) - middle(b) })
	for len(regions) > 0 {
		end := 1
		for end < len(regions) && middle(regions[end])-middle(regions[0]) < min(regions[0].Height, regions[end].Height)/2 {
			end++
		}
		slices.SortFunc(regions[:end], func(a, b ipc.Region) int { return a.X - b.X })
		regions[0].NewLine, regions = true, regions[end:]
	}
}
