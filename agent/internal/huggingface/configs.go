package huggingface

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"

	"github.com/hutch/hutch/accel/model"
)

// WithConfigs is model.WithConfigs for the files of the model's repository. Those belong to its ONNX models whatever their names.
func (m *Model) WithConfigs(ctx context.Context, settings model.Settings, labels []string) (model.Settings, []string, error) {
	dir, err := os.MkdirTemp("", "hutch-")
	if err != nil {
		return settings, nil, err
	}
	defer os.RemoveAll(dir)
	for _, name := range []string{model.ConfigFile, model.PreprocessorFile} {
		if err := m.saveConfig(ctx, name, dir); err != nil {
			return settings, nil, fmt.Errorf("fetch its %s: %w", name, err)
		}
	}
	return model.WithConfigs(filepath.Join(dir, "model.onnx"), settings, labels)
}

// saveConfig looks beside the model, and above a folder named onnx. It saves nothing if there is no such file.
func (m *Model) saveConfig(ctx context.Context, name, dir string) error {
	folder := path.Dir(m.Reference.File)
	response, err := m.hub.send(ctx, request{method: http.MethodGet, path: filePath(m.Reference, path.Join(folder, name))})
	if isNotFound(err) && path.Base(folder) == "onnx" {
		response, err = m.hub.send(ctx, request{method: http.MethodGet, path: filePath(m.Reference, path.Join(folder, "..", name))})
	}
	if isNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	content, err := io.ReadAll(io.LimitReader(response.Body, model.MaxLabels))
	return errors.Join(err, os.WriteFile(filepath.Join(dir, name), content, 0o600))
}
