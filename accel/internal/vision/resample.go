package vision

import (
	"math"
	"slices"

	"github.com/hutch/hutch/accel/model"
)

// A model is sensitive to the way in which its training pictures were resampled. So this file has the arithmetic of Pillow and of
// OpenCV, down to their rounding: first along the rows, and then along the columns, with weights in fixed point.
const (
	pillowBits = 22
	openCVBits = 11
)

// tap is the pixels along one axis that make one new pixel.
type tap struct {
	first   int
	weights []int32
}

// axis is one direction of a resampling. The pixels from..from+length become scaled pixels, of which skip..skip+count are wanted.
type axis struct {
	from, length, scaled, skip, count int
	vertical                          bool
}

type kernel struct {
	radius float64
	at     func(distance float64) float64
}

var kernels = map[string]kernel{
	model.Bilinear: {1, func(d float64) float64 { return 1 - d }},
	model.Bicubic: {2, func(d float64) float64 {
		if d < 1 {
			return (1.5*d-2.5)*d*d + 1
		}
		return -0.5 * (((d-5)*d+8)*d - 4)
	}},
	model.Lanczos: {3, func(d float64) float64 {
		if d == 0 {
			return 1
		}
		return 3 * math.Sin(math.Pi*d) * math.Sin(math.Pi*d/3) / (math.Pi * math.Pi * d * d)
	}},
}

func (a axis) taps(filter string) []tap {
	taps, step := make([]tap, a.count), float64(a.length)/float64(a.scaled)
	walked := step / 2 // Pillow finds the nearest pixel by adding up steps, and the error in that sum decides ties
	for n := 0; n < a.skip && filter == model.Nearest; n++ {
		walked += step
	}
	for i := range taps {
		t, centre := &taps[i], (float64(a.skip+i)+0.5)*step
		switch filter {
		case model.OpenCV:
			*t = a.openCVTap(centre)
		case model.Nearest:
			*t = tap{min(int(walked), a.length-1), []int32{1 << pillowBits}}
			walked += step
		default:
			*t = kernels[filter].tap(centre, max(step, 1), a.length)
		}
		t.first += a.from
	}
	return taps
}

// tap widens the kernel as the picture shrinks, so that fine patterns do not alias.
func (k kernel) tap(centre, widening float64, length int) tap {
	first, end := max(int(centre-k.radius*widening+0.5), 0), min(int(centre+k.radius*widening+0.5), length)
	exact, sum := make([]float64, end-first), 0.0
	for i := range exact {
		if distance := math.Abs(float64(first+i)-centre+0.5) / widening; distance < k.radius {
			exact[i] = k.at(distance)
			sum += exact[i]
		}
	}
	t := tap{first, make([]int32, len(exact))}
	for i, weight := range exact {
		t.weights[i] = int32(math.Round(weight / sum * (1 << pillowBits)))
	}
	return t
}

// openCVTap can reach one row past the edge, where the edge's row is repeated. OpenCV rounds the two shares of that row apart.
func (a axis) openCVTap(centre float64) tap {
	position := float64(float32(centre - 0.5))
	first, fraction := int(math.Floor(position)), position-math.Floor(position)
	if !a.vertical && (first < 0 || first >= a.length-1) {
		return tap{min(max(first, 0), a.length-1), []int32{1 << openCVBits}}
	}
	weight := func(share float64) int32 { return int32(math.RoundToEven(share * (1 << openCVBits))) }
	return tap{first, []int32{weight(1 - fraction), weight(fraction)}}
}

// span is the pixels that the taps read.
func span(taps []tap) (first, end int) {
	first = math.MaxInt
	for _, t := range taps {
		first, end = min(first, t.first), max(end, t.first+len(t.weights))
	}
	return first, end
}

// resample returns the RGB pixels of the visible part of a placement, row by row.
func (p *Picture) resample(place Placement, filter string) []byte {
	visible, openCV := place.visible(), filter == model.OpenCV
	skip := visible.Min.Sub(place.to.Min)
	columns := axis{place.from.Min.X, place.from.Dx(), place.to.Dx(), skip.X, visible.Dx(), false}.taps(filter)
	rows := axis{place.from.Min.Y, place.from.Dy(), place.to.Dy(), skip.Y, visible.Dy(), true}.taps(filter)
	bits := uint(pillowBits)
	if openCV {
		bits = 2
	}
	narrow, half := newNarrower(p, columns, rows, openCV), int32(1)<<(bits-1)
	result, sums := make([]byte, 3*len(columns)*len(rows)), make([]int32, 3*len(columns))
	for y, t := range rows {
		clear(sums)
		for i, weight := range t.weights {
			addRow(sums, narrow.row(min(max(t.first+i, place.from.Min.Y), place.from.Max.Y-1)), weight, openCV)
		}
		line := result[y*len(sums):][:len(sums)]
		for i, sum := range sums {
			line[i] = clamp(sum+half, bits)
		}
	}
	return result
}

func addRow(sums []int32, row []int16, weight int32, openCV bool) {
	sums = sums[:len(row)]
	if openCV {
		for i, level := range row {
			sums[i] += int32(level) * weight >> 16
		}
		return
	}
	for i, level := range row {
		sums[i] += int32(level) * weight
	}
}

// narrower resamples rows when they are asked for. It keeps only as many as one tap reads.
type narrower struct {
	picture *Picture
	columns []tap
	openCV  bool
	left    int    // the first pixel that is read
	stored  []byte // one row, from there
	kept    []keptRow
}

type keptRow struct {
	y      int
	levels []int16
}

func newNarrower(picture *Picture, columns, rows []tap, openCV bool) *narrower {
	left, right := span(columns)
	widest := slices.MaxFunc(rows, func(a, b tap) int { return len(a.weights) - len(b.weights) })
	return &narrower{picture, columns, openCV, left, make([]byte, 4*(right-left)), make([]keptRow, min(len(widest.weights), maxKeptRows))}
}

// maxKeptRows bounds the memory for a picture that is very tall. Its rows are then resampled more than once.
const maxKeptRows = 1024

func (n *narrower) row(y int) []int16 {
	kept := &n.kept[y%len(n.kept)]
	if kept.levels == nil {
		kept.levels = make([]int16, 3*len(n.columns))
	} else if kept.y == y {
		return kept.levels
	}
	kept.y = y
	n.picture.row(n.stored, n.left, y)
	for x, t := range n.columns {
		var red, green, blue int32
		pixels := n.stored[4*(t.first-n.left):][:4*len(t.weights)]
		for i, weight := range t.weights {
			pixel := (*[4]byte)(pixels[4*i:])
			red, green, blue = red+int32(pixel[0])*weight, green+int32(pixel[1])*weight, blue+int32(pixel[2])*weight
		}
		levels := (*[3]int16)(kept.levels[3*x:])
		if n.openCV {
			levels[0], levels[1], levels[2] = int16(red>>4), int16(green>>4), int16(blue>>4)
		} else {
			const half = 1 << (pillowBits - 1)
			levels[0], levels[1], levels[2] = int16(clamp(red+half, pillowBits)), int16(clamp(green+half, pillowBits)), int16(clamp(blue+half, pillowBits))
		}
	}
	return kept.levels
}

// clamp drops that many bits of a fraction, and keeps the rest within a byte.
func clamp(level int32, bits uint) byte { return byte(min(max(level>>(bits&31), 0), 255)) }
