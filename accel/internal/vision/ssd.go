package vision

import (
	"errors"
	"math"
)

// ssdTensorFlow lists boxes as top, left, bottom and right, in shares of the input. Past its count, the scores are 0.
func (d *detection) ssdTensorFlow(outputs []matrix) error {
	return d.listed(outputs, func(c []float32) corners { return d.scaled(corners{c[1], c[0], c[3], c[2]}) })
}

func (d *detection) ssdResNet(outputs []matrix) error {
	return d.listed(outputs, func(c []float32) corners { return d.scaled(corners{c[0], c[1], c[2], c[3]}) })
}

func (d *detection) ssdTorchvision(outputs []matrix) error {
	return d.listed(outputs, func(c []float32) corners { return corners{c[0], c[1], c[2], c[3]} })
}

var errNotShares = errors.New("its boxes are not in shares of the picture (check its layout, or ask for raw tensors)")

// listed reads the boxes that a model has chosen, with their scores and their classes, which start at 1.
func (d *detection) listed(outputs []matrix, box func([]float32) corners) error {
	boxes, scores, classes := outputs[0], outputs[1].values, outputs[2].values
	if boxes.columns != 4 || len(scores) != boxes.rows || len(classes) != boxes.rows {
		return errShape
	}
	for i, score := range scores {
		if !isProbability(score) {
			return errNotProbabilities
		}
		if !d.passes(score) {
			continue
		}
		class, err := d.class(classes[i])
		if err != nil {
			return err
		}
		d.add(box(boxes.row(i)), class, score)
	}
	return d.checkNearInput()
}

// checkNearInput notices pixels that were taken for shares.
func (d *detection) checkNearInput() error {
	const farthest = 4
	for _, c := range d.found {
		if c.right > farthest*d.width || c.bottom > farthest*d.height {
			return errNotShares
		}
	}
	return nil
}

// ssdPyTorch has for each candidate the probability of the background and of each class, and its corners in shares of the input.
func (d *detection) ssdPyTorch(outputs []matrix) error {
	scores, boxes := outputs[0], outputs[1]
	if boxes.columns != 4 || scores.rows != boxes.rows || scores.columns < 2 {
		return errShape
	}
	if d.labels != scores.columns-1 {
		d.firstClass = 0
		if err := d.checkLabels(scores.columns); err != nil {
			return err
		}
	}
	for i := range scores.rows {
		c, sum := boxes.row(i), float32(0)
		for class, score := range scores.row(i) {
			sum += score
			if class > 0 && d.passes(score) {
				d.add(d.scaled(corners{c[0], c[1], c[2], c[3]}), class, score)
			}
		}
		if math.Abs(float64(sum)-1) > 0.02 {
			return errors.New("its scores do not add up to 1 (export it with is_test=True, or check its layout)")
		}
	}
	return d.checkNearInput()
}
