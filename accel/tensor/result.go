package tensor

// Result is a model's output for a picture, put into words.
type Result struct {
	// Text is the best label, the text that was read, or a line for each box.
	Text    string   `json:"text"`
	Classes []Class  `json:"classes,omitempty"` // the best few, best first
	Regions []Region `json:"regions,omitempty"`
	Boxes   []Box    `json:"boxes,omitzero"` // best first; empty, but not nil, if a detector finds nothing
}

// Class is a label with its probability.
type Class struct {
	Index int     `json:"index"`
	Label string  `json:"label"`
	Score float32 `json:"score"`
}

// Box is an object that a detector found, in pixels from the top left corner of the upright picture.
type Box struct {
	Index  int     `json:"index"`
	Label  string  `json:"label"`
	Score  float32 `json:"score"`
	X      int     `json:"x"`
	Y      int     `json:"y"`
	Width  int     `json:"width"`
	Height int     `json:"height"`
}

// Region is a box in the picture, in pixels from its top left corner.
type Region struct {
	X      int     `json:"x"`
	Y      int     `json:"y"`
	Width  int     `json:"width"`
	Height int     `json:"height"`
	Score  float32 `json:"score"`
	Text   string  `json:"text,omitempty"`
}
