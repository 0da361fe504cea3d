package tensor

import (
	"bytes"
	"encoding/json"
	"fmt"
)

// Raw is a model's outputs for a picture, undecoded.
type Raw struct {
	Outputs   []Tensor
	Placement Placement
}

// Placement says where the upright picture lay in the model's input: it was scaled, and then its corner was put at the offset.
// The offset is negative where the picture was cropped.
type Placement struct {
	PictureWidth  int     `json:"picture_width"`
	PictureHeight int     `json:"picture_height"`
	InputWidth    int     `json:"input_width"`
	InputHeight   int     `json:"input_height"`
	ScaleX        float64 `json:"scale_x"`
	ScaleY        float64 `json:"scale_y"`
	OffsetX       int     `json:"offset_x"`
	OffsetY       int     `json:"offset_y"`
}

// ToPicture takes a point from the pixels of the model's input to those of the picture.
func (p Placement) ToPicture(x, y float64) (float64, float64) {
	return (x - float64(p.OffsetX)) / p.ScaleX, (y - float64(p.OffsetY)) / p.ScaleY
}

// MarshalJSON gives the form of a reply in the Open Inference Protocol, whose parameters are the placement.
func (r Raw) MarshalJSON() ([]byte, error) {
	placement, err := json.Marshal(r.Placement)
	if err != nil {
		return nil, err
	}
	encoded := fmt.Appendf(nil, `{"parameters":%s,"outputs":[`, placement)
	for _, t := range r.Outputs {
		head, err := json.Marshal(t)
		if err == nil {
			encoded, err = t.AppendValues(fmt.Appendf(encoded, `%s,"data":`, head[:len(head)-1]))
		}
		if err != nil {
			return nil, fmt.Errorf("output %s: %w", t.Name, err)
		}
		encoded = append(encoded, "},"...)
	}
	return append(bytes.TrimSuffix(encoded, []byte(",")), "]}"...), nil
}
