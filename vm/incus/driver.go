// Package incus runs VMs as instances of Incus, through its REST API. They boot
// hutch's own kernel and guest, and have the same channel as under QEMU.
package incus

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/channel"
	"github.com/hutch/hutch/vm/internal/driverutil"
)

// TemplatePrefix starts the name of each of this driver's templates.
const TemplatePrefix = "incus:"

// Options say where the instances go.
type Options struct {
	Socket  string
	Project string // it is made if it is missing
	Pool    string // if empty, the only one, or else "default"
}

// Driver is the vm.Driver for Incus. It shares no templates: each VM boots anew, and its instance is the template of its own checkpoints.
type Driver struct {
	// Set by New.
	assets, dir string
	options     func() (Options, error)
	random      func() string

	inUse driverutil.RefCounts // of instances and of boot files
	pins  driverutil.Pins

	lock                  driverutil.Lock // held to start, restore or prune, and guards the two fields below
	bootStamp, bootDigest string

	idMu sync.Mutex
}

var _ vm.Driver = (*Driver)(nil)

// New returns a driver that asks for its options at each use. The folder assets holds
// the arm64 kernel, modules and hutch-guest; dir is the driver's own.
func New(assets, dir string, options func() (Options, error)) (*Driver, error) {
	dir, err := driverutil.PrepareFolder(dir)
	if err != nil {
		return nil, err
	}
	return &Driver{assets: assets, dir: dir, options: options, random: randomHex, lock: make(driverutil.Lock, 1)}, nil
}

func randomHex() string {
	var random [6]byte
	_, _ = rand.Read(random[:]) // it cannot fail
	return hex.EncodeToString(random[:])
}

// id tells this node's instances from those of any other in the project.
func (d *Driver) id() (string, error) {
	d.idMu.Lock()
	defer d.idMu.Unlock()
	path := filepath.Join(d.dir, "id")
	id, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		id = []byte(d.random())
		err = durable.WriteFile(path, id)
	}
	return string(id), err
}

func (d *Driver) sockets(name string) socketNames {
	return socketNames(filepath.Join(d.dir, filepath.Base(name)))
}

// Probe implements vm.Driver. Incus never emulates.
func (d *Driver) Probe(ctx context.Context, wish vm.Accel) (vm.Accel, string, error) {
	if _, err := d.prepare(ctx, wish); err != nil {
		return "", "", err
	}
	return vm.KVM, "", nil
}

// Start implements vm.Driver.
func (d *Driver) Start(ctx context.Context, spec vm.Spec) (vm.Machine, error) {
	h, err := d.prepare(ctx, spec.Accel)
	if err != nil {
		return nil, err
	}
	m, err := d.create(ctx, h, spec)
	if err == nil {
		err = m.boot(ctx)
	}
	return m.closeOnError(err)
}

// create makes and starts an instance. It may return a machine together with an error, and the caller must then close it.
func (d *Driver) create(ctx context.Context, h host, spec vm.Spec) (*machine, error) {
	if err := d.lock.Acquire(ctx); err != nil {
		return nil, err
	}
	defer d.lock.Release()
	files, err := d.ensureFiles(ctx, spec)
	if err != nil {
		return nil, err
	}
	disk, err := files.newDisk()
	if err != nil {
		return nil, err
	}
	m := d.newMachine(h.client, "hutch-"+d.random(), files, disk)
	m.origin.Booted, m.memory = true, spec.Memory
	sockets := d.sockets(m.name)
	return m, m.launch(ctx, sockets, func() error {
		if err := h.create(ctx, h.define(m.name, spec, files, sockets)); err != nil {
			return fmt.Errorf("create the VM: %w", err)
		}
		if err := h.setState(ctx, m.name, "start"); err != nil {
			return fmt.Errorf("start the VM: %w", err)
		}
		return nil
	})
}

func (m *machine) boot(ctx context.Context) error {
	ctx, cancel := driverutil.WithBootDeadline(ctx)
	defer cancel()
	err := channel.AwaitBoot(ctx, m.channel)
	if err == nil {
		err = driverutil.BootGuest(ctx, m.channel, m.disk != nil)
	}
	if err != nil {
		return fmt.Errorf("boot the image: %w", m.explain(err))
	}
	return nil
}

// closeOnError returns the machine if err is nil, and otherwise closes it. m may be nil if err is not.
func (m *machine) closeOnError(err error) (vm.Machine, error) {
	if err == nil {
		return m, nil
	}
	if m != nil {
		m.Close()
	}
	return nil, err
}
