package vision

import (
	"cmp"
	"image"
	"math"

	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/accel/tensor"
)

// Placement says where a part of a picture lies in a model's input. It overhangs the input where it is cropped.
type Placement struct{ from, to, input image.Rectangle }

func (p Placement) visible() image.Rectangle { return p.to.Intersect(p.input) }

// Public is for a placement of a whole picture.
func (p Placement) Public() tensor.Placement {
	return tensor.Placement{
		PictureWidth: p.from.Dx(), PictureHeight: p.from.Dy(), InputWidth: p.input.Dx(), InputHeight: p.input.Dy(),
		ScaleX: float64(p.to.Dx()) / float64(p.from.Dx()), ScaleY: float64(p.to.Dy()) / float64(p.from.Dy()),
		OffsetX: p.to.Min.X, OffsetY: p.to.Min.Y,
	}
}

// inPicture takes a point of the input to the nearest point of the picture.
func (p Placement) inPicture(x, y float64) (float64, float64) {
	x, y = p.Public().ToPicture(x, y)
	return min(max(x, 0), float64(p.from.Dx())), min(max(y, 0), float64(p.from.Dy()))
}

func (r *Recipe) place(part image.Rectangle) Placement {
	size, fit := r.inputSize(part.Size())
	p := Placement{from: part, to: image.Rectangle{Max: size}, input: image.Rectangle{Max: size}}
	w, h := float64(part.Dx()), float64(part.Dy())
	switch fit {
	case model.Pad, model.Letterbox:
		round := math.RoundToEven
		if r.Layout == model.YOLOX {
			round = math.Floor
		}
		scale := min(float64(size.X)/w, float64(size.Y)/h)
		p.to.Max = image.Pt(max(int(round(w*scale)), 1), max(int(round(h*scale)), 1))
	default:
		const slack = 1e-3 // for a share such as 224/232, which a float does not hold exactly
		share := float64(cmp.Or(r.Crop, 1))
		p.to.Max = image.Pt(int(float64(size.X)/share+slack), int(float64(size.Y)/share+slack))
		if fit != model.Stretch {
			p.to.Max = image.Pt(max(p.to.Dx(), p.to.Dy()*part.Dx()/part.Dy()), max(p.to.Dy(), p.to.Dx()*part.Dy()/part.Dx()))
		}
	}
	switch spare := size.Sub(p.to.Size()); fit {
	case model.Letterbox, model.CropFloor:
		p.to = p.to.Add(spare.Div(2))
	case model.Crop, model.Stretch:
		p.to = p.to.Add(image.Pt(int(math.RoundToEven(float64(spare.X)/2)), int(math.RoundToEven(float64(spare.Y)/2))))
	}
	return p
}

// inputSize follows the picture where neither the model nor its settings fix it.
func (r *Recipe) inputSize(picture image.Point) (size image.Point, fit string) {
	const longestSide, step, narrowest = 960, 32, 16 // as in PaddleOCR
	w, h := float64(picture.X), float64(picture.Y)
	switch {
	case r.Fit == model.Within:
		return within(picture, max(r.width, r.height), min(r.width, r.height)), model.Stretch
	case r.width > 0 && r.height > 0:
		return image.Pt(r.width, r.height), r.Fit
	case r.Result == model.Text:
		return image.Pt(min(max(int(math.Ceil(w*float64(r.height)/h)), narrowest), model.MaxSide), r.height), model.Stretch
	case r.Result == model.Boxes: // the model resizes the picture itself
		scale := min(1, model.MaxSide/max(w, h))
		return image.Pt(cmp.Or(r.width, max(int(w*scale), 1)), cmp.Or(r.height, max(int(h*scale), 1))), model.Stretch
	}
	scale := min(1, longestSide/max(w, h))
	round := func(side float64) int { return max(int(math.Round(side*scale/step)), 1) * step }
	return image.Pt(cmp.Or(r.width, round(w)), cmp.Or(r.height, round(h))), model.Stretch
}

// within is the largest size of the picture's proportions whose sides are at most long and short. It rounds as DETR's reference does.
func within(picture image.Point, long, short int) image.Point {
	if picture.X < picture.Y {
		turned := within(image.Pt(picture.Y, picture.X), long, short)
		return image.Pt(turned.Y, turned.X)
	}
	w, h := float64(picture.X), float64(picture.Y)
	height := float64(short)
	if w/h*height > float64(long) {
		height = float64(long) * h / w
	}
	if int(math.RoundToEven(height)) == picture.Y && picture.X <= long {
		return picture
	}
	return image.Pt(max(int(height*w/h), 1), max(int(math.RoundToEven(height)), 1))
}
