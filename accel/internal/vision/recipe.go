package vision

import (
	"cmp"
	"encoding/binary"
	"image"
	"math"
	"syscall"

	"golang.org/x/image/draw"

	"github.com/hutch/hutch/accel/internal/ipc"
	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/accel/tensor"
	"github.com/hutch/hutch/internal/errno"
)

// Recipe says how a picture becomes a model's input. What the settings leave out comes from the model's signature, or else from
// the conventions of ImageNet for classes and of PaddleOCR for text and regions.
type Recipe struct {
	Result        string
	width, height int // 0 where it follows the picture
	fit           string
	input         tensor.Tensor
	channels      int
	channelsLast  bool
	bgr           bool
	mean, std     []model.Number
}

// NewRecipe fails for a model that takes no picture.
func NewRecipe(s model.Settings, signature ipc.Signature) (*Recipe, error) {
	if len(signature.Inputs) != 1 || len(signature.Inputs[0].Shape) != 4 || len(signature.Outputs) == 0 {
		return nil, errno.New(syscall.ENOTSUP, "it takes %v, which is not one picture (send it tensors)", signature.Inputs)
	}
	r := &Recipe{input: signature.Inputs[0], Result: cmp.Or(s.Result, resultOf(signature.Outputs[0].Shape))}
	shape := r.input.Shape
	channels, height, width := shape[1], shape[2], shape[3]
	r.channelsLast = channels != 1 && channels != 3 && (width == 1 || width == 3)
	if r.channelsLast {
		height, width, channels = shape[1], shape[2], shape[3]
	}
	switch {
	case channels > 3 || channels == 2 || shape[0] > 1 || max(width, height) > model.MaxSide || r.input.Type != tensor.Float32 && r.input.Type != tensor.Uint8:
		return nil, errno.New(syscall.ENOTSUP, "it takes %v, which is not one picture of FP32 or UINT8 (send it tensors)", r.input)
	case r.Result == "":
		return nil, errno.New(syscall.ENOTSUP, "it gives %v, whose meaning is not plain (set its result to classes, text or regions, or send it tensors)",
			signature.Outputs[0])
	case channels == 1:
		r.channels = 1
	default:
		r.channels = 3
	}
	r.width, r.height = s.Dimensions()
	if width > 0 && r.width > 0 && int(width) != r.width || height > 0 && r.height > 0 && int(height) != r.height {
		return nil, errno.Invalid("its size is set to %s, and it takes %v (leave size out)", s.Size, r.input)
	}
	r.width, r.height = max(r.width, int(width)), max(r.height, int(height))

	fit, order := model.Stretch, "bgr"
	r.mean, r.std = []model.Number{0.485, 0.456, 0.406}, []model.Number{0.229, 0.224, 0.225}
	switch r.Result {
	case model.Classes:
		r.width, r.height, order = cmp.Or(r.width, 224), cmp.Or(r.height, 224), "rgb"
	case model.Text:
		r.height, fit = cmp.Or(r.height, 48), model.Pad
		r.mean, r.std = []model.Number{0.5}, []model.Number{0.5}
	}
	r.fit, r.bgr = cmp.Or(s.Fit, fit), cmp.Or(s.Order, order) == "bgr"
	if len(s.Mean) > 0 {
		r.mean = s.Mean
	}
	if len(s.Std) > 0 {
		r.std = s.Std
	}
	return r, nil
}

// resultOf guesses the meaning of an output from its declared shape.
func resultOf(shape []int64) string {
	switch {
	case len(shape) == 1, len(shape) == 2, len(shape) == 4 && shape[2] == 1 && shape[3] == 1:
		return model.Classes
	case len(shape) == 3 && shape[1] < 0:
		return model.Text
	case len(shape) == 4 && shape[1] == 1:
		return model.Regions
	}
	return ""
}

// Placement says which part of a picture went to which part of a model's input.
type Placement struct{ from, to, whole image.Rectangle }

