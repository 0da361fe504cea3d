package client

import (
	"cmp"
	"context"
	"net/http"

	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/internal/api"
)

// The API's messages about models.
type (
	Model = api.Model
	// ModelSettings has the flags of hutch model add. Leave its File and Labels empty.
	ModelSettings = model.Settings
)

// Models lists the node's models.
func (c *Client) Models(ctx context.Context) ([]Model, error) {
	return call[[]Model](ctx, c, http.MethodGet, "/models", nil)
}

// AddModel gives the node a copy of the model at path, with the weights and configs beside it, as hutch model add does. It replaces
// a model of that name.
func (c *Client) AddModel(ctx context.Context, name, path string, settings ModelSettings, labels []string) (Model, error) {
	settings.Format = cmp.Or(settings.Format, model.FormatOf(path))
	if err := model.CheckNew(name, &settings); err != nil {
		return Model{}, err
	}
	if len(labels) == 0 {
		labels = nil
	}
	settings, labels, err := model.WithConfigs(path, settings, labels)
	if err != nil {
		return Model{}, err
	}
	files, err := model.OpenFiles(path, settings.Format)
	if err != nil {
		return Model{}, err
	}
	defer files.Close()
	return c.node.AddModel(ctx, name, api.NewModel{Settings: settings, Labels: labels, Manifest: files.Manifest}, files.Write)
}

// RemoveModel removes one that was added.
func (c *Client) RemoveModel(ctx context.Context, name string) error {
	return c.Call(ctx, http.MethodDelete, api.Path("/models/%s", name), nil, nil)
}
