package model

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/hutch/hutch/internal/text"
)

// The files in which a Hugging Face repository describes its model.
const (
	ConfigFile       = "config.json"
	PreprocessorFile = "preprocessor_config.json"
)

// WithConfigs fills the labels and the settings for pictures that are left out, from the Hugging Face files that belong to the
// model at path. Those are beside a file named model*.onnx, or beside its folder onnx. Any other model is left as it is.
func WithConfigs(path string, s Settings, labels []string) (Settings, []string, error) {
	return withConfigs(NewRegistry(""), path, s, labels)
}

func withConfigs(cache *Registry, path string, s Settings, labels []string) (Settings, []string, error) {
	dir, name := filepath.Split(path)
	if matches, _ := filepath.Match("model*.onnx", strings.ToLower(name)); !matches {
		return s, labels, nil
	}
	config, configErr := findConfig(cache, dir, ConfigFile, readJSON[modelConfig])
	preprocessor, preprocessorErr := findConfig(cache, dir, PreprocessorFile, readJSON[preprocessorConfig])
	if err := cmp.Or(configErr, preprocessorErr); err != nil {
		return s, nil, fmt.Errorf("%w (mend it, or move it away from the model)", err)
	}
	found := preprocessor.settings()
	if config.Timm != nil {
		found = config.Timm.settings()
	}
	found.Result, found.Layout = config.meaning()
	if found.Result == Classes && s.IsDetector() {
		found.Result = ""
	}
	if labels == nil && found.Result != "" {
		var err error
		if labels, err = inOrder(config.Labels); err != nil {
			return s, nil, fmt.Errorf("its %s: %w", ConfigFile, err)
		}
	}
	if found.Size == "" && found.Result == "" {
		return s, labels, nil
	}
	if err := found.Validate(); err != nil {
		return s, nil, fmt.Errorf("its %s: %w", PreprocessorFile, err)
	}
	return s.Or(found), labels, nil
}

// findConfig returns the zero value if there is no such file.
func findConfig[T any](cache *Registry, dir, name string, parse func(io.Reader) (T, error)) (T, error) {
	config, err := cached(cache, filepath.Join(dir, name), parse)
	if absolute, _ := filepath.Abs(dir); errors.Is(err, fs.ErrNotExist) && filepath.Base(absolute) == "onnx" {
		config, err = cached(cache, filepath.Join(filepath.Dir(absolute), name), parse)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return config, nil
	}
	return config, err
}

// readJSON skips a key whose value is of another kind than expected, since other programs have files of these names too.
func readJSON[T any](file io.Reader) (value T, err error) {
	content, err := io.ReadAll(io.LimitReader(file, MaxLabels))
	if err == nil {
		// Python writes these for floats, and JSON has no such words.
		err = json.Unmarshal([]byte(strings.NewReplacer(" -Infinity", " null", " Infinity", " null", ": NaN", ": null").Replace(text.Decode(content))), &value)
	}
	if _, otherKind := errors.AsType[*json.UnmarshalTypeError](err); otherKind {
		return value, nil
	}
	return value, err
}

type modelConfig struct {
	Architectures []string       `json:"architectures"`
	Type          string         `json:"model_type"`
	Labels        map[int]string `json:"id2label"`
	Timm          *timmConfig    `json:"pretrained_cfg"`
}

// detectorLayouts is by model_type.
var detectorLayouts = map[string]string{
	"detr": DETR, "yolos": DETR, "table-transformer": DETR,
	"rt_detr": RTDETR, "rt_detr_v2": RTDETR, "d_fine": RTDETR, "conditional_detr": RTDETR, "deformable_detr": RTDETR,
}

func (c modelConfig) meaning() (result, layout string) {
	switch architecture := strings.Join(c.Architectures, " "); {
	case strings.Contains(architecture, "ForImageClassification"):
		return Classes, ""
	case strings.Contains(architecture, "ForObjectDetection") && detectorLayouts[c.Type] != "":
		return Boxes, detectorLayouts[c.Type]
	}
	return "", ""
}

type timmConfig struct {
	Size          []int    `json:"input_size"` // channels, height, width
	Interpolation string   `json:"interpolation"`
	Crop          Number   `json:"crop_pct"`
	CropMode      string   `json:"crop_mode"`
	Mean          []Number `json:"mean"`
	Std           []Number `json:"std"`
}

func (c timmConfig) settings() Settings {
	s := Settings{Fit: Crop, Crop: min(c.Crop, 1), Order: "rgb", Resample: c.Interpolation, Mean: c.Mean, Std: c.Std}
	if len(c.Size) == 3 {
		s.Size = fmt.Sprintf("%dx%d", c.Size[2], c.Size[1])
	}
	if c.CropMode == "squash" {
		s.Fit = Stretch
	}
	return s
}

