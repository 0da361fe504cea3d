// Package inference puts grants, the audit log and metering around package accel.
package inference

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"syscall"
	"time"

	"github.com/hutch/hutch/accel"
	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/agent/internal/errkind"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/errno"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/internal/integrity"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/internal/units"
)

// Models are the node's models, and the processes that run them. Set the exported fields, and call Open.
type Models struct {
	Config *config.File
	DB     *audit.DB
	// Speed is how much of the processor time that a process wants it may have, from 0 to 1.
	Speed func(pid int) float64

	registry   *model.Registry
	assets     string
	engines    string // the folder of TensorRT's engines
	hostMemory units.Size
	engine     accel.Engine
	people     accel.Account // of the calls that come from no task
}

// Open takes up the models in dir. What TensorRT builds for them is kept in engines.
func (s *Models) Open(dir, engines string) (err error) {
	s.engines = engines
	durable.Sweep(dir)
	s.registry, s.hostMemory = model.NewRegistry(dir), config.HostMemory()
	s.registry.KeepPrivate(filepath.Dir(dir), s.Config.Dir())
	s.assets, err = home.Assets()
	return err
}

// Close ends the processes.
func (s *Models) Close() { s.engine.Close() }

// PIDs lists the processes that run models now.
func (s *Models) PIDs() []int { return s.engine.PIDs() }

func (s *Models) options(cfg *config.Config) accel.Options {
	c := cfg.Infer.WithDefaults(s.hostMemory)
	return accel.Options{
		Launch: accel.Launch{
			Assets: s.assets, Runtime: c.Runtime, Provider: c.Provider, Vaccel: c.Vaccel, Plugins: c.Plugins, Devices: c.Devices, Threads: c.Threads,
			Llama: c.Llama, Engines: s.engines,
		},
		Memory: int64(c.Memory), MaxCall: int64(cfg.Limits.InferCall), Pixels: c.Pixels, Idle: time.Duration(c.Idle), Timeout: time.Duration(c.Timeout),
		Speed: s.Speed,
	}
}

// ListingTimeout is how long a check for damage holds up a listing. It then goes on in the background.
const ListingTimeout = 2 * time.Second

// Names lists the models that the node has.
func (s *Models) Names() []string { return s.registry.Names(s.Config.OrDefault().Models) }

// Describe checks and describes a model. For a name that the node lacks, the error matches store.ErrNotFound.
func (s *Models) Describe(name string) (api.Model, error) {
	cfg, err := s.Config.Current()
	if err != nil {
		return api.Model{}, err
	}
	m, err := s.registry.Get(cfg.Models, name)
	if err != nil {
		return api.Model{}, markModelError(s.registry.Suggest(cfg.Models, name, err))
	}
	ctx, cancel := context.WithTimeout(context.Background(), ListingTimeout)
	defer cancel()
	described := s.describeModel(m)
	if err := m.Recheck(ctx, integrity.Suspected); err != nil {
		described.Problem = err.Error()
	}
	return described, nil
}

func (s *Models) describeModel(m *model.Model) api.Model {
	described := api.Model{
		Name: m.Name, Digest: m.Digest, Size: m.Bytes, Labels: len(m.Words), Settings: m.Settings,
		Source: "hutch.yaml", Provider: s.engine.Provider(m),
	}
	described.Settings.File, described.Settings.Labels = "", ""
	if m.Stored {
		described.Source = "added"
	}
	return described
}

// markModelError says whose error it is to mend.
func markModelError(err error) error {
	switch errno.Of(err) {
	case syscall.ENOENT:
		return errkind.NotFound(err)
	case syscall.EINVAL, syscall.ENOTSUP, syscall.E2BIG, syscall.ENOEXEC:
		return errkind.Invalid(err)
	}
	return err
}

