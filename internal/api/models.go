package api

import (
	"context"
	"io"
	"net/http"

	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/accel/tensor"
)

// Inference is what a task has had of the node's models.
type Inference struct {
	InferCalls      int     `json:"infer_calls,omitempty"`
	InferSeconds    float64 `json:"infer_seconds,omitempty"`
	InferCPUSeconds float64 `json:"infer_cpu_seconds,omitempty"`

	InferInputTokens  int `json:"infer_input_tokens,omitempty"`
	InferOutputTokens int `json:"infer_output_tokens,omitempty"`
}

// NewModel is a model to add. Its file follows it, and then each of its Weights. The settings hold no paths.
type NewModel struct {
	Settings model.Settings `json:"settings"`
	Labels   []string       `json:"labels,omitempty"`
	model.Manifest
	Digest string `json:"digest,omitempty"` // that it must have
	// Copy names a model of the node's, whose files stand in for those that would follow. With CopyLabels, so do its labels.
	Copy       string `json:"copy,omitempty"`
	CopyLabels bool   `json:"copy_labels,omitempty"`
}

// AddModel sends a model. write gives its files, and is nil for a copy. Nothing is written if the node can already tell that it would refuse.
func (c *Client) AddModel(ctx context.Context, name string, given NewModel, write func(io.Writer) error) (added Model, err error) {
	if err := c.CheckModel(ctx, name, given); err != nil {
		return added, err
	}
	err = c.Upload(ctx, http.MethodPut, Path("/models/%s", name), given, write, &added)
	return added, err
}

// CheckModel returns the error for a model that the node would refuse whatever its files hold.
func (c *Client) CheckModel(ctx context.Context, name string, given NewModel) error {
	return c.Call(ctx, http.MethodPost, Path("/models/%s/check", name), given, nil)
}

// MaxNewModel bounds a NewModel's JSON.
const MaxNewModel = 2 * model.MaxLabels

// Model is a model as clients see it.
type Model struct {
	Name     string         `json:"name"`
	Digest   string         `json:"digest"`
	Size     int64          `json:"size"`
	Labels   int            `json:"labels"`
	Settings model.Settings `json:"settings"`
	Source   string         `json:"source"`             // added, or hutch.yaml
	Provider string         `json:"provider,omitempty"` // what runs it, while it is loaded
	Problem  string         `json:"problem,omitempty"`
	// These are given when it is added.
	Pictures string          `json:"pictures,omitempty"` // how they are read, if it takes them
	Inputs   []tensor.Tensor `json:"inputs,omitempty"`
	Outputs  []tensor.Tensor `json:"outputs,omitempty"`
}

// ModelResult is what a model made of a picture.
type ModelResult struct {
	tensor.Result
	Model    string  `json:"model"`
	Provider string  `json:"provider"`
	MS       float64 `json:"ms"`
}
