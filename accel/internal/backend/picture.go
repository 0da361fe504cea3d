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
	recipe, err := vision.NewRecipe(use, signature, m.metadata)
	if err != nil {
		return nil, err
	}
	return &visionModel{m, recipe}, nil
}

func metadataOf(m runner) vision.Metadata {
	if noted, ok := m.(interface{ Metadata(key string) string }); ok {
		return vision.ReadMetadata(noted.Metadata)
	}
	return vision.Metadata{}
}

// defaultSignature is assumed for a model whose back end does not report one. It is that of a usual classifier.
func defaultSignature(format string) ipc.Signature {
	shape := []int64{1, 3, -1, -1}
	if format == model.TFLite {
		shape = []int64{1, -1, -1, 3}
	}
	return ipc.Signature{Inputs: []tensor.Tensor{{Type: tensor.Float32, Shape: shape}}, Outputs: []tensor.Tensor{{Shape: []int64{1, -1}}}}
}

func (m *visionModel) runOn(picture *vision.Picture, part image.Rectangle) ([]tensor.Tensor, vision.Placement, error) {
	if m.Unclear != nil {
		return nil, vision.Placement{}, m.Unclear
	}
	inputs, placement := m.Prepare(picture, part)
	outputs, err := m.Run(inputs, m.Outputs)
	return outputs, placement, err
}

func (m *visionModel) regions(picture *vision.Picture) ([]ipc.Region, error) {
	outputs, placement, err := m.runOn(picture, picture.Bounds())
	if err != nil {
		return nil, err
	}
	return vision.Regions(outputs[0], placement)
}

// answerPicture does each of the operations whose input is a picture's file.
func (b *Backends) answerPicture(request *ipc.Request) (reply ipc.Reply, err error) {
	use, file := request.Model, request.Inputs[0].Data
	if plugin, ok := b.models[use.Key].runner.(*libvaccel.Model); ok && use.Size == "" && !use.IsDetector() && request.Op != ipc.Raw {
		words, err := plugin.RunOnPicture(request.Op, file)
		return ipc.Reply{Findings: &ipc.Findings{Text: words}}, err
	}
	m, err := b.visionModel(use)
	if request.Op == ipc.Check && use.Labels == 0 && use.Result == "" && !use.IsDetector() {
		// Nothing says that its outputs are to be put into words, so it is only described.
		if m != nil {
			return ipc.Reply{Findings: &ipc.Findings{Recipe: m.String()}}, nil
		}
		// It takes only tensors. It can still have a size, from the preprocessor_config.json of a model such as CLIP.
		if errors.Is(err, syscall.ENOTSUP) {
			return reply, nil
		}
	}
	if err != nil {
		return reply, err
	}
	picture, err := vision.Decode(file, request.MaxPixels)
	if err != nil {
		return reply, err
	}
	if request.Op == ipc.Raw {
		prepared := *request
		inputs, placement := m.Prepare(picture, picture.Bounds())
		prepared.Inputs, reply.Findings = inputs, &ipc.Findings{Placement: new(placement.Public())}
		reply.Outputs, err = runTensors(m, &prepared)
		return reply, err
	}
	if reply.Findings, err = b.examine(m, picture, request); err == nil && request.Op == ipc.Check {
		reply.Findings.Recipe = m.String()
	}
	return reply, err
}

func (b *Backends) examine(m *visionModel, picture *vision.Picture, request *ipc.Request) (found *ipc.Findings, err error) {
	found = &ipc.Findings{Kind: m.Result}
	switch {
	case m.Result == model.Text:
		found.Regions, err = b.readText(m, picture, request)
		return found, err
	case m.Result == model.Regions:
		found.Regions, err = m.regions(picture)
		return found, err
	case m.Result == model.Classes && request.Op == ipc.Detect:
		return nil, errno.New(syscall.ENOTSUP, "it gives classes, and finds no regions or boxes (classify with it)")
	}
	outputs, placement, err := m.runOn(picture, picture.Bounds())
	if err != nil {
		return nil, err
	}
	if m.Result == model.Boxes {
		return m.Boxes(outputs, placement)
	}
	found.Classes, err = m.Classes(outputs[0])
	return found, err
}

// readText reads each line of text that the detector finds. Without a detector, the whole picture is one line.
func (b *Backends) readText(reader *visionModel, picture *vision.Picture, request *ipc.Request) ([]ipc.Region, error) {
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
		outputs, _, err := reader.runOn(picture, image.Rect(line.X, line.Y, line.X+line.Width, line.Y+line.Height))
		if err == nil {
			line.Letters, line.Score, err = vision.Letters(outputs[0], request.Model.Labels)
		}
		if err != nil {
			return nil, err
		}
	}
	return lines, nil
}
