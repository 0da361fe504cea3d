package vision

import (
	"encoding/binary"
	"fmt"
	"image"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/hutch/hutch/accel/internal/ipc"
	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/accel/tensor"
)

// detector is a model, and the outputs that it gives for an orange picture of 1280x640 pixels.
type detector struct {
	model.Settings
	labels   int
	metadata map[string]string
	inputs   []tensor.Tensor
	outputs  []tensor.Tensor
	declared []tensor.Tensor // if not as the outputs are
}

// run returns what went into the model, and the boxes.
func (d detector) run() (input, boxes string, err error) {
	if d.declared == nil {
		d.declared = d.outputs
	}
	metadata := ReadMetadata(func(key string) string { return d.metadata[key] })
	r, err := NewRecipe(ipc.Use{Settings: d.Settings, Labels: d.labels}, ipc.Signature{Inputs: d.inputs, Outputs: d.declared}, metadata)
	if err != nil {
		return "", "", err
	}
	if r.Unclear != nil {
		return "", "", r.Unclear
	}
	orange := &Picture{size: image.Pt(1280, 640), row: func(rgba []byte, _, _ int) {
		for pixel := range slices.Chunk(rgba, 4) {
			copy(pixel, "\xff\x7f\x00")
		}
	}}
	inputs, placement := r.Prepare(orange, orange.Bounds())
	first := inputs[0].AsFloats()[:len(inputs[0].AsFloats())/3] // the first channel, unless channels are last
	input = fmt.Sprintf("%v top %.3g middle %.3g", inputs, first[0], first[len(first)/2-1])
	var outputs []tensor.Tensor
	for _, name := range r.Outputs {
		outputs = append(outputs, d.outputs[slices.IndexFunc(d.outputs, func(t tensor.Tensor) bool { return t.Name == name })])
	}
	found, err := r.Boxes(outputs, placement)
	if err != nil {
		return input, "", err
	}
	var each []string
	for _, b := range found.Boxes {
		each = append(each, fmt.Sprintf("%d%s %.2f at %d,%d %dx%d", b.Index, b.Label, b.Score, b.X, b.Y, b.Width, b.Height))
	}
	return input, strings.Join(each, "; "), nil
}

func takes(shape ...int64) []tensor.Tensor {
	return []tensor.Tensor{{Type: tensor.Float32, Shape: shape}}
}

func floats(name string, values []float32, shape ...int64) tensor.Tensor {
	t := tensor.FromFloats(values, shape...)
	t.Name = name
	return t
}

func wholes(name string, values []int64, shape ...int64) tensor.Tensor {
	data, _ := binary.Append(nil, binary.LittleEndian, values)
	return tensor.Tensor{Name: name, Type: tensor.Int64, Shape: shape, Data: data}
}

// table has the shape [1, count, columns]. Each row that is not given is the usual one.
func table(name string, count int, usual []float32, given map[int][]float32) tensor.Tensor {
	values := slices.Repeat(usual, count)
	for i, row := range given {
		copy(values[i*len(usual):], row)
	}
	return floats(name, values, 1, int64(count), int64(len(usual)))
}

func transposed(t tensor.Tensor) tensor.Tensor {
	rows, columns, values := int(t.Shape[1]), int(t.Shape[2]), t.Floats()
	turned := make([]float32, len(values))
	for i, value := range values {
		turned[i%columns*rows+i/columns] = value
	}
	return floats(t.Name, turned, 1, int64(columns), int64(rows))
}

func gives(outputs ...tensor.Tensor) []tensor.Tensor { return outputs }

type rows = map[int][]float32

