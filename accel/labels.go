package accel

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hutch/hutch/accel/internal/ipc"
	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/accel/tensor"
	"github.com/hutch/hutch/internal/errno"
	"github.com/hutch/hutch/internal/text"
)

// takeFindings completes the answer to a call on a picture.
func (a *Answer) takeFindings(found *ipc.Findings, labels []string) (err error) {
	found = cmp.Or(found, new(ipc.Findings))
	a.Placement, a.Recipe = found.Placement, text.Line(text.Clip(found.Recipe, 1024))
	a.Result, err = applyLabels(found, labels)
	return err
}

// applyLabels turns the worker's indices into text. A class that has no label, here or in the model's file, is named by its number.
func applyLabels(found *ipc.Findings, labels []string) (*tensor.Result, error) {
	if found.Kind == model.Boxes {
		return labelBoxes(found, labels)
	}
	result := &tensor.Result{Text: found.Text, Classes: found.Classes}
	for i, class := range result.Classes {
		result.Classes[i].Label = labelAt(labels, class.Index, cmp.Or(class.Label, strconv.Itoa(class.Index)))
	}
	var page strings.Builder
	separator := " "
	for _, region := range found.Regions {
		var letters strings.Builder
		for _, letter := range region.Letters {
			letters.WriteString(labelAt(labels, letter, " "))
		}
		line := strings.TrimSpace(letters.String())
		region.Text = line
		if found.Kind == model.Regions {
			line, separator = fmt.Sprintf("%d %d %d %d %.2f", region.X, region.Y, region.Width, region.Height, region.Score), "\n"
		} else if region.NewLine {
			separator = "\n"
		}
		if line != "" {
			page.WriteString(separator + line)
			result.Regions, separator = append(result.Regions, region.Region), " "
		}
	}
	if len(result.Classes) > 0 {
		result.Text = cmp.Or(result.Classes[0].Label, strconv.Itoa(result.Classes[0].Index))
	} else if page.Len() > 0 {
		result.Text = page.String()[1:]
	}
	return result, nil
}

func labelAt(labels []string, index int, otherwise string) string {
	if index < 0 || index >= len(labels) {
		return otherwise
	}
	return labels[index]
}

// backgroundLabels are what lists of labels call the class 0, where that stands for no object.
var backgroundLabels = []string{"", "background", "bg", "none", "n/a", "???", "unlabeled", "unlabelled"}

// cocoList is 80 or 90 for COCO's labels without or with their gaps, and 0 for others. The wrong list misnames all but the first 11 classes.
func cocoList(labels []string, first int) int {
	has := func(class int, label string) bool { return strings.EqualFold(labelAt(labels, class-first, ""), label) }
	switch last := len(labels) + first - 1; {
	case has(1, "person") && has(12, "stop sign") && last == 80:
		return 80
	case has(1, "person") && has(13, "stop sign") && last >= 90:
		return 90
	}
	return 0
}

func labelBoxes(found *ipc.Findings, labels []string) (*tensor.Result, error) {
	first := found.FirstClass
	if slices.Contains(backgroundLabels, strings.ToLower(strings.Trim(labelAt(labels, 0, ""), "_ "))) {
		first = 0
	}
	if listed := cocoList(labels, first); listed != 0 && found.LastCOCO != 0 && listed != found.LastCOCO {
		return nil, errno.Invalid("its layout numbers COCO's classes up to %d, and its labels are the list of %d (give it the list of %[1]d)",
			found.LastCOCO, listed)
	}
	result := &tensor.Result{Boxes: append([]tensor.Box{}, found.Boxes...)}
	lines := make([]string, len(result.Boxes))
	for i := range result.Boxes {
		box := &result.Boxes[i]
		box.Label = cmp.Or(labelAt(labels, box.Index-first, box.Label), strconv.Itoa(box.Index))
		lines[i] = fmt.Sprintf("%d %d %d %d %.2f %s", box.X, box.Y, box.Width, box.Height, box.Score, box.Label)
	}
	result.Text = strings.Join(lines, "\n")
	return result, nil
}
