package vision

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/jpeg"
	"image/png"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/hutch/hutch/accel/internal/ipc"
	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/accel/tensor"
)

func TestPicturesBecomeInputs(t *testing.T) {
	picture := image.NewNRGBA(image.Rect(0, 0, 3, 1)) // red, blue, and transparent
	picture.Set(0, 0, color.NRGBA{255, 0, 0, 255})
	picture.Set(1, 0, color.NRGBA{0, 0, 255, 255})
	for _, c := range []struct {
		settings model.Settings
		typ      tensor.Type
		shape    []int64
		want     string
	}{
		{model.Settings{Mean: zero, Std: one}, tensor.Float32, []int64{1, 3, 1, 3}, "FP32[1 3 1 3] [1 0 1 0 0 1 0 1 1]"},
		{model.Settings{Mean: half, Std: half, Order: "bgr", Size: "3x1"}, tensor.Float32, []int64{-1, 3, -1, -1}, "FP32[1 3 1 3] [-1 1 1 -1 -1 1 1 -1 1]"},
		{model.Settings{Size: "3x1"}, tensor.Uint8, []int64{1, -1, -1, 3}, "UINT8[1 1 3 3] [255 0 0 0 0 255 255 255 255]"},
		{model.Settings{Fit: "crop"}, tensor.Uint8, []int64{1, 3, 1, 1}, "UINT8[1 3 1 1] [0 0 255]"},
		{model.Settings{Fit: "letterbox"}, tensor.Uint8, []int64{1, 1, 3, 3}, "UINT8[1 1 3 3] [114 114 114 76 29 255 114 114 114]"},
		{model.Settings{Crop: 0.33}, tensor.Uint8, []int64{1, 3, 1, 1}, "UINT8[1 3 1 1] [0 0 255]"},
		{model.Settings{Mean: half, Std: one}, tensor.Float16, []int64{1, 1, 1, 3}, "FP16[1 1 1 3] [-0.2019043 -0.38623047 0.5]"},
		{model.Settings{Fit: "pad"}, tensor.Uint8, []int64{1, 1, 2, 3}, "UINT8[1 1 2 3] [76 29 255 0 0 0]"},
	} {
		signature := ipc.Signature{Inputs: []tensor.Tensor{{Type: c.typ, Shape: c.shape}}, Outputs: []tensor.Tensor{{Shape: []int64{1, 5}}}}
		recipe, err := NewRecipe(ipc.Use{Settings: c.settings}, signature, Metadata{})
		if err != nil {
			t.Fatal(err)
		}
		inputs, _ := recipe.Prepare(pictureOf(picture), picture.Rect)
		input := inputs[0]
		got := fmt.Sprintf("%v %v", input, input.Data)
		if c.typ != tensor.Uint8 {
			got = fmt.Sprint(input, " ", input.AsFloats())
		}
		if got != c.want {
			t.Errorf("%+v: got %s, want %s", c.settings, got, c.want)
		}
	}
}

// The rectangles are those of torchvision, timm, Transformers, Ultralytics and YOLOX.
func TestAPictureLiesWhereItsModelsOwnCodePutsIt(t *testing.T) {
	for want, s := range map[string]model.Settings{
		"(-64,-6)-(289,229) in (224,224)":  {Size: "224x224", Crop: 0.95},
		"(-64,-5)-(289,230) in (224,224)":  {Size: "224x224", Crop: 0.95, Fit: model.CropFloor},
		"(-62,-4)-(286,228) in (224,224)":  {Size: "224x224", Crop: 224.0 / 232},
		"(-16,-16)-(240,240) in (224,224)": {Size: "224x224", Crop: 0.875, Fit: model.Stretch},
		"(0,107)-(640,533) in (640,640)":   {Layout: model.YOLOv8},
		"(0,0)-(640,425) in (640,640)":     {Layout: model.YOLOX},
		"(0,0)-(1202,800) in (1202,800)":   {Size: "1333x800", Fit: model.Within},
	} {
		r, err := NewRecipe(ipc.Use{Settings: s}, ipc.Signature{Inputs: takes(1, 3, -1, -1), Outputs: takes(1, 5)}, Metadata{})
		if err != nil {
			t.Fatal(err)
		}
		if p := r.place(image.Rect(0, 0, 451, 300)); fmt.Sprint(p.to, " in ", p.input.Max) != want {
			t.Errorf("%+v: got %v in %v, want %s", s, p.to, p.input.Max, want)
		}
	}
}

