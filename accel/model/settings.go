// Package model keeps a node's models: their files, labels and settings.
package model

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hutch/hutch/internal/text"
)

// Settings say how a model is run, and how a picture becomes its input. Those left out follow from the model.
type Settings struct {
	// File and Labels are paths on the node. Only hutch.yaml gives them.
	File   string `json:"file,omitempty" yamlfile:"required"`
	Labels string `json:"labels,omitempty"`

	Format   string   `json:"format,omitempty"`
	Result   string   `json:"result,omitempty"`
	Detector string   `json:"detector,omitempty"` // the model that finds the lines which this one reads
	Size     string   `json:"size,omitempty"`     // WIDTHxHEIGHT
	Fit      string   `json:"fit,omitempty"`
	Order    string   `json:"order,omitempty"`
	Mean     []Number `json:"mean,omitempty"` // of values from 0 to 1: one for all channels, or one each
	Std      []Number `json:"std,omitempty"`
	Crop     Number   `json:"crop,omitempty" yamlfile:"nonzero"` // the share of the picture's sides that is kept
	Resample string   `json:"resample,omitempty"`

	Layout  string `json:"layout,omitempty"`                     // of a detector's outputs
	Score   Number `json:"score,omitempty" yamlfile:"nonzero"`   // that a box must exceed
	Overlap Number `json:"overlap,omitempty" yamlfile:"nonzero"` // with a better box, above which a box is dropped

	Context int `json:"context,omitempty"` // of a language model, in tokens
}

// The formats. GGUF is run by llama-server, and all others but ONNX by libvaccel's plugins.
const (
	ONNX   = "onnx"
	GGUF   = "gguf"
	Torch  = "torch"
	TFLite = "tflite"
	TVM    = "tvm"
)

// What a model's outputs mean.
const (
	Classes = "classes" // a score for each label
	Text    = "text"    // a score for each label at each step, as CTC has them
	Regions = "regions" // a probability for each pixel
	Boxes   = "boxes"   // objects, in one of the layouts
)

// How a picture is brought to a model's size.
const (
	Stretch   = "stretch"
	Crop      = "crop"
	CropFloor = "crop-floor" // rounds an odd margin down as Transformers does, and not to even as torchvision does
	Pad       = "pad"        // at the right and at the bottom
	Letterbox = "letterbox"  // padded with grey on both sides
	Within    = "within"     // the input takes the picture's proportions, within the size either way round
)

// FormatOf goes by a file's name.
func FormatOf(path string) string {
	formats := map[string]string{".gguf": GGUF, ".pt": Torch, ".pth": Torch, ".torchscript": Torch, ".tflite": TFLite, ".so": TVM}
	return cmp.Or(formats[strings.ToLower(filepath.Ext(path))], ONNX)
}

// Validate checks the settings, and normalises their spelling.
func (s *Settings) Validate() error {
	s.Format = cmp.Or(s.Format, FormatOf(s.File))
	s.Size = strings.NewReplacer(" ", "", "X", "x", "×", "x").Replace(s.Size)
	if width, _ := s.Dimensions(); s.Size != "" && width == 0 {
		return fmt.Errorf("%q is not a size (write WIDTHxHEIGHT, such as 224x224, with each at most %d)", text.Clip(s.Size, 32), MaxSide)
	}
	if counts := []int{0, 1, 3}; !slices.Contains(counts, len(s.Mean)) || !slices.Contains(counts, len(s.Std)) {
		return errors.New("mean and std each take one number, or three")
	}
	if slices.ContainsFunc(s.Std, func(n Number) bool { return n <= 0 }) {
		return errors.New("std must be more than 0")
	}
	if s.Detector != "" {
		if err := CheckName(s.Detector); err != nil {
			return fmt.Errorf("detector: %w", err)
		}
	}
	return cmp.Or(
		choose(&s.Format, "format", ONNX, GGUF, Torch, TFLite, TVM),
		choose(&s.Result, "result", Classes, Text, Regions, Boxes),
		choose(&s.Fit, "fit", Stretch, Crop, CropFloor, Pad, Letterbox, Within),
		choose(&s.Order, "order", "rgb", "bgr"),
		s.checkPictures(),
		s.checkLanguage(),
	)
}

func (s *Settings) checkLanguage() error {
	others := *s
	others.File, others.Format, others.Context = "", "", 0
	given, _ := json.Marshal(others)
	switch {
	case s.Format != GGUF && s.Context != 0:
		return errors.New("context is for language models, whose format is gguf (leave it out)")
	case s.Format == GGUF && string(given) != "{}":
		return errors.New("a language model takes no labels and no settings for pictures (give it at most a context)")
	case s.Context < 0 || s.Context > MaxContext:
		return fmt.Errorf("context takes 1 to %d tokens", MaxContext)
	}
	return nil
}

func choose(value *string, what string, known ...string) error {
	*value = strings.ToLower(*value)
	if *value != "" && !slices.Contains(known, *value) {
		return fmt.Errorf("unknown %s %q (%s)", what, text.Clip(*value, 32), text.Hint(*value, known))
	}
	return nil
}

// MaxSide is the most pixels along one side of a model's input.
const MaxSide = 4096

// Dimensions reads Size, where one number stands for a square. It returns zeros for no size.
func (s Settings) Dimensions() (width, height int) {
	across, down, both := strings.Cut(s.Size, "x")
	if !both {
		down = across
	}
	width, _ = strconv.Atoi(across)
	height, _ = strconv.Atoi(down)
	if min(width, height) < 1 || max(width, height) > MaxSide {
		return 0, 0
	}
	return width, height
}

// Number is a float that a YAML file can hold.
type Number float32

// UnmarshalText implements encoding.TextUnmarshaler.
func (n *Number) UnmarshalText(written []byte) error {
	value, err := strconv.ParseFloat(string(bytes.TrimSpace(written)), 32)
	if err != nil || math.IsNaN(value) || math.IsInf(value, 0) {
		return fmt.Errorf("%q is not a number (write 0.5, or a list: [0.485, 0.456, 0.406])", text.Clip(string(written), 32))
	}
	*n = Number(value)
	return nil
}

// UnmarshalJSON implements json.Unmarshaler. As for any other number, null changes nothing.
func (n *Number) UnmarshalJSON(written []byte) error {
	if string(written) == "null" {
		return nil
	}
	return n.UnmarshalText(written)
}

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

// CheckName refuses what cannot be the name of a model.
func CheckName(name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("%q is not a name for a model (use up to 64 letters, digits, dots, dashes and underscores)", text.Clip(name, 80))
	}
	return nil
}

var validDigest = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)

// IsDigest tells a digest from a name.
func IsDigest(reference string) bool { return validDigest.MatchString(reference) }
