package accel

import (
	"slices"
	"syscall"
	"testing"

	"github.com/hutch/hutch/accel/internal/ipc"
	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/accel/tensor"
)

func TestLabelsMayLeaveOutTheBackground(t *testing.T) {
	found := &ipc.Findings{Kind: model.Boxes, FirstClass: 1, SparseCOCO: true, Boxes: []tensor.Box{{Index: 2}}}
	for _, labels := range [][]string{{"cat", "dog"}, {"__background__", "cat", "dog"}, {"BACKGROUND", "cat", "dog"}, {"", "cat", "dog"}} {
		equal(t, labels[0], must(applyLabels(found, labels)).Boxes[0].Label, "dog")
	}
	equal(t, "without labels", must(applyLabels(found, nil)).Boxes[0].Label, "2")

	dense := slices.Repeat([]string{"thing"}, 80)
	dense[0], dense[11] = "person", "stop sign"
	for _, labels := range [][]string{dense, append([]string{"background"}, dense...)} {
		_, err := applyLabels(found, labels)
		failsWith(t, err, syscall.EINVAL, "the list of 80")
	}
}
