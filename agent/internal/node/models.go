package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/accel"
	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/errno"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/internal/integrity"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/internal/units"
)

type inference struct {
	// Set by openInference.
	models     *model.Registry
	assets     string
	hostMemory units.Size

	engine accel.Engine
	people accel.Account // of the calls that come from no task
	desks  sync.Map      // *run: *accel.Desk
}

func (n *Node) openInference() (err error) {
	var host unix.Sysinfo_t
	_ = unix.Sysinfo(&host)
	n.inference.hostMemory = units.Size(host.Totalram * uint64(host.Unit))
	durable.Sweep(n.home.Path("models"))
	n.inference.models = model.NewRegistry(n.home.Path("models"))
	n.inference.assets, err = home.Assets()
	return err
}

// inferenceWorker is the worker's process id, or 0 while there is none.
func (n *Node) inferenceWorker() int { return n.inference.engine.PID() }

func (n *Node) inferOptions(cfg *config.Config) accel.Options {
	c := cfg.Infer.WithDefaults(n.inference.hostMemory)
	return accel.Options{
		Launch: accel.Launch{Assets: n.inference.assets, Runtime: c.Runtime, Provider: c.Provider, Vaccel: c.Vaccel, Plugins: c.Plugins, Devices: c.Devices, Threads: c.Threads},
		Memory: int64(c.Memory), MaxCall: int64(cfg.Limits.InferCall), Pixels: c.Pixels, Idle: time.Duration(c.Idle), Timeout: time.Duration(c.Timeout),
		Speed: n.inferenceSpeed,
	}
}

// inferenceSpeed is the part of the processor time that the worker wants which the governor lets it have.
func (n *Node) inferenceSpeed() float64 {
	n.mu.Lock()
	defer n.mu.Unlock()
	if w := n.governor.worker; w.Throttled() {
		return w.Share / w.Demand
	}
	return 1
}

// Models names the models that the node has.
func (n *Node) Models() []string { return n.inference.models.Names(n.Settings().Models) }

// Model checks and describes one of them. For a name that the node lacks, the error matches store.ErrNotFound.
func (n *Node) Model(name string) (api.Model, error) {
	cfg, err := n.Config.Current()
	if err != nil {
		return api.Model{}, err
	}
	m, err := n.inference.models.Get(cfg.Models, name)
	if err != nil {
		return api.Model{}, markModelError(n.inference.models.Suggest(cfg.Models, name, err))
	}
	ctx, cancel := context.WithTimeout(context.Background(), listingCheckTimeout)
	defer cancel()
	described := n.describeModel(m)
	if err := m.Recheck(ctx, integrity.Suspected); err != nil {
		described.Problem = err.Error()
	}
	return described, nil
}

func (n *Node) describeModel(m *model.Model) api.Model {
	described := api.Model{
		Name: m.Name, Digest: m.Digest, Size: m.Bytes, Labels: len(m.Words), Settings: m.Settings,
		Source: "hutch.yaml", Provider: n.inference.engine.Provider(m),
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
		return marked{err, store.ErrNotFound}
	case syscall.EINVAL, syscall.ENOTSUP, syscall.E2BIG, syscall.ENOEXEC:
		return Invalid(err)
	}
	return err
}

// AddModel stores a model under a name, in place of any earlier one, once it has proved to load.
func (n *Node) AddModel(ctx context.Context, by Principal, name string, given api.NewModel, file io.Reader) (api.Model, error) {
	cfg, err := n.Config.Current()
	if err != nil {
		return api.Model{}, err
	}
	if _, declared := cfg.Models[name]; declared {
		return api.Model{}, conflict("model %s comes from models: in hutch.yaml (remove it there, or take another name)", name)
	}
	options := n.inferOptions(cfg)
	var trial accel.Answer
	m, err := n.inference.models.Add(name, given.Settings, given.Labels, file, options.Memory, func(m *model.Model) error {
		if _, err := n.detectorOf(cfg, m); err != nil {
			return err
		}
		if trial, err = n.inference.engine.Try(ctx, options, m); err != nil {
			return err
		}
		return n.DB.Append(audit.Record{Kind: audit.Config, Principal: by.Name, Digest: m.Digest, Detail: "add model " + name})
	})
	if err != nil {
		return api.Model{}, Invalid(err)
	}
	added := n.describeModel(m)
	added.Provider, added.Inputs, added.Outputs = trial.Signature.Provider, trial.Signature.Inputs, trial.Signature.Outputs
	return added, nil
}

