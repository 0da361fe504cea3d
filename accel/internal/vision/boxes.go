package vision

import (
	"cmp"
	"math"
	"slices"

	"github.com/hutch/hutch/accel/internal/ipc"
	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/accel/tensor"
	"github.com/hutch/hutch/internal/errno"
)

// The bounds that Ultralytics has.
const (
	maxBoxes      = 300
	maxCandidates = 30000
)

// corners is a box in the pixels of the model's input.
type corners struct{ left, top, right, bottom float32 }

func around(x, y, width, height float32) corners {
	return corners{x - width/2, y - height/2, x + width/2, y + height/2}
}

func (c corners) area() float32 { return max(c.right-c.left, 0) * max(c.bottom-c.top, 0) }

// overlaps compares the intersection over the union with a limit.
func (c corners) overlaps(other corners, limit float32) bool {
	shared := corners{max(c.left, other.left), max(c.top, other.top), min(c.right, other.right), min(c.bottom, other.bottom)}.area()
	return shared > limit*(c.area()+other.area()-shared)
}

type candidate struct {
	corners
	class int
	score float32
}

// detection is the decoding of one call's outputs.
type detection struct {
	*Recipe
	width, height float32 // of the input
	firstClass    int
	found         []candidate
}

// passes reports whether a score is above the threshold. So does NaN, which is refused later.
func (d *detection) passes(score float32) bool { return !(score <= float32(d.Score)) }

func (d *detection) add(box corners, class int, score float32) {
	d.found = append(d.found, candidate{box, class, score})
}

// scaled takes a box from shares of the input to its pixels.
func (d *detection) scaled(c corners) corners {
	return corners{c.left * d.width, c.top * d.height, c.right * d.width, c.bottom * d.height}
}

// Boxes decodes the outputs that the recipe names. The best box is first.
func (r *Recipe) Boxes(outputs []tensor.Tensor, p Placement) (*ipc.Findings, error) {
	kind := r.Layout
	if kind == anyYOLO {
		if kind = r.yoloKind(outputs[0].Shape, p.input.Dx(), p.input.Dy()); kind == "" {
			return nil, errno.Invalid("it gives %v, whose layout is not plain (set its layout, or a size in steps of 32)", outputs[0])
		}
	}
	family, matrices := layouts[kind], make([]matrix, len(outputs))
	for i, output := range outputs {
		var err error
		if matrices[i], err = matrixOf(output); err != nil {
			return nil, err
		}
	}
	d := &detection{Recipe: r, width: float32(p.input.Dx()), height: float32(p.input.Dy()), firstClass: family.firstClass}
	if err := family.decode(d, matrices); err != nil {
		return nil, errno.Invalid("it gives %s, which does not fit the layout %s: %w", describe(outputs), kind, err)
	}
	for _, c := range d.found {
		if !finite(c.left + c.top + c.right + c.bottom + c.score) {
			return nil, errNotNumbers
		}
	}
	findings := &ipc.Findings{Kind: model.Boxes, FirstClass: d.firstClass, LastCOCO: family.lastCOCO}
	for _, c := range suppress(d.found, float32(cmp.Or(r.Overlap, family.conventions.Overlap)), family.acrossClasses) {
		left, top := p.inPicture(float64(c.left), float64(c.top))
		right, bottom := p.inPicture(float64(c.right), float64(c.bottom))
		if right <= left || bottom <= top { // it lies in the padding
			continue
		}
		x, y := min(int(math.Round(left)), p.from.Dx()-1), min(int(math.Round(top)), p.from.Dy()-1)
		findings.Boxes = append(findings.Boxes, tensor.Box{
			Index: c.class, Label: r.word(c.class), Score: c.score,
			X: x, Y: y, Width: max(int(math.Round(right))-x, 1), Height: max(int(math.Round(bottom))-y, 1),
		})
	}
	return findings, nil
}

// suppress sorts the candidates, and drops each that overlaps a better one by more than the limit, unless that is 0.
func suppress(found []candidate, limit float32, acrossClasses bool) (kept []candidate) {
	slices.SortStableFunc(found, func(a, b candidate) int { return cmp.Compare(b.score, a.score) })
	for _, c := range found[:min(len(found), maxCandidates)] {
		hides := func(better candidate) bool {
			return (acrossClasses || better.class == c.class) && better.overlaps(c.corners, limit)
		}
		if len(kept) < maxBoxes && (limit == 0 || !slices.ContainsFunc(kept, hides)) {
			kept = append(kept, c)
		}
	}
	return kept
}

// word is a label from the model's own file, or "".
func (r *Recipe) word(class int) string {
	if class < 0 || class >= len(r.Words) {
		return ""
	}
	return r.Words[class]
}
