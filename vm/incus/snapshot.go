package incus

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/internal/scratch"
)

// A checkpoint is a stateful snapshot. The node's own file holds only the
// snapshot's name, in place of the devices, and the pages of the scratch disk.

// restorer is the vm.Sink that reads such a file.
type restorer struct {
	disk     *scratch.Disk // nil without one
	snapshot string
}

func (r *restorer) Page(page vm.Page, content []byte) error {
	if !page.Disk || r.disk == nil {
		return fmt.Errorf("%w: it has a page that the VM has no place for", vm.ErrUnloadable)
	}
	return r.disk.Restore(page.Index, content)
}

func (r *restorer) Devices(state []byte) error {
	r.snapshot = string(state)
	return nil
}

func (m *machine) Save(ctx context.Context, sink vm.Sink, all bool) error {
	// Incus resumes the VM after a snapshot. So the disk is saved first, and reads of the channel are paused until Resume, so that
	// the node does not act on anything that the guest says after its snapshot.
	if m.disk != nil {
		if err := m.disk.Save(sink, all); err != nil {
			return err
		}
	}
	// Not every pool tells what a snapshot takes, so it counts as the VM's whole memory.
	if err := vm.Charge(sink, m.memory); err != nil {
		return err
	}
	m.channel.setPaused(true)
	name := "checkpoint-" + m.random()
	if err := m.change(ctx, http.MethodPost, instancePath(m.name)+"/snapshots", object{"name": name, "stateful": true}); err != nil {
		return err
	}
	m.saved.Store(true)
	return sink.Devices([]byte(name))
}

// Restore implements vm.Driver.
func (d *Driver) Restore(ctx context.Context, template string, wish vm.Accel, load func(vm.Sink) error) (vm.Machine, error) {
	h, err := d.prepare(ctx, wish)
	if err != nil {
		return nil, err
	}
	m, err := d.restore(ctx, h, strings.TrimPrefix(template, TemplatePrefix), load)
	if refused, ok := errors.AsType[apiError](err); ok && (isNotFound(err) || strings.Contains(refused.message, "Failed restoring state")) {
		err = fmt.Errorf("%w: %w", vm.ErrUnloadable, err)
	}
	return m.closeOnError(err)
}

// restore may return a machine together with an error, and the caller must then close it.
func (d *Driver) restore(ctx context.Context, h host, source string, load func(vm.Sink) error) (*machine, error) {
	if err := d.lock.Acquire(ctx); err != nil {
		return nil, err
	}
	defer d.lock.Release()
	found, files, err := d.openInstance(ctx, h, source)
	if err != nil {
		return nil, err
	}
	var state restorer
	if state.disk, err = files.newDisk(); err != nil {
		return nil, err
	}
	snapshots, err := h.snapshots(ctx, source)
	if err == nil {
		err = load(&state)
	}
	if err == nil && !slices.Contains(snapshots, state.snapshot) {
		err = fmt.Errorf("%w: the snapshot %q of the Incus instance %s is gone", vm.ErrUnloadable, state.snapshot, source)
	}
	if err != nil {
		state.disk.Close()
		return nil, err
	}

	// An instance is restored in place only from its newest snapshot, and is otherwise copied. Other checkpoints may need the
	// later snapshots, and ZFS can restore only the newest.
	name := source
	inPlace := !d.inUse.IsHeld(source) && snapshots[len(snapshots)-1] == state.snapshot
	if !inPlace {
		name = "hutch-" + d.random()
	}
	m := d.newMachine(h.client, name, files, state.disk)
	m.saved.Store(inPlace)
	m.memory, _ = strconv.ParseInt(strings.TrimSuffix(found.Config["limits.memory"], "B"), 10, 64)
	if inPlace {
		err = h.stopInstance(name, true) // a node that crashed has left it running
	} else {
		err = h.copyWithSnapshot(ctx, source, name, state.snapshot)
	}
	if err == nil {
		err = m.launch(ctx, d.sockets(found.Config[socketsKey]), func() error {
			return h.change(ctx, http.MethodPut, instancePath(name), object{"restore": state.snapshot, "stateful": true})
		})
	}
	if err == nil && !inPlace {
		err = h.deleteSnapshot(ctx, name, state.snapshot)
	}
	return m, err
}

func (d *Driver) openInstance(ctx context.Context, h host, name string) (found instance, files bootFiles, err error) {
	if !instanceName.MatchString(name) {
		return found, files, fmt.Errorf("%w: %q names no instance", vm.ErrUnloadable, name)
	}
	if err := h.get(ctx, instancePath(name), &found); err != nil {
		return found, files, fmt.Errorf("instance %s: %w", name, err)
	}
	switch folder := found.Config[filesKey]; {
	case !h.isOurs(found):
		err = fmt.Errorf("%w: it is another node's", vm.ErrUnloadable)
	case !strings.HasPrefix(folder, filesPrefix):
		err = fmt.Errorf("%w: it is of another format", vm.ErrUnloadable)
	default:
		files, err = d.openFiles(ctx, folder, "")
	}
	if err != nil {
		return found, files, fmt.Errorf("the Incus instance %s: %w", name, err)
	}
	return found, files, nil
}

// snapshots lists their names, oldest first.
func (c client) snapshots(ctx context.Context, name string) (names []string, err error) {
	err = c.get(ctx, instancePath(name)+"/snapshots", &names)
	for i, link := range names {
		link, _, _ = strings.Cut(link, "?")
		names[i] = path.Base(link)
	}
	return names, err
}

func (c client) deleteSnapshot(ctx context.Context, name, snapshot string) error {
	return c.change(ctx, http.MethodDelete, instancePath(name)+"/snapshots/"+snapshot, nil)
}

// copyWithSnapshot copies an instance and keeps one snapshot of the copy. Incus cannot copy a saved state except with its whole instance.
func (h host) copyWithSnapshot(ctx context.Context, source, name, snapshot string) error {
	if err := h.create(ctx, object{
		"name": name, "type": "virtual-machine", "profiles": []string{},
		"source": object{"type": "copy", "source": source, "project": h.project, "allow_inconsistent": true},
	}); err != nil {
		return fmt.Errorf("copy the Incus instance %s: %w", source, err)
	}
	copied, err := h.snapshots(ctx, name)
	for _, other := range slices.Backward(copied) {
		if err == nil && other != snapshot {
			err = h.deleteSnapshot(ctx, name, other)
		}
	}
	return err
}
