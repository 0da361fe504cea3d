package inference

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"syscall"

	"github.com/hutch/hutch/accel"
	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/agent/internal/errkind"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/units"
)

// Check refuses a model that Add would refuse whatever its files hold.
func (s *Models) Check(name string, given api.NewModel) error {
	cfg, err := s.Config.Current()
	if err != nil {
		return err
	}
	return s.check(cfg, name, given)
}

func (s *Models) check(cfg *config.Config, name string, given api.NewModel) error {
	if _, declared := cfg.Models[name]; declared {
		return errkind.Conflict("model %s comes from models: in hutch.yaml (remove it there, or take another name)", name)
	}
	err := errors.Join(model.CheckNew(name, &given.Settings), given.Check())
	switch {
	case err != nil:
	case given.Digest != "" && !model.IsDigest(given.Digest):
		err = errors.New("digest must be sha256: and 64 digits")
	case len(given.Weights) > 0 && given.Settings.Format != model.ONNX:
		err = errors.New("only an ONNX model can have weights in other files")
	case given.Copy == "" && given.CopyLabels, given.Copy != "" && given.Size > 0:
		err = errors.New("give either size and weights, or copy and copy_labels")
	case given.Total() > s.options(cfg).Memory:
		err = model.CheckSize(given.Total(), s.options(cfg).Memory)
	default:
		_, err = s.detectorOf(cfg, &model.Model{Name: name, Settings: given.Settings})
	}
	if err != nil {
		return errkind.Invalid(err)
	}
	return nil
}

// Add stores a model under a name, in place of any earlier one, once it has proved to load. It reads no files for a copy.
func (s *Models) Add(ctx context.Context, principal, name string, given api.NewModel, files io.Reader) (api.Model, error) {
	cfg, err := s.Config.Current()
	if err == nil {
		err = s.check(cfg, name, given)
	}
	if err != nil {
		return api.Model{}, err
	}
	defer s.pruneEngines() // those of a model that this replaces
	options := s.options(cfg)
	var tried accel.Answer
	m, err := s.store(ctx, cfg, name, given, files, func(m *model.Model) error {
		if err := checkArrived(m, given); err != nil {
			return err
		}
		if tried, err = s.engine.Try(ctx, options, m); errors.Is(err, syscall.ENOMEM) {
			return fmt.Errorf("the model is %s, and does not fit in memory: %w", units.Size(m.Bytes).Rounded(), err)
		} else if err != nil {
			return err
		}
		return s.DB.Append(audit.Record{Kind: audit.Config, Principal: principal, Digest: m.Digest, Detail: "add model " + name})
	})
	if err != nil {
		return api.Model{}, errkind.Invalid(err)
	}
	added := s.describeModel(m)
	added.Provider, added.Inputs, added.Outputs = tried.Signature.Provider, tried.Signature.Inputs, tried.Signature.Outputs
	added.Pictures = tried.Recipe
	return added, nil
}

func (s *Models) store(
	ctx context.Context, cfg *config.Config, name string, given api.NewModel, files io.Reader, accept func(*model.Model) error,
) (*model.Model, error) {
	limit := s.options(cfg).Memory
	if given.Copy == "" {
		return s.registry.Add(name, given.Settings, given.Labels, io.MultiReader(bytes.NewReader(given.Header()), files), limit, accept)
	}
	original, err := s.registry.Get(cfg.Models, given.Copy)
	if err != nil {
		return nil, err
	}
	if given.CopyLabels {
		given.Labels = original.Words
	}
	return s.registry.Copy(ctx, name, given.Settings, given.Labels, original, limit, accept)
}

// checkArrived refuses a model that is not the one that was announced, before any runtime sees it.
func checkArrived(m *model.Model, given api.NewModel) error {
	switch {
	case given.Size > 0 && m.Bytes != given.Total():
		return fmt.Errorf("the model was to have %d bytes, and %d came (send it again)", given.Total(), m.Bytes)
	case given.Digest != "" && m.Digest != given.Digest:
		return fmt.Errorf("the model has the digest %s, and not the one that was asked for, %s", m.Digest, given.Digest)
	}
	return nil
}