var (
	square = takes(1, 3, 640, 640)
	// In the letterbox, the picture is at half its size, from y = 160 to 480.
	v5 = table("output0", 25200, []float32{320, 320, 9, 9, 0.01, 0.5, 0.5}, rows{
		7: {100, 260, 100, 100, 0.9, 0.1, 1}, 8: {110, 260, 100, 100, 0.8, 0, 1}, 9: {110, 260, 100, 100, 0.7, 1, 0},
		10: {400, 300, 20, 20, 0.4, 0.5, 0}, 11: {630, 470, 40, 40, 0.6, 1, 0}, 12: {300, 50, 40, 40, 1, 1, 0},
	})
	v8 = transposed(table("output0", 8400, []float32{320, 320, 9, 9, 0, 0.01}, rows{
		7: {100, 260, 100, 100, 0.1, 0.9}, 8: {110, 260, 100, 100, 0, 0.8}, 8399: {130, 260, 100, 100, 0, 0.3},
	}))
	pose     = transposed(table("output0", 8400, []float32{320, 320, 9, 9, 0, 300, 200, 1}, rows{7: {100, 260, 100, 100, 0.9}}))
	endToEnd = table("output0", 300, make([]float32, 6), rows{0: {50, 210, 150, 310, 0.9, 1}, 1: {52, 210, 150, 310, 0.3, 1}})
	// The first box is in cell (5, 3) of the grid of 16, and the second in cell (2, 1) of the grid of 32.
	cells = table("output", 8400, []float32{0.5, 0.5, 0, 0, 0, 0, 0}, rows{
		6400 + 3*40 + 5: {0.5, 0.25, math.Ln2, 0, 0.9, 0, 1}, 8000 + 20 + 2: {0.75, 0.625, 0, -math.Ln2, 0.8, 1, 0},
	})
	decodedCells = table("output", 8400, []float32{320, 320, 9, 9, 0, 0, 0}, rows{3: {100, 100, 100, 100, 0.9, 0, 1}})
	queryBoxes   = func(count int) tensor.Tensor {
		return table("pred_boxes", count, []float32{0.5, 0.5, 1, 1}, rows{4: {0.25, 0.5, 0.25, 0.5}})
	}
	queries     = gives(table("logits", 100, []float32{0, 0, 5}, rows{4: {0, 3, 1}}), queryBoxes(100))
	moreQueries = gives(table("logits", 300, []float32{-4, -4}, rows{4: {1, 2}}), queryBoxes(300))
	torchvision = gives(floats("a", []float32{10, 20, 110, 220}, 1, 4), floats("b", []float32{0.9}, 1), wholes("c", []int64{3}, 1))
	names       = map[string]string{"stride": "32", "task": "detect", "imgsz": "[640, 640]", "names": `{0: 'a', 1: "b's \u00e9, c: \\"}`}
)