type preprocessorConfig struct {
	Type       string    `json:"image_processor_type"`
	OldType    string    `json:"feature_extractor_type"`
	Size       hubSize   `json:"size"`
	MaxSize    int       `json:"max_size"`
	CenterCrop *bool     `json:"do_center_crop"`
	CropSize   hubSize   `json:"crop_size"`
	Crop       Number    `json:"crop_pct"`
	Resample   *int      `json:"resample"`
	Rescale    *bool     `json:"do_rescale"`
	Factor     Number    `json:"rescale_factor"`
	Normalize  *bool     `json:"do_normalize"`
	Mean       hubNumber `json:"image_mean"`
	Std        hubNumber `json:"image_std"`
	BGR        bool      `json:"do_flip_channel_order"`
	// These two are EfficientNet's.
	Offset     bool `json:"rescale_offset"` // 1 is subtracted after rescaling
	IncludeTop bool `json:"include_top"`    // the result is divided by Std once more
}

// hubSize is an object, or in older files one number.
type hubSize struct {
	Width    int `json:"width"`
	Height   int `json:"height"`
	Shortest int `json:"shortest_edge"`
	Longest  int `json:"longest_edge"`
	side     int
}

func (s *hubSize) UnmarshalJSON(written []byte) error {
	type fields hubSize
	var pair [2]int
	if json.Unmarshal(written, &s.side) == nil {
		return nil
	}
	if json.Unmarshal(written, &pair) == nil {
		s.Height, s.Width = pair[0], pair[1]
		return nil
	}
	return json.Unmarshal(written, (*fields)(s))
}

// hubNumber is a list, or one number for all channels.
type hubNumber []Number

func (n *hubNumber) UnmarshalJSON(written []byte) error {
	if json.Unmarshal(written, (*[]Number)(n)) == nil {
		return nil
	}
	*n = make(hubNumber, 1)
	return (*n)[0].UnmarshalJSON(written)
}

// pillowFilters is by Pillow's numbers.
var pillowFilters = map[int]string{0: Nearest, 1: Lanczos, 2: Bilinear, 3: Bicubic}

func (c preprocessorConfig) settings() Settings {
	s := c.geometry()
	if s.Size == "" {
		return s
	}
	s.Order = "rgb"
	if c.BGR {
		s.Order = "bgr"
	}
	if c.Resample != nil {
		s.Resample = pillowFilters[*c.Resample]
	}
	s.Mean, s.Std = c.levels()
	return s
}

// levels returns the mean and std, for pixels from 0 to 1, that do all the file's steps in one.
func (c preprocessorConfig) levels() (means, stds []Number) {
	mean, std := c.Mean, c.Std
	if len(mean) == 0 || len(std) == 0 || c.Normalize != nil && !*c.Normalize {
		mean, std = hubNumber{0}, hubNumber{1}
	}
	top := Number(1) // what the level 255 is rescaled to
	rescales := c.Rescale == nil || *c.Rescale
	if !rescales {
		top = 255
	} else if c.Factor > 0 && c.Factor != 1.0/255 {
		top = 255 * c.Factor
	}
	for _, value := range mean {
		if c.Offset && rescales {
			value++
		}
		means = append(means, value/top)
	}
	again := hubNumber{1}
	if c.IncludeTop && len(c.Std) > 0 {
		again = c.Std
	}
	for i := range max(len(std), len(again)) {
		stds = append(stds, std[i%len(std)]*again[i%len(again)]/top)
	}
	return means, stds
}

// geometry gives no size if the file is not about pictures.
func (c preprocessorConfig) geometry() Settings {
	const convNextStretchesFrom = 384
	kind := strings.ToLower(c.Type + c.OldType)
	sized := func(width, height int, fit string, crop Number) Settings {
		return Settings{Size: fmt.Sprintf("%dx%d", width, height), Fit: fit, Crop: crop}
	}
	short, long := cmp.Or(c.Size.Shortest, c.Size.side), cmp.Or(c.Size.Longest, c.MaxSize)
	width, height := cmp.Or(c.Size.Width, short), cmp.Or(c.Size.Height, short)
	cropWidth, cropHeight := cmp.Or(c.CropSize.Width, c.CropSize.side), cmp.Or(c.CropSize.Height, c.CropSize.side)
	crops := cropWidth > 0 && cropHeight > 0 && (c.CenterCrop == nil || *c.CenterCrop)
	square := c.Size.Width > 0 || c.Size.side > 0 && (strings.Contains(kind, "deit") || strings.Contains(kind, "beit"))
	switch {
	case width <= 0 || height <= 0:
		return Settings{}
	case short > 0 && long > 0:
		return sized(long, short, Within, 0)
	case crops && square:
		return sized(cropWidth, cropHeight, Stretch, min(Number(cropHeight)/Number(height), 1))
	case crops:
		return sized(cropWidth, cropHeight, CropFloor, min(Number(cropHeight)/Number(height), 1))
	case c.Crop > 0 && (short < convNextStretchesFrom || !strings.Contains(kind, "convnext")):
		return sized(width, height, CropFloor, min(c.Crop, 1))
	}
	return sized(width, height, Stretch, 0)
}
