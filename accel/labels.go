package accel

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/hutch/hutch/accel/internal/ipc"
	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/accel/tensor"
)

// applyLabels turns the worker's indices into text. A class that has no label is named by its number.
func applyLabels(found *ipc.Findings, labels []string) *tensor.Result {
	label := func(index int, otherwise string) string {
		if index < 0 || index >= len(labels) {
			return otherwise
		}
		return labels[index]
	}
	result := &tensor.Result{Text: found.Text, Classes: found.Classes}
	for i, class := range result.Classes {
		result.Classes[i].Label = label(class.Index, strconv.Itoa(class.Index))
	}
	var page strings.Builder
	separator := " "
	for _, region := range found.Regions {
		var letters strings.Builder
		for _, letter := range region.Letters {
			letters.WriteString(label(letter, " "))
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
		result.Text = result.Classes[0].Label
	} else if page.Len() > 0 {
		result.Text = page.String()[1:]
	}
	return result
}