func TestEachLayoutGivesBoxesInThePicture(t *testing.T) {
	const letterboxed = "[FP32[1 3 640 640]] top 0.447 middle 1"
	for name, c := range map[string]struct {
		detector
		input, boxes string
	}{
		"YOLOv5": {detector{inputs: square, outputs: gives(v5)}, letterboxed,
			"1 0.90 at 100,100 200x200; 0 0.70 at 120,100 200x200; 0 0.60 at 1220,580 60x60"},
		"YOLOv5, with thresholds": {detector{Settings: model.Settings{Score: 0.75, Overlap: 0.9}, inputs: square, outputs: gives(v5)}, letterboxed,
			"1 0.90 at 100,100 200x200; 1 0.80 at 120,100 200x200"},
		"YOLOv8": {detector{inputs: square, outputs: gives(v8), labels: 2}, letterboxed, "1 0.90 at 100,100 200x200; 1 0.30 at 160,100 200x200"},
		"YOLOv8, of any size": {
			detector{inputs: takes(-1, 3, -1, -1), outputs: gives(v8), declared: gives(floats("output0", nil, -1, -1, -1)), metadata: names},
			letterboxed, `1b's é, c: \ 0.90 at 100,100 200x200; 1b's é, c: \ 0.30 at 160,100 200x200`,
		},
		"YOLOv8, with keypoints": {detector{inputs: square, outputs: gives(pose), metadata: map[string]string{"stride": "32", "names": "['person']"}},
			letterboxed, "0person 0.90 at 100,100 200x200"},
		"end to end": {detector{inputs: square, outputs: gives(endToEnd)}, letterboxed, "1 0.90 at 100,100 200x200; 1 0.30 at 104,100 196x200"},
		"YOLOX":      {detector{inputs: square, outputs: gives(cells)}, "[FP32[1 3 640 640]] top 0 middle 0", "1 0.90 at 144,88 64x32"},
		"YOLOX, decoded": {detector{Settings: model.Settings{Layout: model.YOLOX, Order: "rgb"}, inputs: square, outputs: gives(decodedCells)},
			"[FP32[1 3 640 640]] top 255 middle 255", "1 0.90 at 100,100 200x200"},
		"TensorFlow's SSD": {detector{
			inputs: []tensor.Tensor{{Type: tensor.Uint8, Shape: []int64{-1, -1, -1, 3}}},
			outputs: gives(floats("detection_boxes:0", []float32{0.5, 0.25, 0.75, 1, 0, 0, 1, 1}, 1, 2, 4),
				floats("detection_classes:0", []float32{18, 1}, 1, 2),
				floats("detection_scores:0", []float32{0.8, 0.4}, 1, 2), floats("num_detections:0", []float32{2}, 1)),
		}, "[UINT8[1 640 1280 3]] top 255 middle 255", "18 0.80 at 320,320 960x160"},
		"the SSD on ResNet": {detector{inputs: takes(1, 3, 1200, 1200), outputs: gives(
			floats("bboxes", []float32{0.5, 0.25, 0.75, 1}, 1, 1, 4), wholes("labels", []int64{80}, 1, 1), floats("scores", []float32{0.8}, 1, 1)), labels: 80,
		}, "[FP32[1 3 1200 1200]] top 2.25 middle 2.25", "80 0.80 at 640,160 320x480"},
		"pytorch-ssd": {detector{inputs: takes(1, 3, 300, 300), outputs: gives(
			table("scores", 3000, []float32{0.98, 0.01, 0.01}, rows{5: {0.1, 0.1, 0.8}, 6: {0.3, 0, 0.7}}),
			table("boxes", 3000, []float32{0.5, 0.25, 0.75, 1}, nil)),
		}, "[FP32[1 3 300 300]] top 1 middle 1", "2 0.80 at 640,160 320x480"},
		"torchvision": {detector{Settings: model.Settings{Layout: model.SSDTorchvision}, inputs: takes(1, 3, 320, 320), outputs: torchvision},
			"[FP32[1 3 320 320]] top 1 middle 1", "3 0.90 at 40,40 400x400"},
		"DETR": {detector{inputs: append(takes(1, 3, -1, -1), wholes("pixel_mask", nil, -1, 64, 64)), outputs: queries},
			"[FP32[1 3 666 1333] INT64[1 64 64]] top 2.25 middle 2.25", "1 0.84 at 160,160 320x320"},
		"RT-DETR": {detector{Settings: model.Settings{Layout: model.RTDETR}, inputs: takes(-1, 3, -1, -1), outputs: moreQueries},
			"[FP32[1 3 640 640]] top 1 middle 1", "1 0.88 at 160,160 320x320; 0 0.73 at 160,160 320x320"},
	} {
		if input, boxes, err := c.run(); input != c.input || boxes != c.boxes || err != nil {
			t.Errorf("%s: got %q and %q (%v), want %q and %q", name, input, boxes, err, c.input, c.boxes)
		}
	}
}

