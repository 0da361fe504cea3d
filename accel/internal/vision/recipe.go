package vision

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"github.com/hutch/hutch/accel/internal/ipc"
	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/accel/tensor"
	"github.com/hutch/hutch/internal/errno"
)

// Recipe says how a picture becomes a model's input, and what its outputs mean. What the settings leave out comes from the model's
// signature and metadata, or else from the conventions of its family: ImageNet's for classes, and PaddleOCR's for text and regions.
type Recipe struct {
	model.Settings
	// Unclear is why the outputs cannot be put into words, if they cannot. A task can still have them raw.
	Unclear error
	// Outputs names those that the result is made of.
	Outputs []string
	// Words are the labels in the model's own file, unless it was given others.
	Words []string

	labels        int  // how many it has, from either source
	named         bool // the layout was given, and not recognised
	metadata      Metadata
	width, height int // 0 where it follows the picture
	input         tensor.Tensor
	mask          *tensor.Tensor // DETR's second input
	channels      int
	channelsLast  bool
}

var (
	imageNetMean, imageNetStd = []model.Number{0.485, 0.456, 0.406}, []model.Number{0.229, 0.224, 0.225}
	zero, half, one           = []model.Number{0}, []model.Number{0.5}, []model.Number{1}

	// conventions is by result.
	conventions = map[string]model.Settings{
		model.Classes: {Size: "224x224", Order: "rgb"},
		model.Text:    {Fit: model.Pad, Order: "bgr", Mean: half, Std: half},
		model.Regions: {Order: "bgr"},
	}
	lastResort = model.Settings{Fit: model.Stretch, Order: "rgb", Resample: model.Bilinear, Mean: imageNetMean, Std: imageNetStd}
)

// NewRecipe fails for a model that takes no picture.
func NewRecipe(use ipc.Use, signature ipc.Signature, metadata Metadata) (*Recipe, error) {
	r := &Recipe{Settings: use.Settings, labels: use.Labels, named: use.Layout != "", metadata: metadata}
	if r.labels == 0 {
		r.Words, r.labels = metadata.labels, len(metadata.labels)
	}
	if err := r.readInputs(signature); err != nil {
		return nil, err
	}
	fixedWidth, fixedHeight := r.width, r.height
	if width, height := r.Dimensions(); r.Size != "" && r.Fit != model.Within && (cmp.Or(r.width, width) != width || cmp.Or(r.height, height) != height) {
		return nil, errno.Invalid("its size is set to %s, and it takes %v (leave size out, or set it to the model's)", r.Size, r.input)
	}
	r.Unclear = r.readOutputs(signature.Outputs)

	defaults := r.defaults()
	defaults.Size = cmp.Or(metadata.size, defaults.Size)
	r.Settings = r.Or(defaults).Or(lastResort)
	width, height := r.Dimensions()
	r.width, r.height = cmp.Or(fixedWidth, width), cmp.Or(fixedHeight, height)
	if r.Result == model.Text {
		r.height = cmp.Or(r.height, 48)
	}
	if r.Fit == model.Within && (fixedWidth > 0 || fixedHeight > 0 || width == 0) {
		r.Fit = model.Stretch
	}
	return r, nil
}

func (r *Recipe) defaults() model.Settings {
	switch {
	case r.Result == model.Boxes:
		return layouts[r.Layout].conventions
	case r.metadata.task == "classify":
		return model.Settings{Size: "224x224", Fit: model.Crop, Mean: zero, Std: one}
	case r.metadata.yolo && r.Result == model.Classes: // YOLOv5's classifiers name no task, and are normalised as ImageNet's are
		return model.Settings{Size: "224x224", Fit: model.Crop, Resample: model.OpenCV}
	case r.metadata.rtdetr:
		return model.Settings{Size: "640x640", Resample: model.OpenCV, Mean: zero, Std: one}
	case r.metadata.yolo:
		return model.Settings{Size: "640x640", Fit: model.Letterbox, Resample: model.OpenCV, Mean: zero, Std: one}
	}
	return conventions[cmp.Or(r.Result, model.Classes)]
}