func TestUltralyticsClassifiersArePreparedAsTheirOwnCodeDoes(t *testing.T) {
	for task, want := range map[string]string{
		"":         "size 224x224, fit crop, resample opencv, order rgb, mean [0.485 0.456 0.406], std [0.229 0.224 0.225]", // YOLOv5
		"classify": "size 224x224, fit crop, resample bilinear, order rgb, mean [0], std [1]",
	} {
		noted := map[string]string{"task": task, "stride": "32", "names": "{0: 'cat', 1: 'dog'}"}
		metadata := ReadMetadata(func(key string) string { return noted[key] })
		r, err := NewRecipe(ipc.Use{}, ipc.Signature{Inputs: takes(1, 3, -1, -1), Outputs: takes(1, 2)}, metadata)
		if err != nil || !strings.Contains(r.String(), want) {
			t.Errorf("task %q: got %v (%v), want %s", task, r, err, want)
		}
	}
}

func TestAVeryLongPictureIsRefused(t *testing.T) {
	for size, refused := range map[image.Point]bool{{1, 65535}: false, {1, 65536}: true, {65536, 1}: true} {
		var file bytes.Buffer
		if err := png.Encode(&file, image.NewGray(image.Rectangle{Max: size})); err != nil {
			t.Fatal(err)
		}
		if _, err := Decode(file.Bytes(), 1<<20); (err != nil) != refused || refused && !errors.Is(err, syscall.E2BIG) {
			t.Errorf("%v: got %v", size, err)
		}
	}
}

// photo is a JPEG of 32x16 pixels that is white at its top left, with an Exif orientation.
func photo(t testing.TB, orientation byte) []byte {
	picture := image.NewGray(image.Rect(0, 0, 32, 16))
	draw.Draw(picture, image.Rect(0, 0, 8, 8), image.White, image.Point{}, draw.Src)
	var file bytes.Buffer
	if err := jpeg.Encode(&file, picture, nil); err != nil {
		t.Fatal(err)
	}
	exif := "\xff\xe1\x00\x1eExif\x00\x00MM\x00\x2a\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00" + string(rune(orientation)) + "\x00\x00"
	return slices.Insert(file.Bytes(), 2, []byte(exif)...)
}

func TestPhotosAreTurnedUpright(t *testing.T) {
	for orientation, white := range map[byte]image.Point{1: {0, 0}, 2: {31, 0}, 3: {31, 15}, 4: {0, 15}, 5: {0, 0}, 6: {15, 0}, 7: {15, 31}, 8: {0, 31}} {
		picture, err := Decode(photo(t, orientation), 512)
		if err != nil {
			t.Fatal(err)
		}
		whole := picture.Bounds()
		pixels := picture.resample(Placement{whole, whole, whole}, model.Bicubic)
		if level := pixels[3*(white.Y*whole.Dx()+white.X)]; level < 0xf0 || (whole.Dx() == 16) != (orientation >= 5) {
			t.Errorf("orientation %d: %v has %#x at %v", orientation, picture.Bounds(), level, white)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(photo(f, 6))
	f.Fuzz(func(t *testing.T, file []byte) {
		if picture, err := Decode(file, 4096); err == nil && (picture.Bounds().Empty() || picture.Bounds().Dx()*picture.Bounds().Dy() > 4096) {
			t.Errorf("a picture of %v got through", picture.Bounds())
		}
	})
}

func TestOutputsBecomeFindings(t *testing.T) {
	classes, err := (&Recipe{labels: 3}).Classes(tensor.FromFloats([]float32{-2, 3, 3}, 1, 3))
	if got := fmt.Sprintf("%d %.3f %d %v", classes[0].Index, classes[0].Score, classes[2].Index, err); got != "1 0.498 0 <nil>" {
		t.Errorf("classes from logits: %s", got)
	}
	var steps []float32
	for _, class := range []int{1, 1, 0, 1, 3, 2, 2} {
		steps = append(steps, make([]float32, 4)...)
		steps[len(steps)-4+class] = 0.5
	}
	if got := fmt.Sprint(Letters(tensor.FromFloats(steps, 1, 7, 4), 2)); got != "[0 0 2 1] 0.5 <nil>" {
		t.Errorf("letters: %s", got)
	}

	const side = 40
	probabilities, whole := make([]float32, side*side), image.Rect(0, 0, side, side)
	for _, patch := range []image.Rectangle{image.Rect(25, 4, 33, 12), image.Rect(5, 5, 13, 13), image.Rect(5, 25, 13, 33), image.Rect(30, 30, 31, 31)} {
		for i := range probabilities {
			if image.Pt(i%side, i/side).In(patch) {
				probabilities[i] = 1
			}
		}
	}
	regions, err := Regions(tensor.FromFloats(probabilities, 1, 1, side, side), Placement{image.Rect(0, 0, 2*side, 2*side), whole, whole})
	var got []string
	for _, r := range regions {
		got = append(got, fmt.Sprint(r.X+r.Width/2, r.Y+r.Height/2, r.NewLine))
	}
	if want := []string{"18 18 true", "58 16 false", "18 58 true"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("the middles of regions: got %q (%v), want %q", got, err, want)
	}
}