func (r *Recipe) place(part image.Rectangle) Placement {
	const longestSide, step, narrowest = 960, 32, 16
	w, h := float64(part.Dx()), float64(part.Dy())
	width, height, fit := r.width, r.height, r.fit
	switch {
	case r.Result == model.Text && width == 0:
		width, fit = min(max(int(math.Ceil(w*float64(height)/h)), narrowest), model.MaxSide), model.Stretch
	case width == 0 || height == 0:
		scale := min(1, longestSide/max(w, h))
		round := func(side float64) int { return max(int(math.Round(side*scale/step)), 1) * step }
		width, height, fit = cmp.Or(width, round(w)), cmp.Or(height, round(h)), model.Stretch
	}
	whole := image.Rect(0, 0, width, height)
	p := Placement{part, whole, whole}
	across, down := float64(width)/w, float64(height)/h
	switch fit {
	case model.Pad:
		scale := min(across, down)
		p.to = image.Rect(0, 0, max(int(math.Round(w*scale)), 1), max(int(math.Round(h*scale)), 1))
	case model.Crop:
		scale := max(across, down)
		margin := image.Pt(int((w-float64(width)/scale)/2), int((h-float64(height)/scale)/2))
		p.from = image.Rectangle{part.Min.Add(margin), part.Max.Sub(margin)}
	}
	return p
}

// Prepare resizes and normalises a part of a picture. What is transparent counts as white, and padding is 0.
func (r *Recipe) Prepare(picture image.Image, part image.Rectangle) (tensor.Tensor, Placement) {
	p := r.place(part)
	resized := resize(picture, p.from, p.to)
	width, height := p.whole.Dx(), p.whole.Dy()
	t := tensor.Tensor{Name: r.input.Name, Type: r.input.Type, Shape: []int64{1, int64(r.channels), int64(height), int64(width)}}
	pixelStride, channelStride := 1, width*height
	if r.channelsLast {
		t.Shape = []int64{1, int64(height), int64(width), int64(r.channels)}
		pixelStride, channelStride = r.channels, 1
	}
	t.Data = make([]byte, r.channels*width*height*t.Type.Size())
	for channel := range r.channels {
		var normal [256]uint32
		for level := range normal {
			normal[level] = math.Float32bits(float32((model.Number(level)/255 - r.mean[channel%len(r.mean)]) / r.std[channel%len(r.std)]))
		}
		for y := range p.to.Dy() {
			for x := range p.to.Dx() {
				level, at := r.level(resized.Pix[y*resized.Stride+4*x:], channel), (y*width+x)*pixelStride+channel*channelStride
				if t.Type == tensor.Uint8 {
					t.Data[at] = level
				} else {
					binary.LittleEndian.PutUint32(t.Data[4*at:], normal[level])
				}
			}
		}
	}
	return t, p
}

// resize filters against aliasing. That takes time and memory for every pixel
// that it reads, so a photo is first sampled down to twice the size wanted.
func resize(picture image.Image, from, to image.Rectangle) *image.RGBA {
	scale := func(scaler draw.Scaler, to image.Rectangle) *image.RGBA {
		scaled := image.NewRGBA(to)
		draw.Draw(scaled, to, image.White, image.Point{}, draw.Src)
		scaler.Scale(scaled, to, picture, from, draw.Over, nil)
		return scaled
	}
	if twice := image.Rect(0, 0, min(2*to.Dx(), from.Dx()), min(2*to.Dy(), from.Dy())); twice.Size() != from.Size() {
		picture = scale(draw.ApproxBiLinear, twice)
		from = twice
	}
	return scale(draw.BiLinear, to)
}

func (r *Recipe) level(rgb []byte, channel int) byte {
	switch {
	case r.channels == 1:
		return byte((299*int(rgb[0]) + 587*int(rgb[1]) + 114*int(rgb[2]) + 500) / 1000)
	case r.bgr:
		return rgb[2-channel]
	}
	return rgb[channel]
}
