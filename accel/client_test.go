package accel

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/hutch/hutch/accel/client"
	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/accel/tensor"
	"github.com/hutch/hutch/internal/testpeer"
)

func TestTheGoClient(t *testing.T) {
	// The environment is set before any test runs beside this one: C libraries read it without a lock.
	socket := must(os.MkdirTemp("", "client")) + "/socket"
	defer os.RemoveAll(filepath.Dir(socket))
	check(os.Setenv("VACCEL_RPC_ADDRESS", "unix://"+socket))
	b := newBoard(t)
	b.options.MaxCall = 20 << 20
	b.declareFile("yolo", testpeer.Detector(), model.Settings{})
	k := b.task("sums", "lines", "yolo")
	check(os.Symlink(k.listen(), socket))
	_, err := client.Open("line")
	equal(t, "an ungranted model is EACCES", errors.Is(err, syscall.EACCES), true)

	lines, sums := must(client.Open("lines")), must(client.Open("sums"))
	equal(t, "regions", len(must(lines.Detect(pagePicture)).Regions), 2)
	_, err = lines.Classify(make([]byte, b.options.MaxCall))
	failsWith(t, err, syscall.E2BIG, "limits.infer_call")

	yolo := must(client.Open("yolo"))
	found, raw := must(yolo.Detect(street)), must(yolo.Raw(street))
	equal(t, "box", found.Boxes[0], tensor.Box{Index: 1, Label: "traffic light", Score: 0.9, X: 100, Y: 40, Width: 200, Height: 120})
	equal(t, "raw output", raw.Outputs[0].Name+" "+raw.Outputs[0].String(), "output0 FP32[1 6 84]")
	x, y := raw.Placement.ToPicture(float64(raw.Outputs[0].Floats()[1]), float64(raw.Outputs[0].Floats()[84+1]))
	equal(t, "the middle of that box", [2]float64{x, y}, [2]float64{200, 100})
	_, err = yolo.Raw(street, "masks")
	failsWith(t, err, syscall.EINVAL, "no output")

	// Past what ttrpc allows in a frame, and then past what the relay keeps.
	for _, size := range []int{3 << 20, 9 << 20} {
		k.restore()
		a := tensor.Tensor{Type: tensor.Float32, Shape: []int64{int64(size / 8), 2}, Data: bytes.Repeat(floats(1, 2), size/8)}
		outputs := must(sums.Run(2, a, a))
		equal(t, "sum", bytes.Equal(outputs[0].Data, bytes.Repeat(floats(2, 4), size/8)), true)
		equal(t, "difference", bytes.Equal(outputs[1].Data, make([]byte, size)), true)
	}
	check(errors.Join(lines.Close(), yolo.Close(), sums.Close()))
}
