package config

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/internal/yamlfile"
)

// Model is an entry under models.
type Model = model.Settings

// Infer says how models are run.
type Infer struct {
	Runtime  string         `json:"runtime,omitempty"`  // ONNX Runtime's library
	Provider string         `json:"provider,omitempty"` // empty for the best that works
	Vaccel   string         `json:"vaccel,omitempty"`   // libvaccel
	Plugins  []string       `json:"plugins,omitempty"`  // and what it is to load
	Llama    string         `json:"llama,omitempty"`    // llama-server
	Devices  []string       `json:"devices,omitempty"`
	Threads  int            `json:"threads,omitempty"`
	Memory   units.Size     `json:"memory,omitempty" yamlfile:"nonzero"`
	Pixels   int            `json:"pixels,omitempty" yamlfile:"nonzero"` // of one picture
	Idle     units.Duration `json:"idle,omitempty" yamlfile:"nonzero"`
	Timeout  units.Duration `json:"timeout,omitempty" yamlfile:"nonzero"`
}

// WithDefaults fills in what the file leaves out, on a host with that much memory.
func (i Infer) WithDefaults(host units.Size) Infer {
	i.Threads = cmp.Or(i.Threads, runtime.NumCPU())
	i.Memory = cmp.Or(i.Memory, max(host/4/units.MiB, 256)*units.MiB)
	i.Pixels = cmp.Or(i.Pixels, 50_000_000)
	i.Idle = cmp.Or(i.Idle, units.Duration(30*time.Second))
	i.Timeout = cmp.Or(i.Timeout, units.Duration(5*time.Minute))
	return i
}

var providers = []string{"auto", "tensorrt", "cuda", "xnnpack", "cpu"}

func (c *Config) normalizeInference(dir string) error {
	for _, name := range sortedKeys(c.Models) {
		if err := model.CheckName(name); err != nil {
			return yamlfile.At(err, "models", name)
		}
		m := c.Models[name]
		if m.File == "" {
			return yamlfile.At(errors.New("a model needs the key file"), "models", name)
		}
		resolveAll(dir, &m.File, &m.Labels)
		c.Models[name] = m
	}
	infer := &c.Infer
	resolveAll(dir, &infer.Runtime, &infer.Vaccel, &infer.Llama)
	for i := range infer.Plugins {
		resolveAll(dir, &infer.Plugins[i])
	}
	for i, device := range infer.Devices {
		if !strings.HasPrefix(filepath.Clean(device), "/dev/") {
			return yamlfile.At(fmt.Errorf("%q is not a device (give a path under /dev)", clip(device)), "infer", "devices", i)
		}
	}
	if infer.Threads < 0 || infer.Threads > 1024 || infer.Pixels < 0 {
		return yamlfile.At(errors.New("infer.threads takes 1 to 1024, and infer.pixels more than 0"), "infer")
	}
	if infer.Provider == "" {
		return nil
	}
	err := checkOneOf(&infer.Provider, "provider", providers)
	if infer.Provider == "auto" {
		infer.Provider = ""
	}
	return yamlfile.At(err, "infer", "provider")
}
