//go:build models

package accel

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/accel/tensor"
)

// realModels is where scripts/real-models/prepare.py puts the exports, and what each model's own code gives.
var realModels = must(filepath.Abs("../.cache/real-models"))

func readReference[T any](t *testing.T, name string) (reference T) {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(realModels, name, "reference.json"))
	if err != nil {
		t.Fatalf("%v (run: make real-models)", err)
	}
	check(json.Unmarshal(content, &reference))
	return reference
}

func photograph(name string) []byte {
	return must(os.ReadFile(filepath.Join(realModels, "photos", name)))
}

// realBoard has one model, which is declared with nothing but its file.
func realBoard(t *testing.T, name, file string) *board {
	b := newBoard(t)
	b.options.Memory, b.options.Timeout = 4<<30, 10*waitLimit
	b.declared[name] = model.Settings{File: filepath.Join(realModels, name, file), Format: model.ONNX}
	return b
}

type finding struct {
	Index   int
	Label   string
	Score   float64
	Corners [4]float64
}

// findings fails the test if there are none, since it would then compare nothing.
func findings(t *testing.T, name string) map[string][]finding {
	reference, count := readReference[map[string][]finding](t, name), 0
	for _, each := range reference {
		count += len(each)
	}
	if count == 0 {
		t.Fatal("the reference found nothing")
	}
	return reference
}

func TestRealModelsGetThePixelsOfPillowAndOpenCV(t *testing.T) {
	const onnxUint8 = 2
	anySize := []any{1, pb(1, 1), 1, pb(2, "h"), 1, pb(2, "w"), 1, pb(1, 3)}
	mirror := onnxModel(1, pb(1, "in", 2, "out", 4, "Identity"), 11, onnxValue("in", onnxUint8, anySize...), 12, onnxValue("out", onnxUint8, anySize...))
	b := newBoard(t)
	for name, cases := range readReference[map[string][]struct{ Resample, Size, File string }](t, "photos") {
		for _, c := range cases {
			b.declareFile("mirror", mirror, model.Settings{Size: c.Size, Resample: c.Resample})
			got, want := must(b.call("mirror", Call{Op: Raw, Picture: photograph(name)})).Outputs[0].Data, photograph(c.File)
			equal(t, "bytes", len(got), len(want))
			sum, most := 0.0, 0.0
			for i := range want {
				difference := math.Abs(float64(got[i]) - float64(want[i]))
				sum, most = sum+difference, max(most, difference)
			}
			// Go spreads a WebP's colour without blending. All else is exact.
			allowed := map[string]struct{ mean, most float64 }{"lossy.webp": {1.2, 40}}[name]
			if mean := sum / float64(len(want)); mean > allowed.mean || most > allowed.most {
				t.Errorf("%s: the mean difference is %.3f, and the largest %v", c.File, mean, most)
			}
		}
	}
}

func TestRealModelsClassify(t *testing.T) {
	const tolerance = 1e-4
	for _, name := range []string{"resnet-50", "resnet18"} {
		t.Run(name, func(t *testing.T) {
			b := realBoard(t, name, "model.onnx")
			for photo, want := range findings(t, name) {
				got, most := must(b.call(name, Call{Op: Classify, Picture: photograph(photo)})).Result.Classes, 0.0
				for i, class := range got {
					most = max(most, math.Abs(float64(class.Score)-want[i].Score))
				}
				t.Logf("%s: %s, %.3f; the scores differ by at most %.6f", photo, got[0].Label, got[0].Score, most)
				if got[0].Index != want[0].Index || got[0].Label != want[0].Label || most > tolerance {
					t.Errorf("%s: got %v, want %v", photo, got, want)
				}
			}
		})
	}
}

func TestRealModelsDetect(t *testing.T) {
	const pixels, score = 1, 0.002
	for _, name := range []string{"detr", "yolov8", "yolo11-pose", "yolo26"} {
		t.Run(name, func(t *testing.T) {
			b := realBoard(t, name, "model.onnx")
			for photo, want := range findings(t, name) {
				got := must(b.call(name, Call{Op: Detect, Picture: photograph(photo)})).Result
				t.Logf("%s: %d boxes, of which the best is %s", photo, len(got.Boxes), strings.Split(got.Text, "\n")[0])
				equal(t, photo+": boxes", len(got.Boxes), len(want))
				for _, w := range want {
					if !slices.ContainsFunc(got.Boxes, func(g tensor.Box) bool {
						far := 0.0
						for i, edge := range []int{g.X, g.Y, g.X + g.Width, g.Y + g.Height} {
							far = max(far, math.Abs(float64(edge)-w.Corners[i]))
						}
						return g.Index == w.Index && g.Label == w.Label && far <= pixels && math.Abs(float64(g.Score)-w.Score) <= score
					}) {
						t.Errorf("%s: %v is not among %.300s", photo, w, fmt.Sprint(got.Boxes))
						break
					}
				}
			}
		})
	}
}

func TestRealModelsEmbed(t *testing.T) {
	b := realBoard(t, "minilm", "onnx/model.onnx")
	want := readReference[struct {
		Inputs map[string][][]int64
		States []float64
	}](t, "minilm")
	call := Call{Op: Tensors}
	for name, rows := range want.Inputs {
		call.Inputs = append(call.Inputs, tensor.Tensor{
			Name: name, Type: tensor.Int64, Shape: []int64{int64(len(rows)), int64(len(rows[0]))},
			Data: must(binary.Append(nil, binary.LittleEndian, slices.Concat(rows...))),
		})
	}
	got, most := must(b.call("minilm", call)).Outputs[0].Floats(), 0.0
	equal(t, "values", len(got), len(want.States))
	for i, value := range want.States {
		most = max(most, math.Abs(float64(got[i])-value))
	}
	t.Logf("the %d values differ by at most %.2g", len(got), most)
	equal(t, "they are PyTorch's", most < 1e-4, true)
}
