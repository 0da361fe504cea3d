package vision

import (
	"cmp"
	"slices"
	"strings"
	"syscall"

	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/accel/tensor"
	"github.com/hutch/hutch/internal/errno"
)

// layout is what one family of detectors has in common.
type layout struct {
	// conventions are those of the family's own code. Overlap is 0 where the model leaves no duplicates.
	conventions model.Settings
	// outputs has a test for each output that decode needs.
	outputs []outputTest
	decode  func(d *detection, outputs []matrix) error
	// acrossClasses lets a box suppress one of another class.
	acrossClasses bool
	// firstClass is 1 where the class 0 stands for the background, and the family's lists of labels may leave that out.
	firstClass int
	// lastCOCO is the number of COCO's last class, where the outputs do not tell how many classes there are.
	lastCOCO int
}

type outputTest struct {
	what    string
	matches func(tensor.Tensor) bool
}

// anyYOLO is the layout of an export by Ultralytics whose shapes are not fixed. Each of its kinds prepares a picture in the same
// way, so the kind is told from the output.
const anyYOLO = "yolo"

func ultralytics(overlap model.Number) model.Settings {
	return model.Settings{Size: "640x640", Fit: model.Letterbox, Resample: model.OpenCV, Mean: zero, Std: one, Score: 0.25, Overlap: overlap}
}

var (
	bytesAsFloats = []model.Number{1.0 / 255}
	firstOutput   = []outputTest{{"of any name", func(tensor.Tensor) bool { return true }}}
	queryOutputs  = []outputTest{named("logits", "pred_logits"), named("pred_boxes")}

	layouts = map[string]layout{
		model.YOLOv5:       {conventions: ultralytics(0.45), outputs: firstOutput, decode: (*detection).yolov5},
		model.YOLOv8:       {conventions: ultralytics(0.7), outputs: firstOutput, decode: (*detection).yolov8},
		model.YOLOEndToEnd: {conventions: ultralytics(0), outputs: firstOutput, decode: (*detection).endToEnd},
		anyYOLO:            {conventions: ultralytics(0), outputs: firstOutput},
		model.YOLOX: {
			conventions: model.Settings{
				Size: "640x640", Fit: model.Pad, Resample: model.OpenCV, Order: "bgr", Mean: zero, Std: bytesAsFloats, Score: 0.3, Overlap: 0.45,
			},
			outputs: firstOutput, decode: (*detection).yolox, acrossClasses: true,
		},
		model.SSDTensorFlow: {
			conventions: model.Settings{Mean: zero, Std: bytesAsFloats, Score: 0.5},
			outputs:     []outputTest{named("detection_boxes"), named("detection_scores"), named("detection_classes")},
			decode:      (*detection).ssdTensorFlow, firstClass: 1, lastCOCO: 90,
		},
		model.SSDResNet: {
			conventions: model.Settings{Size: "1200x1200", Score: 0.5},
			outputs:     []outputTest{named("bboxes"), named("scores"), named("labels")},
			decode:      (*detection).ssdResNet, firstClass: 1, lastCOCO: 80,
		},
		model.SSDPyTorch: {
			conventions: model.Settings{
				Size: "300x300", Resample: model.OpenCV, Mean: []model.Number{127.0 / 255}, Std: []model.Number{128.0 / 255}, Score: 0.5, Overlap: 0.45,
			},
			outputs: []outputTest{named("scores"), named("boxes")},
			decode:  (*detection).ssdPyTorch, firstClass: 1,
		},
		model.SSDTorchvision: {
			conventions: model.Settings{Mean: zero, Std: one, Score: 0.5},
			outputs:     []outputTest{shaped("of boxes", 2, false), shaped("of scores", 1, false), shaped("of labels", 1, true)},
			decode:      (*detection).ssdTorchvision, firstClass: 1, lastCOCO: 90,
		},
		model.DETR: {conventions: model.Settings{Size: "1333x800", Fit: model.Within, Score: 0.5}, outputs: queryOutputs, decode: (*detection).detr},
		model.RTDETR: {
			conventions: model.Settings{Size: "640x640", Mean: zero, Std: one, Score: 0.5}, outputs: queryOutputs, decode: (*detection).rtDETR,
		},
	}
)

// named allows for the suffix that TensorFlow gives its outputs.
func named(names ...string) outputTest {
	return outputTest{names[0], func(t tensor.Tensor) bool { return slices.Contains(names, strings.TrimSuffix(t.Name, ":0")) }}
}

func shaped(what string, rank int, whole bool) outputTest {
	return outputTest{what, func(t tensor.Tensor) bool {
		return len(t.Shape) == rank && strings.Contains(string(t.Type), "INT") == whole
	}}
}

// find returns the outputs that the layout needs, in its order, or else names one that is missing.
func (l layout) find(declared []tensor.Tensor) (found []tensor.Tensor, missing string) {
	for _, test := range l.outputs {
		at := slices.IndexFunc(declared, test.matches)
		if at < 0 {
			return nil, test.what
		}
		found = append(found, declared[at])
	}
	return found, ""
}