func TestADoubtfulDetectorIsRefused(t *testing.T) {
	as := func(layout string) model.Settings { return model.Settings{Layout: layout} }
	nan := float32(math.NaN())
	for _, c := range []struct {
		detector
		want string
	}{
		{detector{outputs: gives(decodedCells)}, "set layout to yolox, or for YOLOv6 to yolov5"},
		{detector{outputs: moreQueries}, "set layout to detr or rt-detr"},
		{detector{outputs: queries, labels: 3}, "set layout to detr or rt-detr"},
		{detector{outputs: torchvision}, "set layout to one of"},
		{detector{outputs: gives(transposed(v8)), Settings: as(model.YOLOv8)}, "its shape is another"},
		{detector{outputs: gives(v8, floats("output1", nil, 1, 32, 160, 160))}, "meaning is not plain"},
		{detector{outputs: gives(floats("out", nil, 1, 77, 33)), Settings: model.Settings{Result: model.Boxes}}, "set layout to one of"},
		{detector{outputs: gives(pose)}, "scores are not from 0 to 1"},
		{detector{outputs: gives(v8), metadata: map[string]string{"stride": "32", "names": "['a']", "task": "obb"}}, `task "obb"`},
		{detector{outputs: gives(v8), labels: 80}, "2 classes, and 80 labels"},
		{detector{outputs: gives(endToEnd), labels: 1}, "the class 1, and 1 labels"},
		{detector{outputs: gives(cells), Settings: as(model.YOLOv5)}, "not in pixels"},
		{detector{outputs: gives(v5), Settings: as(model.YOLOX)}, "its shape is another"},
		{detector{outputs: gives(v5), Settings: as(model.DETR)}, "needs an output logits"},
		{detector{outputs: gives(table("out", 300, []float32{0.5, 0.5, 0.2, 0.2, 0.9, 1}, nil))}, "not in pixels"},
		{detector{outputs: gives(table("out", 300, []float32{50, 50, 90, 90, 0.9, 0.5}, nil))}, "not whole numbers"},
		{detector{outputs: gives(table("out", 300, []float32{50, 50, 90, 90, nan, 0}, nil))}, "not all numbers"},
		{detector{outputs: gives(table("scores", 9, []float32{3, -1}, nil), table("boxes", 9, make([]float32, 4), nil)), Settings: as(model.SSDPyTorch)},
			"do not add up to 1"},
	} {
		c.inputs = square
		if _, boxes, err := c.run(); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%v: got %q (%v), want %q", c.outputs, boxes, err, c.want)
		}
	}
}

func TestBoxesAreBounded(t *testing.T) {
	crowd := table("out", 1000, []float32{50, 210, 150, 310, 0.9, 1}, nil)
	if _, boxes, err := (detector{inputs: square, outputs: gives(crowd)}).run(); strings.Count(boxes, " at ") != maxBoxes {
		t.Errorf("got %d boxes (%v)", strings.Count(boxes, " at "), err)
	}
}

// A model's outputs are whatever its maker chose, so no shape or value may crash the worker.
func FuzzBoxes(f *testing.F) {
	for i := range model.Layouts {
		f.Add(byte(i), byte(21), byte(6), tensor.FromFloats([]float32{20, 20, 0.5, 1, 0.9, 1}).Data)
	}
	f.Fuzz(func(t *testing.T, kind, count, columns byte, data []byte) {
		r := &Recipe{Settings: model.Settings{Layout: model.Layouts[int(kind&15)%len(model.Layouts)], Score: 0.25}, named: true}
		var outputs []tensor.Tensor
		for i := range layouts[r.Layout].outputs {
			width := []int64{int64(columns), 4, 1}[(i+int(kind>>4))%3]
			output := tensor.Tensor{Type: tensor.Float32, Shape: []int64{1, int64(count), width}, Data: make([]byte, 4*int64(count)*width)}
			for at := 0; at < len(output.Data) && len(data) > 0; at += len(data) {
				copy(output.Data[at:], data)
			}
			outputs = append(outputs, output)
		}
		whole, input := image.Rect(0, 0, 100, 50), image.Rect(0, 0, 32, 32)
		found, err := r.Boxes(outputs, Placement{whole, image.Rect(0, 8, 32, 24), input})
		if err != nil {
			return
		}
		for _, b := range found.Boxes {
			if box := image.Rect(b.X, b.Y, b.X+b.Width, b.Y+b.Height); box.Empty() || !box.In(whole) {
				t.Errorf("%+v is not in the picture", b)
			}
		}
	})
}
