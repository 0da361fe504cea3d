package qemu

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/internal/driverutil"
)

// templateFormat rises with any change to the files of a template or the devices
// of a VM, and when the host can no longer talk to an older hutch-guest.
const templateFormat = 1

// shape is all that a template depends on.
type shape struct {
	Arch   string   `json:"arch"`
	Accel  vm.Accel `json:"accel"`
	QEMU   version  `json:"qemu"`
	Boot   string   `json:"boot"`
	Image  string   `json:"image"`
	CPUs   int      `json:"cpus"`
	Memory int64    `json:"memory"`
	Disk   int64    `json:"disk"`
	NoACPI bool     `json:"no_acpi,omitempty"`
}

// name is the template's folder. Checkpoints refer to it, so the bytes that are hashed must stay the same within a format.
func (s shape) name() string {
	encoded, _ := json.Marshal(struct {
		Format int `json:"format"`
		shape
	}{templateFormat, s})
	return fmt.Sprintf("%.8x", sha256.Sum256(encoded))
}

// footprint is about how much of the disk a template takes: the memory that a boot touches, and the scratch disk's tables.
func (s shape) footprint() int64 {
	const kernel = 128 << 20
	return min(s.Memory, kernel+s.Memory/32) + s.Disk/256
}

type manifest struct {
	shape
	RAM string `json:"ram"` // its SHA-256
}

// id tells apart two boots of one shape: a checkpoint fits only the one it was taken on.
func (m manifest) id() string { return fmt.Sprintf("%s-%.12s", m.name(), m.RAM) }

func templateName(id string) string {
	name, _, _ := strings.Cut(id, "-")
	return filepath.Base(name)
}

func manifestIn(dir string) durable.JSONFile {
	return durable.JSONFile{Path: filepath.Join(dir, manifestFile), Format: templateFormat}
}

func readManifest(dir string) (m manifest, err error) {
	err = manifestIn(dir).Load(&m)
	return m, err
}

// ensureTemplate returns the id of the shape's template, and boots one if there is none or its id is unusable. If several
// callers find the same template unusable, only the first one boots.
func (d *Driver) ensureTemplate(ctx context.Context, tools *tools, s shape, image, unusable string) (id string, booted bool, err error) {
	dir := filepath.Join(d.dir, s.name())
	existing := func() string {
		m, err := readManifest(dir)
		if err != nil || m.shape != s || m.id() == unusable {
			return ""
		}
		return m.id()
	}
	if id := existing(); id != "" {
		return id, false, nil
	}
	if err := d.booting.Acquire(ctx); err != nil {
		return "", false, err
	}
	defer d.booting.Release()
	if id := existing(); id != "" {
		return id, false, nil
	}
	m, err := d.replaceTemplate(ctx, launch{tools: tools, shape: s}, image)
	if err != nil {
		return "", false, fmt.Errorf("boot the image: %w", driverutil.ExplainDiskFull(d.dir, err))
	}
	return m.id(), true, nil
}

func (d *Driver) replaceTemplate(ctx context.Context, l launch, image string) (m manifest, err error) {
	dir := filepath.Join(d.dir, l.shape.name())
	// The old template goes first, since the disk may not have space for both.
	if err := removeTemplate(dir); err != nil {
		return m, err
	}
	if err := vm.ClaimSpace(ctx, l.shape.footprint()); err != nil {
		return m, err
	}
	if l.dir, err = os.MkdirTemp(d.dir, durable.TempPrefix); err != nil {
		return m, err
	}
	defer os.RemoveAll(l.dir)
	if m, err = d.makeTemplate(ctx, l, image); err != nil {
		return m, err
	}
	return m, errors.Join(os.Rename(l.dir, dir), durable.Sync(d.dir))
}

// removeTemplate removes the manifest first, so that what a crash leaves is never mistaken for a template.
func removeTemplate(dir string) error {
	_ = os.Remove(filepath.Join(dir, manifestFile))
	return os.RemoveAll(dir)
}

// openTemplate returns the launch of a clone. The caller must still verify its files. image is the path of the image in its store, or "".
func (d *Driver) openTemplate(ctx context.Context, id, image string) (launch, error) {
	tools, err := d.findTools()
	if err != nil {
		return launch{}, err
	}
	l, err := d.readTemplate(ctx, id, image)
	l.tools = tools
	return l, driverutil.MarkUnloadable(ctx, err)
}

func (d *Driver) readTemplate(ctx context.Context, id, image string) (l launch, err error) {
	l.dir = filepath.Join(d.dir, templateName(id))
	m, err := readManifest(l.dir)
	if err != nil {
		return l, err
	}
	if m.id() != id {
		return l, errors.New("it has been made anew since")
	}
	l.shape = m.shape
	if l.checksums, err = checksumsOf(ctx, l.dir, m); err != nil {
		return l, err
	}
	pin := filepath.Join(l.dir, imageFile)
	if err := d.pins.Check(pin, image, l.checksums); err != nil {
		return l, err
	}
	driverutil.MarkUsed(l.dir)
	l.image, err = driverutil.RealPath(pin)
	return l, err
}

// Prune implements vm.Driver.
func (d *Driver) Prune(keep func(template string, lastUsed time.Time) bool) (freed int64, err error) {
	entries, err := os.ReadDir(d.dir)
	for _, entry := range entries {
		dir := filepath.Join(d.dir, entry.Name())
		info, statErr := entry.Info()
		if statErr != nil || !entry.IsDir() || strings.HasPrefix(entry.Name(), durable.TempPrefix) {
			continue
		}
		d.inUse.IfNotHeld(entry.Name(), func() {
			m, readErr := readManifest(dir)
			intact := readErr == nil || errors.Is(readErr, durable.ErrNewerFormat) // A later release's template is kept by its age alone.
			if intact && keep(m.id(), info.ModTime()) {
				return
			}
			freed += driverutil.UnsharedBytes(dir)
			err = errors.Join(err, removeTemplate(dir))
		})
	}
	return freed, err
}
