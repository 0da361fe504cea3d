package model

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestLabelsWithNumbers(t *testing.T) {
	for file, want := range map[string]string{
		`{"1": "dog", "0": "cat"}`: `["cat" "dog"]`,
		"\ufeff{\r\n\"model_type\": \"detr\", \"id2label\": {\"0\": \"N/A\", \"2\": \"car\"}}":                   `["N/A" "" "car"]`,
		"item {\r\n name: \"/m/01g317\"\r\n id: 1\r\n display_name: \"person\"\r\n}\nitem { id: 3 name: 'car' }": `["" "person" "" "car"]`,
		"{\n[\n\"\n":             `["{" "[" "\""]`,
		`{"model_type": "bert"}`: "JSON without labels",
		`{"0": "cat",}`:          "start as JSON",
		`{"99999999": "cat"}`:    "use 0 to",
		"item { name: 'car' }":   "has no id",
	} {
		labels, err := ParseLabels([]byte(file))
		if got := fmt.Sprintf("%q %v", labels, err); !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", file, got, want)
		}
	}
}

func TestAHuggingFaceFolderGivesSettings(t *testing.T) {
	const (
		classifier = `{"architectures": ["ViTForImageClassification"], "id2label": {"0": "cat", "1": "dog"}}`
		detector   = `{"architectures": ["RTDetrForObjectDetection"], "model_type": "rt_detr", "id2label": {"0": "cat"}, "limit": Infinity}`
		plain      = `"order":"rgb","mean":[0],"std":[1]`
	)
	for _, c := range []struct {
		file, config, preprocessor string
		given                      Settings
		want                       string
	}{
		{"model.onnx", classifier, `{"size": 224, "crop_pct": 0.875, "resample": 3, "image_mean": 0.5, "image_std": [0.25]}`, Settings{},
			`{"result":"classes","size":"224x224","fit":"crop-floor","order":"rgb","mean":[0.5],"std":[0.25],"crop":0.875,"resample":"bicubic"} [cat dog]`},
		{"model.onnx", classifier, `{"size": 224, "crop_pct": 0.875}`, Settings{Fit: Pad, Size: "64x64"},
			`{"result":"classes","size":"64x64","fit":"pad",` + plain + `} [cat dog]`},
		{"onnx/model_int8.onnx", detector, `{"size": {"height": 480, "width": 640}, "do_normalize": false, "image_mean": [1], "image_std": [2]}`,
			Settings{Score: 0.3}, `{"result":"boxes","size":"640x480","fit":"stretch",` + plain + `,"layout":"rt-detr","score":0.3} [cat]`},
		{"model.onnx", "", `{"size": 384, "crop_pct": null, "rescale_factor": null}`, Settings{}, `{"size":"384x384","fit":"stretch",` + plain + `} []`},
		{"model.onnx", "", `{"size": 224, "image_mean": 0.5, "image_std": [0.5, 0.25, 1], "include_top": true}`, Settings{},
			`"mean":[0.5],"std":[0.25,0.0625,1]}`},
		{"model.onnx", "", `{"size": 224, "do_normalize": false, "image_std": 0.5, "include_top": true, "rescale_offset": true}`, Settings{},
			`"mean":[1],"std":[0.5]}`},
		{"model.onnx", "", `{"size": 800, "max_size": 1333}`, Settings{}, `{"size":"1333x800","fit":"within",` + plain + `} []`},
		{"model.onnx", "{}", `{"size": {"shortest_edge": 256}, "crop_size": {"height": 224, "width": 224}}`, Settings{},
			`{"size":"224x224","fit":"crop-floor",` + plain + `,"crop":0.875} []`},
		{"model.onnx", `{"pretrained_cfg": {"input_size": [3, 128, 256], "interpolation": "bicubic", "crop_pct": 0.95}}`, "", Settings{},
			`{"size":"256x128","fit":"crop","order":"rgb","crop":0.95,"resample":"bicubic"} []`},
		{"model.onnx", `{"architectures": ["BertForSequenceClassification"], "id2label": {"0": "bad"}}`, "", Settings{}, "{} []"},
		{"model.onnx", `["another program's"]`, `{"feature_size": 80}`, Settings{}, "{} []"},
		{"birds.onnx", classifier, `{"size": 224}`, Settings{}, "{} []"},
		{"model.onnx", classifier, `{"size": 2`, Settings{}, "preprocessor_config.json: unexpected end"},
	} {
		dir := t.TempDir()
		for name, content := range map[string]string{ConfigFile: c.config, PreprocessorFile: c.preprocessor} {
			if content == "" {
				continue
			}
			if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		settings, labels, err := WithConfigs(filepath.Join(dir, c.file), c.given, nil)
		encoded, _ := json.Marshal(settings)
		if got := fmt.Sprintf("%s %v %v", encoded, labels, err); !strings.Contains(got, c.want) {
			t.Errorf("%s with %s: got %s, want %s", c.file, c.preprocessor, got, c.want)
		}
	}
}

func TestSettingsForDetectorsAreChecked(t *testing.T) {
	for want, s := range map[string]Settings{
		"did you mean yolov8?":     {Layout: "YOLO8"},
		"write 0.25 for 25%":       {Score: 25},
		"are for the result boxes": {Result: Classes, Overlap: 0.5},
		"write 0.875":              {Crop: 224},
		"does not go with the fit": {Crop: 0.9, Fit: Letterbox},
		"unknown resample":         {Resample: "area"},
	} {
		if err := s.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestJSONAfterACommentIsNotTakenForLines(t *testing.T) {
	for _, before := range []string{"// exported\n", "# one\r\n# two\r\n\r\n", "/* a\nb */ ", "```json\n"} {
		for _, file := range []string{before + `{"0": "cat"}`, before + "[\n" + `"cat"]`} {
			if labels, err := ParseLabels([]byte(file)); err == nil || !strings.Contains(err.Error(), "remove any comment") {
				t.Errorf("%q: got %q, %v", file, labels, err)
			}
		}
	}
	if labels, err := ParseLabels([]byte("#\n[\n\"\n{\n\"\n:\n")); len(labels) != 6 || err != nil {
		t.Errorf("the letters of a text model: got %q, %v", labels, err)
	}
}
