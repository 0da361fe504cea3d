// Package drivers wires the VM drivers to a node's configuration.
package drivers

import (
	"context"
	"errors"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/incus"
	"github.com/hutch/hutch/vm/qemu"
)

type entry struct {
	name   string // in vm.driver
	folder string // in the state folder
	prefix string // of its templates
	open   func() (vm.Driver, error)
}

// Switch starts VMs with the driver that the configuration names at the time, and restores each with the one that saved it.
type Switch struct {
	file    *config.File
	entries []entry
}

var _ vm.Driver = (*Switch)(nil)

// New opens no driver until it is needed. Their folders go in dir.
func New(dir home.Dir, file *config.File, assets string) *Switch {
	s := &Switch{file: file}
	add := func(name, folder, prefix string, open func(folder string) (vm.Driver, error)) {
		var mu sync.Mutex
		var opened vm.Driver
		s.entries = append(s.entries, entry{name, dir.Path(folder), prefix, func() (vm.Driver, error) {
			mu.Lock()
			defer mu.Unlock()
			if opened == nil {
				driver, err := open(dir.Path(folder))
				if err != nil {
					return nil, err
				}
				opened = driver
			}
			return opened, nil
		}})
	}
	add("incus", "incus", incus.TemplatePrefix, func(folder string) (vm.Driver, error) { return incus.New(assets, folder, s.incusOptions) })
	// Last, since its templates have no prefix.
	add("qemu", "templates", "", func(folder string) (vm.Driver, error) { return qemu.New(runtime.GOARCH, assets, folder) })
	return s
}

// incusOptions has no fallback: in another project, every checkpoint would seem to be gone.
func (s *Switch) incusOptions() (incus.Options, error) {
	cfg, err := s.file.Current()
	if err != nil {
		return incus.Options{}, err
	}
	return incus.Options(cfg.VM.Incus), nil
}

func (s *Switch) first(matches func(entry) bool) (vm.Driver, error) {
	for _, e := range s.entries {
		if matches(e) {
			return e.open()
		}
	}
	return nil, errors.New("vm.driver names no driver of this hutch")
}

// Current is the driver for new VMs.
func (s *Switch) Current() (vm.Driver, error) {
	name := s.file.OrDefault().VM.Driver
	return s.first(func(e entry) bool { return e.name == name })
}

// Probe implements vm.Driver.
func (s *Switch) Probe(ctx context.Context, wish vm.Accel) (vm.Accel, string, error) {
	driver, err := s.Current()
	if err != nil {
		return "", "", err
	}
	return driver.Probe(ctx, wish)
}

// Start implements vm.Driver. It fails if hutch.yaml is broken, rather than use the default driver.
func (s *Switch) Start(ctx context.Context, spec vm.Spec) (vm.Machine, error) {
	_, broken := s.file.Current()
	driver, err := s.Current()
	if err := errors.Join(broken, err); err != nil {
		return nil, err
	}
	return driver.Start(ctx, spec)
}

// Restore implements vm.Driver.
func (s *Switch) Restore(ctx context.Context, template string, wish vm.Accel, load func(vm.Sink) error) (vm.Machine, error) {
	driver, err := s.first(func(e entry) bool { return strings.HasPrefix(template, e.prefix) })
	if err != nil {
		return nil, err
	}
	return driver.Restore(ctx, template, wish, load)
}

// Prune implements vm.Driver, for each driver that has ever been used.
func (s *Switch) Prune(keep func(template string, lastUsed time.Time) bool) (freed int64, err error) {
	for _, e := range s.entries {
		if _, unused := os.Stat(e.folder); unused != nil {
			continue
		}
		driver, failed := e.open()
		if failed == nil {
			var bytes int64
			bytes, failed = driver.Prune(keep)
			freed += bytes
		}
		err = errors.Join(err, failed)
	}
	return freed, err
}
