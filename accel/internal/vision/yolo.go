package vision

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
)

// Several families give outputs of the same shape. So each decoder also checks that the values are of the kind that it expects.
var (
	errNotProbabilities = errors.New("its scores are not from 0 to 1 (check its layout, or ask for raw tensors)")
	errNotPixels        = errors.New("its boxes are not in pixels (check its layout, or ask for raw tensors)")
	errShape            = errors.New("its shape is another (check its layout, or ask for raw tensors)")
)

// isProbability allows for rounding, and leaves NaN to a later check.
func isProbability(score float32) bool { return !(score < -0.001 || score > 1.001) }

// classesAmong says how many of the values after a box are classes. In a model that also gives masks or keypoints, those follow.
func (d *detection) classesAmong(values int) (int, error) {
	classes := values
	if d.metadata.yolo {
		classes = min(len(d.metadata.labels), values)
	}
	if values < 1 {
		return 0, errShape
	}
	return classes, d.checkLabels(classes)
}

func (d *detection) checkLabels(classes int) error {
	if d.labels > 0 && d.labels != classes {
		return fmt.Errorf("it has %d classes, and %d labels (give it one for each)", classes, d.labels)
	}
	return nil
}

// centresArePixels tells pixels from shares of the input, and from offsets within a cell. It looks at all candidates, whose centres
// cover the input whatever the picture shows.
func (d *detection) centresArePixels(values []float32, count, stride int) bool {
	sum := 0.0
	for i := range count {
		sum += float64(values[i*stride])
	}
	return !(sum/float64(count) < float64(d.width)/8)
}

// yolov5 has a row for each candidate: its centre and size, the probability of an object, and that of each class.
func (d *detection) yolov5(outputs []matrix) error {
	m := outputs[0]
	if m.columns > 5 && !d.centresArePixels(m.values, m.rows, m.columns) {
		return errNotPixels
	}
	return d.objectRows(m, func(_ int, row []float32) corners { return around(row[0], row[1], row[2], row[3]) })
}

func (d *detection) objectRows(m matrix, box func(i int, row []float32) corners) error {
	classes, err := d.classesAmong(m.columns - 5)
	if err != nil {
		return err
	}
	for i := range m.rows {
		row := m.row(i)
		if !isProbability(row[4]) || !isProbability(row[5]) {
			return errNotProbabilities
		}
		if !d.passes(row[4]) {
			continue
		}
		class := best(row[5:][:classes])
		if !isProbability(row[5+class]) {
			return errNotProbabilities
		}
		if score := row[4] * row[5+class]; d.passes(score) {
			d.add(box(i, row), class, score)
		}
	}
	return nil
}

// yolox has the rows of YOLOv5, one for each cell of its grids. Unless it was exported with --decode_in_inference, a box is relative
// to its cell.
func (d *detection) yolox(outputs []matrix) error {
	m, width, height := outputs[0], int(d.width), int(d.height)
	strides := stridesFor(m.rows, width, height)
	switch {
	case strides == nil || m.columns <= 5:
		return errShape
	case d.centresArePixels(m.values, m.rows, m.columns) && d.named:
		return d.yolov5(outputs)
	case d.centresArePixels(m.values, m.rows, m.columns):
		return errors.New("its boxes are already in pixels, as those of several families are (set layout to yolox, or for YOLOv6 to yolov5)")
	}
	return d.objectRows(m, func(cell int, row []float32) corners {
		rest := strides
		for ; cell >= (width/rest[0])*(height/rest[0]); rest = rest[1:] {
			cell -= (width / rest[0]) * (height / rest[0])
		}
		stride, across := float32(rest[0]), width/rest[0]
		return around((row[0]+float32(cell%across))*stride, (row[1]+float32(cell/across))*stride, exp(row[2])*stride, exp(row[3])*stride)
	})
}

func exp(value float32) float32 { return float32(math.Exp(float64(value))) }

// yolov8 has a column for each candidate: its centre and size, and the probability of each class.
func (d *detection) yolov8(outputs []matrix) error {
	m := outputs[0]
	if m.columns == 0 || m.rows > m.columns && stridesFor(m.columns, int(d.width), int(d.height)) == nil {
		return errShape
	}
	classes, err := d.classesAmong(m.rows - 4)
	if err != nil {
		return err
	}
	if !d.centresArePixels(m.values, m.columns, 1) {
		return errNotPixels
	}
	scores, bestClass := slices.Clone(m.row(4)), make([]int, m.columns)
	for class := 1; class < classes; class++ {
		for i, score := range m.row(4 + class) {
			if !(score <= scores[i]) && scores[i] == scores[i] {
				scores[i], bestClass[i] = score, class
			}
		}
	}
	for i, score := range scores {
		if !isProbability(score) {
			return errNotProbabilities
		}
		if d.passes(score) {
			d.add(around(m.row(0)[i], m.row(1)[i], m.row(2)[i], m.row(3)[i]), bestClass[i], score)
		}
	}
	return nil
}

// endToEnd has a row for each box that the model has chosen: its corners, its score and its class.
func (d *detection) endToEnd(outputs []matrix) error {
	const largestShare = 2 // a box may overhang the input
	m := outputs[0]
	if m.columns < 6 || m.columns > 6 && !d.metadata.yolo {
		return errShape
	}
	if len(d.metadata.labels) > 0 {
		if err := d.checkLabels(len(d.metadata.labels)); err != nil {
			return err
		}
	}
	reach := float32(0)
	for i := range m.rows {
		row := m.row(i)
		reach = max(reach, row[2], row[3])
		if !isProbability(row[4]) {
			return errNotProbabilities
		}
		class, err := d.class(row[5])
		if err != nil {
			return err
		}
		if d.passes(row[4]) {
			d.add(corners{row[0], row[1], row[2], row[3]}, class, row[4])
		}
	}
	if reach > 0 && reach < largestShare {
		return errNotPixels
	}
	return nil
}

// class reads a class's number.
func (d *detection) class(number float32) (int, error) {
	const most = 1 << 24
	switch {
	case !(number >= 0 && number < most) || number != float32(int(number)):
		return 0, errors.New("its classes are not whole numbers (check its layout, or ask for raw tensors)")
	case int(number) >= cmp.Or(d.labels, most)+d.firstClass:
		return 0, fmt.Errorf("it has the class %d, and %d labels (give it one for each)", int(number), d.labels)
	}
	return int(number), nil
}
