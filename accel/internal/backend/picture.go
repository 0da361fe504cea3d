package backend

import (
	"errors"
	"fmt"
	"image"
	"syscall"

	"github.com/hutch/hutch/accel/internal/ipc"
	"github.com/hutch/hutch/accel/internal/libvaccel"
	"github.com/hutch/hutch/accel/internal/vision"
	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/accel/tensor"
	"github.com/hutch/hutch/internal/errno"
)

// visionModel is a loaded model, with the recipe that turns a picture into its input.
type visionModel struct {
	runner
	*vision.Recipe
	output string
}

func (b *Backends) visionModel(use ipc.Use) (*visionModel, error) {
	m, ok := b.models[use.Key]
	if !ok {
		return nil, errors.New("it is not loaded")
	}
	signature := m.Signature()
	if signature.Outputs == nil {
		signature = defaultSignature(use.Format)
	}
	recipe, err := vision.NewRecipe(use.Settings, signature)
	if err != nil {
		return nil, err
	}
	return &visionModel{m, recipe, signature.Outputs[0].Name}, nil
}

// defaultSignature is assumed for a model whose back end does not report one. It is that of a usual classifier.
func defaultSignature(format string) ipc.Signature {
	shape := []int64{1, 3, -1, -1}
	if format == model.TFLite {
		shape = []int64{1, -1, -1, 3}
	}
	return ipc.Signature{Inputs: []tensor.Tensor{{Type: tensor.Float32, Shape: shape}}, Outputs: []tensor.Tensor{{Shape: []int64{1, -1}}}}
}

func (m *visionModel) runOn(picture image.Image, part image.Rectangle) (tensor.Tensor, vision.Placement, error) {
	input, placement := m.Prepare(picture, part)
	outputs, err := m.Run([]tensor.Tensor{input}, []string{m.output})
	if err != nil {
		return tensor.Tensor{}, placement, err
	}
	return outputs[0], placement, nil
}

func (m *visionModel) regions(picture image.Image) ([]ipc.Region, error) {
	output, placement, err := m.runOn(picture, picture.Bounds())
	if err != nil {
		return nil, err
	}
	return vision.Regions(output, placement)
}

func (b *Backends) examinePicture(request *ipc.Request) (*ipc.Findings, error) {
	use, file := request.Model, request.Inputs[0].Data
	if plugin, ok := b.models[use.Key].runner.(*libvaccel.Model); ok && use.Size == "" {
		words, err := plugin.RunOnPicture(request.Op, file)
		return &ipc.Findings{Text: words}, err
	}
	m, err := b.visionModel(use)
	if err != nil {
		return nil, err
	}
	picture, err := vision.Decode(file, request.MaxPixels)
	if err != nil {
		return nil, err
	}
	found := &ipc.Findings{Kind: m.Result}
	switch {
	case m.Result == model.Text:
		found.Regions, err = b.readText(m, picture, request)
	case m.Result == model.Regions:
		found.Regions, err = m.regions(picture)
	case request.Op == ipc.Detect:
		err = errno.New(syscall.ENOTSUP, "it gives classes, and finds no regions (classify with it)")
	default:
		var output tensor.Tensor
		if output, _, err = m.runOn(picture, picture.Bounds()); err == nil {
			found.Classes, err = vision.Classes(output, use.Labels)
		}
	}
	return found, err
}

// readText reads each line of text that the detector finds. Without a detector, the whole picture is one line.
func (b *Backends) readText(reader *visionModel, picture image.Image, request *ipc.Request) ([]ipc.Region, error) {
	lines := []ipc.Region{vision.RegionAt(picture.Bounds(), 0)}
	if request.Detector != nil {
		detector, err := b.visionModel(*request.Detector)
		if err == nil {
			lines, err = detector.regions(picture)
		}
		if err != nil {
			return nil, fmt.Errorf("its detector: %w", err)
		}
	}
	for i := range lines {
		line := &lines[i]
		output, _, err := reader.runOn(picture, image.Rect(line.X, line.Y, line.X+line.Width, line.Y+line.Height))
		if err == nil {
			line.Letters, line.Score, err = vision.Letters(output, request.Model.Labels)
		}
		if err != nil {
			return nil, err
		}
	}
	return lines, nil
}