// readInputs finds the picture's input, and the size that the model fixes.
func (r *Recipe) readInputs(signature ipc.Signature) error {
	inputs := slices.Clone(signature.Inputs)
	if at := slices.IndexFunc(inputs, isMask); at >= 0 {
		r.mask = &signature.Inputs[at]
		inputs = slices.Delete(inputs, at, at+1)
	}
	if len(inputs) != 1 || len(inputs[0].Shape) != 4 || len(signature.Outputs) == 0 {
		return errno.New(syscall.ENOTSUP, "it takes %v, which is not one picture (send it tensors)", signature.Inputs)
	}
	r.input = inputs[0]
	shape := r.input.Shape
	channels, height, width := shape[1], shape[2], shape[3]
	r.channelsLast = channels != 1 && channels != 3 && (width == 1 || width == 3)
	if r.channelsLast {
		height, width, channels = shape[1], shape[2], shape[3]
	}
	knownType := slices.Contains([]tensor.Type{tensor.Float32, tensor.Float16, tensor.Uint8}, r.input.Type)
	if channels > 3 || channels == 2 || shape[0] > 1 || max(width, height) > model.MaxSide || !knownType {
		return errno.New(syscall.ENOTSUP, "it takes %v, which is not one picture of FP32, FP16 or UINT8 (send it tensors)", r.input)
	}
	r.channels = 3
	if channels == 1 {
		r.channels = 1
	}
	r.width, r.height = int(max(width, 0)), int(max(height, 0))
	return nil
}

func isMask(t tensor.Tensor) bool {
	return t.Name == "pixel_mask" && len(t.Shape) == 3 && t.Shape[0] <= 1 && slices.Max(t.Shape) <= model.MaxSide && t.Type != "" && t.Type != tensor.Float64
}

// readOutputs settles the result and the layout. After an error there is neither.
func (r *Recipe) readOutputs(outputs []tensor.Tensor) (err error) {
	if r.Layout == "" && (r.Result == "" || r.Result == model.Boxes) {
		r.Layout, err = r.recognise(outputs)
	}
	switch {
	case err != nil:
	case r.Layout != "":
		r.Result = model.Boxes
		r.Outputs, err = layouts[r.Layout].choose(outputs)
	case r.IsDetector():
		err = errno.New(syscall.ENOTSUP, "it gives %s, whose layout is not plain (set layout to one of %s)",
			describe(outputs), strings.Join(model.Layouts, ", "))
	case r.Result == "":
		r.Result, err = r.resultOf(outputs)
	}
	if err != nil {
		r.Result, r.Layout = "", ""
	} else if r.Outputs == nil {
		r.Outputs = []string{outputs[0].Name}
	}
	return err
}

// resultOf guesses the meaning of the first output from its declared shape.
func (r *Recipe) resultOf(outputs []tensor.Tensor) (string, error) {
	switch shape := outputs[0].Shape; {
	case len(shape) == 1, len(shape) == 2, len(shape) == 4 && shape[2] == 1 && shape[3] == 1:
		return model.Classes, nil
	case len(shape) == 3 && shape[1] < 0 && r.labels == 0:
		return "", errno.Invalid("it gives %v, and has 0 labels (if it reads text, give it its labels, one character a line; "+
			"or else set its layout, or ask for raw tensors)", outputs[0])
	case len(shape) == 3 && shape[1] < 0:
		return model.Text, nil
	case len(shape) == 4 && shape[1] == 1:
		return model.Regions, nil
	}
	return "", errno.New(syscall.ENOTSUP, "it gives %s, whose meaning is not plain (set its result or its layout, or ask for raw tensors)", describe(outputs))
}

func describe(outputs []tensor.Tensor) string {
	const most = 6
	var each []string
	for _, t := range outputs[:min(len(outputs), most)] {
		each = append(each, strings.TrimSpace(t.Name+" "+t.String()))
	}
	return strings.Join(each, ", ")
}

// String tells a person what was settled, in the words of the settings.
func (r *Recipe) String() string {
	size := "follows the picture"
	if r.width > 0 && r.height > 0 {
		size = fmt.Sprintf("%dx%d", r.width, r.height)
	}
	var parts []string
	add := func(key string, value any, applies bool) {
		if applies {
			parts = append(parts, fmt.Sprint(key, " ", value))
		}
	}
	add("result", r.Result, r.Result != "")
	add("layout", r.Layout, r.Layout != "" && r.Layout != anyYOLO)
	add("layout", "of whichever YOLO its output shows", r.Layout == anyYOLO)
	add("score", r.Score, r.Score != 0)
	add("overlap", r.Overlap, r.Overlap != 0)
	add("size", size, true)
	add("fit", r.Fit, r.width > 0 && r.height > 0)
	add("crop", r.Crop, r.Crop != 0)
	add("resample", r.Resample, true)
	add("order", r.Order, r.channels == 3)
	add("mean", r.Mean, r.input.Type != tensor.Uint8)
	add("std", r.Std, r.input.Type != tensor.Uint8)
	add(fmt.Sprint(len(r.Words)), "labels from its file", len(r.Words) > 0)
	if r.Unclear != nil {
		return strings.Join(parts, ", ") + "; only raw tensors, since " + r.Unclear.Error()
	}
	return strings.Join(parts, ", ")
}