// RemoveModel drops a model that was added, unless another needs it.
func (n *Node) RemoveModel(name string) error {
	cfg, err := n.Config.Current()
	if err != nil {
		return err
	}
	if _, declared := cfg.Models[name]; declared {
		return fmt.Errorf("model %s comes from models: in hutch.yaml (remove it there)", name)
	}
	for _, other := range n.inference.models.Names(cfg.Models) {
		if m, err := n.inference.models.Get(cfg.Models, other); err == nil && m.Detector == name && other != name {
			return fmt.Errorf("model %s is the detector of %s (remove that first)", name, other)
		}
	}
	return n.inference.models.Remove(name)
}

// RunModel gives a model a picture, for a person.
func (n *Node) RunModel(ctx context.Context, by Principal, name string, file io.Reader) (api.ModelResult, error) {
	cfg, err := n.Config.Current()
	if err != nil {
		return api.ModelResult{}, err
	}
	m, err := n.inference.models.Get(cfg.Models, name)
	if err != nil {
		return api.ModelResult{}, markModelError(n.inference.models.Suggest(cfg.Models, name, err))
	}
	picture, err := io.ReadAll(io.LimitReader(file, int64(cfg.Limits.InferCall)+1))
	if err == nil && units.Size(len(picture)) > cfg.Limits.InferCall {
		err = fmt.Errorf("the picture is larger than %s (limits.infer_call in hutch.yaml)", cfg.Limits.InferCall)
	}
	if err != nil {
		return api.ModelResult{}, Invalid(err)
	}
	answer, err := n.callModel(ctx, cfg, &n.inference.people, audit.Record{Principal: by.Name}, m, accel.Call{Op: accel.Classify, Picture: picture})
	if err != nil {
		return api.ModelResult{}, markModelError(err)
	}
	return api.ModelResult{Result: *answer.Result, Model: name, Provider: answer.Signature.Provider, MS: answer.Took.Seconds() * 1000}, nil
}

func (n *Node) detectorOf(cfg *config.Config, m *model.Model) (*model.Model, error) {
	if m.Detector == "" {
		return nil, nil
	}
	detector, err := n.inference.models.Get(cfg.Models, m.Detector)
	if err != nil {
		return nil, fmt.Errorf("the detector of %s: %w", m.Name, err)
	}
	return detector, nil
}

// callModel makes a call that is allowed, and audits it as a read is audited. The record says whose it is.
func (n *Node) callModel(ctx context.Context, cfg *config.Config, account *accel.Account, record audit.Record, m *model.Model, call accel.Call) (answer accel.Answer, err error) {
	if err := n.DB.Admit(ctx); err != nil {
		return answer, err
	}
	detector, err := n.detectorOf(cfg, m)
	if err == nil {
		answer, err = n.inference.engine.Do(ctx, account, n.inferOptions(cfg), m, detector, call)
	}
	record.Kind, record.Verdict, record.Method, record.URL = audit.Infer, "read", string(call.Op), m.Name
	record.Digest, record.Accel, record.Status = m.Digest, answer.Signature.Provider, accel.HTTPStatus(err)
	record.Detail = fmt.Sprintf("%.1f ms, %.1f ms of processor time", answer.Took.Seconds()*1000, answer.CPU.Seconds()*1000)
	if detector != nil && (call.Op == accel.Classify || call.Op == accel.Detect) {
		record.Detail += ", with detector " + detector.Digest
	}
	if record.Status != http.StatusOK {
		record.Detail += ": " + text.Clip(err.Error(), 1024)
	}
	n.DB.Queue(record)
	if cfg.Audit.Strict {
		err = errors.Join(err, n.DB.Flush())
	}
	return answer, err
}
