package accel

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/hutch/hutch/accel/internal/ipc"
	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/accel/tensor"
)

func TestLabelsMayLeaveOutTheBackground(t *testing.T) {
	found := &ipc.Findings{Kind: model.Boxes, FirstClass: 1, LastCOCO: 90, Boxes: []tensor.Box{{Index: 2}}}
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

func TestEachLayoutTakesOnlyItsOwnListOfCOCO(t *testing.T) {
	lists := map[int][]string{80: slices.Repeat([]string{"thing"}, 80), 90: slices.Repeat([]string{"thing"}, 90)}
	lists[80][0], lists[80][11] = "person", "stop sign"
	lists[90][0], lists[90][12] = "Person", "Stop Sign"
	for last, c := range map[int]struct{ stopSign, other int }{80: {12, 90}, 90: {13, 80}} {
		found := &ipc.Findings{Kind: model.Boxes, FirstClass: 1, LastCOCO: last, Boxes: []tensor.Box{{Index: c.stopSign}}}
		for _, background := range [][]string{nil, {"???"}} {
			equal(t, "with its own list", strings.ToLower(must(applyLabels(found, slices.Concat(background, lists[last]))).Boxes[0].Label), "stop sign")
			_, err := applyLabels(found, slices.Concat(background, lists[c.other]))
			failsWith(t, err, syscall.EINVAL, fmt.Sprint("give it the list of ", last))
		}
	}
}
