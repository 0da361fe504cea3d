package api

import (
	"encoding/json"

	"github.com/hutch/hutch/accel/model"
)

// What a fleet can push.
const (
	PushImage = "image"
	PushModel = "model"
)

// PushedImage is the settings of an image's push. Its data is an image stream, compressed with zstd.
type PushedImage struct {
	Arch   string `json:"arch"`
	Digest string `json:"digest,omitempty"` // of its OCI manifest, if it has one
}

// PushedModel is the settings of a model's push. Its data is a line with the labels as JSON, and then the file.
type PushedModel struct {
	Settings model.Settings `json:"settings"`
	Digest   string         `json:"digest"` // of the file, as a Model has it
	Labels   string         `json:"labels"` // the SHA-256 of that line, with its line feed
}

// LabelsLine starts the data of a model's push.
func LabelsLine(labels []string) []byte {
	line, _ := json.Marshal(append([]string{}, labels...))
	return append(line, '\n')
}
