package model

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// How a detector's outputs are laid out. Each layout also stands for the way in which its family prepares pictures.
const (
	YOLOv5         = "yolov5"
	YOLOv8         = "yolov8"
	YOLOEndToEnd   = "yolo-end2end"
	YOLOX          = "yolox"
	SSDTensorFlow  = "ssd-tensorflow"
	SSDResNet      = "ssd-resnet"
	SSDPyTorch     = "ssd-pytorch"
	SSDTorchvision = "ssd-torchvision"
	DETR           = "detr"
	RTDETR         = "rt-detr"
)

// Layouts lists them.
var Layouts = []string{YOLOv5, YOLOv8, YOLOEndToEnd, YOLOX, SSDTensorFlow, SSDResNet, SSDPyTorch, SSDTorchvision, DETR, RTDETR}

// How a picture is resampled. All but OpenCV are Pillow's filters.
const (
	Nearest  = "nearest"
	Bilinear = "bilinear"
	Bicubic  = "bicubic"
	Lanczos  = "lanczos"
	OpenCV   = "opencv" // bilinear, from the nearest four pixels only
)

// checkPictures checks the settings for detectors and for resampling.
func (s *Settings) checkPictures() error {
	const leastCrop = 0.1
	if s.Layout != "" {
		s.Result = cmp.Or(s.Result, Boxes)
	}
	switch {
	case min(s.Score, s.Overlap) < 0 || max(s.Score, s.Overlap) > 1:
		return errors.New("score and overlap are shares, above 0 and at most 1 (write 0.25 for 25%)")
	case s.Crop != 0 && (s.Crop < leastCrop || s.Crop > 1):
		return fmt.Errorf("crop is the share of the picture that is kept, from %v to 1 (write 0.875 to take 224 of 256 pixels)", leastCrop)
	case s.Crop != 0 && !slices.Contains([]string{"", Crop, CropFloor, Stretch}, s.Fit):
		return fmt.Errorf("crop does not go with the fit %s (leave one out)", s.Fit)
	case s.IsDetector() && s.Result != "" && s.Result != Boxes:
		return fmt.Errorf("layout, score and overlap are for the result boxes, not %s (leave them out)", s.Result)
	}
	return cmp.Or(choose(&s.Layout, "layout", Layouts...), choose(&s.Resample, "resample", Nearest, Bilinear, Bicubic, Lanczos, OpenCV))
}

// IsDetector reports whether any setting says that the model gives boxes.
func (s Settings) IsDetector() bool {
	return s.Result == Boxes || s.Layout != "" || s.Score != 0 || s.Overlap != 0
}

// Or fills the settings for pictures that s leaves out.
func (s Settings) Or(defaults Settings) Settings {
	if s.Result == "" || s.Result == defaults.Result {
		s.Result, s.Layout = defaults.Result, cmp.Or(s.Layout, defaults.Layout)
	}
	switch {
	case s.Fit == "" && s.Crop == 0:
		s.Fit, s.Crop = defaults.Fit, defaults.Crop
	case s.Fit == "":
		s.Fit = Crop
	}
	s.Size, s.Order, s.Resample = cmp.Or(s.Size, defaults.Size), cmp.Or(s.Order, defaults.Order), cmp.Or(s.Resample, defaults.Resample)
	s.Score, s.Overlap = cmp.Or(s.Score, defaults.Score), cmp.Or(s.Overlap, defaults.Overlap)
	if len(s.Mean) == 0 {
		s.Mean = defaults.Mean
	}
	if len(s.Std) == 0 {
		s.Std = defaults.Std
	}
	return s
}
