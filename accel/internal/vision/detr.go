package vision

import "slices"

// detr has for each query the logits of the classes and then of no object, and a box's centre and size in shares of the input.
func (d *detection) detr(outputs []matrix) error {
	logits := outputs[0]
	if err := d.checkQueries(outputs, logits.columns-1); err != nil {
		return err
	}
	for i := range logits.rows {
		row, sum := logits.row(i), float32(0)
		class, most := best(row[:len(row)-1]), slices.Max(row)
		for _, logit := range row {
			sum += exp(logit - most)
		}
		if score := exp(row[class]-most) / sum; d.passes(score) {
			d.add(d.queryBox(outputs[1].row(i)), class, score)
		}
	}
	return d.checkNearInput()
}

// rtDETR has the outputs of DETR, but no class for no object. Each class is judged by itself, so a box can have several.
func (d *detection) rtDETR(outputs []matrix) error {
	logits := outputs[0]
	if err := d.checkQueries(outputs, logits.columns); err != nil {
		return err
	}
	for i := range logits.rows {
		for class, logit := range logits.row(i) {
			if score := 1 / (1 + exp(-logit)); d.passes(score) {
				d.add(d.queryBox(outputs[1].row(i)), class, score)
			}
		}
	}
	return d.checkNearInput()
}

func (d *detection) checkQueries(outputs []matrix, classes int) error {
	if classes < 1 || outputs[1].columns != 4 || outputs[0].rows != outputs[1].rows {
		return errShape
	}
	return d.checkLabels(classes)
}

func (d *detection) queryBox(box []float32) corners {
	return d.scaled(around(box[0], box[1], box[2], box[3]))
}