func (l layout) choose(declared []tensor.Tensor) (names []string, err error) {
	found, missing := l.find(declared)
	if missing != "" {
		return nil, errno.Invalid("it gives %s, and its layout needs an output %s (check its layout)", describe(declared), missing)
	}
	for _, t := range found {
		names = append(names, t.Name)
	}
	return names, nil
}

// recognise returns the layout that a signature leaves no doubt about. It returns an error for a detector that it cannot place,
// and nothing for what may be another kind of model.
func (r *Recipe) recognise(outputs []tensor.Tensor) (string, error) {
	has := func(layout string) []tensor.Tensor {
		found, _ := layouts[layout].find(outputs)
		return found
	}
	first := outputs[0].Shape
	switch pytorch := has(model.SSDPyTorch); {
	case r.metadata.task == "classify":
		return "", nil
	case r.metadata.rtdetr:
		return "", errno.New(syscall.ENOTSUP, "hutch does not decode Ultralytics' RT-DETR (ask for raw tensors)")
	case !slices.Contains([]string{"", "detect", "segment", "pose"}, r.metadata.task):
		return "", errno.New(syscall.ENOTSUP, "hutch does not decode Ultralytics' task %.32q (ask for raw tensors)", r.metadata.task)
	case has(model.DETR) != nil:
		return r.recogniseQueries(has(model.DETR)[0].Shape)
	case has(model.SSDTensorFlow) != nil:
		return model.SSDTensorFlow, nil
	case has(model.SSDResNet) != nil && r.width == 1200 && r.height == 1200:
		return model.SSDResNet, nil
	case len(outputs) == 2 && pytorch != nil && r.width == 300 && r.height == 300 && len(pytorch[0].Shape) == 3 && pytorch[0].Shape[1] == pytorchSSDAnchors:
		return model.SSDPyTorch, nil
	case len(outputs) > 1 && slices.ContainsFunc(outputs, isBatchOfBoxes), has(model.SSDTorchvision) != nil:
		return "", errno.New(syscall.ENOTSUP, "it gives %s, which look like a detector's, of a layout that is not plain "+
			"(set layout to one of %s, or set its result, or ask for raw tensors)", describe(outputs), strings.Join(model.Layouts, ", "))
	case len(first) != 3:
		return "", nil
	case r.metadata.yolo:
		return cmp.Or(r.yoloKind(first, r.width, r.height), anyYOLO), nil
	case len(outputs) > 1: // without metadata, the coefficients of masks cannot be told from classes
		return "", nil
	}
	return r.yoloKind(first, r.width, r.height), nil
}

func isBatchOfBoxes(t tensor.Tensor) bool { return len(t.Shape) == 3 && t.Shape[2] == 4 }

// pytorchSSDAnchors is their number in the MobileNet models of pytorch-ssd. Its VGG model prepares pictures in another way.
const pytorchSSDAnchors = 3000

// recogniseQueries tells DETR, whose last class stands for no object, from its successors, which have the same outputs.
func (r *Recipe) recogniseQueries(logits []int64) (string, error) {
	const detrQueries = 100 // the others have 300 or more
	if len(logits) == 3 && (r.labels == 0 && logits[1] == detrQueries || r.labels > 0 && int64(r.labels) == logits[2]-1) {
		return model.DETR, nil
	}
	return "", errno.New(syscall.ENOTSUP, "it gives logits %v and boxes, as both DETR and RT-DETR do (set layout to detr or rt-detr)", logits)
}

// yoloKind goes by the number of candidates, which follows from the size of the input.
func (r *Recipe) yoloKind(shape []int64, width, height int) string {
	const anchors, endToEndColumns, mostEndToEndRows = 3, 6, 1000
	if len(shape) != 3 || width == 0 || height == 0 {
		return ""
	}
	rows, columns := int(shape[1]), int(shape[2])
	switch {
	case rows > 4 && stridesFor(columns, width, height) != nil:
		return model.YOLOv8
	case columns > 5 && rows%anchors == 0 && stridesFor(rows/anchors, width, height) != nil:
		return model.YOLOv5
	case columns > 5 && stridesFor(rows, width, height) != nil && !r.metadata.yolo:
		return model.YOLOX
	case rows > 0 && rows <= mostEndToEndRows && (columns == endToEndColumns || columns > endToEndColumns && r.metadata.task != ""):
		return model.YOLOEndToEnd
	}
	return ""
}

// stridesFor returns the sides of the cells in grids that have that many cells in all, or nil.
func stridesFor(cells, width, height int) []int {
	for _, strides := range [][]int{{8, 16, 32}, {8, 16, 32, 64}, {4, 8, 16, 32}, {16, 32}} {
		sum := 0
		for _, stride := range strides {
			sum += (width / stride) * (height / stride)
		}
		if sum == cells && cells > 0 {
			return strides
		}
	}
	return nil
}