// Remove drops a model that was added, unless another needs it.
func (s *Models) Remove(name string) error {
	cfg, err := s.Config.Current()
	if err != nil {
		return err
	}
	if _, declared := cfg.Models[name]; declared {
		return fmt.Errorf("model %s comes from models: in hutch.yaml (remove it there)", name)
	}
	for _, other := range s.registry.Names(cfg.Models) {
		if m, err := s.registry.Get(cfg.Models, other); err == nil && m.Detector == name && other != name {
			return fmt.Errorf("model %s is the detector of %s (remove that first)", name, other)
		}
	}
	defer s.pruneEngines()
	return s.registry.Remove(name)
}

// Classify gives a model a picture, for a person.
func (s *Models) Classify(ctx context.Context, principal, name string, file io.Reader) (api.ModelResult, error) {
	cfg, err := s.Config.Current()
	if err != nil {
		return api.ModelResult{}, err
	}
	m, err := s.registry.Get(cfg.Models, name)
	if err != nil {
		return api.ModelResult{}, markModelError(s.registry.Suggest(cfg.Models, name, err))
	}
	picture, err := io.ReadAll(io.LimitReader(file, int64(cfg.Limits.InferCall)+1))
	if err == nil && units.Size(len(picture)) > cfg.Limits.InferCall {
		err = fmt.Errorf("the picture is larger than %s (limits.infer_call in hutch.yaml)", cfg.Limits.InferCall)
	}
	if err != nil {
		return api.ModelResult{}, errkind.Invalid(err)
	}
	person := payer{owner: principal, account: &s.people}
	answer, err := s.call(ctx, cfg, person, audit.Record{Principal: principal}, m, accel.Call{Op: accel.Classify, Picture: picture})
	if err != nil {
		return api.ModelResult{}, markModelError(err)
	}
	return api.ModelResult{Result: *answer.Result, Model: name, Provider: answer.Signature.Provider, MS: answer.Took.Seconds() * 1000}, nil
}

func (s *Models) detectorOf(cfg *config.Config, m *model.Model) (*model.Model, error) {
	if m.Detector == "" {
		return nil, nil
	}
	detector, err := s.registry.Get(cfg.Models, m.Detector)
	if err != nil {
		return nil, fmt.Errorf("the detector of %s: %w", m.Name, err)
	}
	return detector, nil
}

// payer is whom a call is made for.
type payer struct {
	owner   string // the calls of one owner share their processes
	account *accel.Account
	charge  func(pid int, used time.Duration) // nil for a person
}

// call makes a call that is allowed, and audits it as a read is audited. The record says whose it is.
func (s *Models) call(
	ctx context.Context, cfg *config.Config, by payer, record audit.Record, m *model.Model, call accel.Call,
) (answer accel.Answer, err error) {
	if err := s.DB.Admit(ctx); err != nil {
		return answer, err
	}
	detector, err := s.detectorOf(cfg, m)
	if err == nil {
		options := s.options(cfg)
		options.Owner, options.Charge = by.owner, by.charge
		answer, err = s.engine.Do(ctx, by.account, options, m, detector, call)
	}
	record.Kind, record.Verdict, record.Method, record.URL = audit.Infer, "read", string(call.Op), m.Name
	record.Digest, record.Accel, record.Status = m.Digest, answer.Signature.Provider, accel.HTTPStatus(err)
	record.Detail = fmt.Sprintf("%.1f ms, %.1f ms of processor time", answer.Took.Seconds()*1000, answer.CPU.Seconds()*1000)
	if answer.Tokens != (accel.Tokens{}) {
		record.Detail += fmt.Sprintf(", %d tokens in and %d out", answer.Tokens.Input, answer.Tokens.Output)
	}
	if detector != nil && (call.Op == accel.Classify || call.Op == accel.Detect) {
		record.Detail += ", with detector " + detector.Digest
	}
	if record.Status != http.StatusOK {
		record.Detail += ": " + text.Clip(err.Error(), 1024)
	}
	s.DB.Queue(record)
	if cfg.Audit.Strict {
		err = errors.Join(err, s.DB.Flush())
	}
	return answer, err
}
