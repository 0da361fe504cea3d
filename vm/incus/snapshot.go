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
	// Incus lets the VM run on after a snapshot. So the disk goes first, and until Resume nobody hears the guest.
	if m.disk != nil {
		if err := m.disk.Save(sink, all); err != nil {
			return err
		}
	}
	// Not every pool tells what a snapshot takes, so it counts as the VM's whole memory.
	if err := vm.Charge(sink, m.memory); err != nil {
		return err
	}
	m.channel.hold(true)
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
	var refused refusal
	if errors.As(err, &refused) && (notFound(err) || strings.Contains(refused.message, "Failed restoring state")) {
		err = fmt.Errorf("%w: %w", vm.ErrUnloadable, err)
	}
	return m.orClose(err)
}

// restore may return a machine to close, together with an error.
func (d *Driver) restore(ctx context.Context, h host, source string, load func(vm.Sink) error) (*machine, error) {
	if err := d.turn.Take(ctx); err != nil {
		return nil, err
	}
	defer d.turn.Give()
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
		if state.disk != nil {
			state.disk.Close()
		}
		return nil, err
	}

	// Other checkpoints may need the later snapshots, and ZFS restores only the newest.
	name, inPlace := source, !d.users.Has(source) && snapshots[len(snapshots)-1] == state.snapshot
	if !inPlace {
		name = "hutch-" + d.random()
	}
	m := d.newMachine(h.client, name, files, state.disk)
	m.saved.Store(inPlace)
	m.memory, _ = strconv.ParseInt(strings.TrimSuffix(found.Config["limits.memory"], "B"), 10, 64)
	if inPlace {
		err = h.end(name, true) // a node that crashed has left it running
	} else {
		err = h.copyFor(ctx, source, name, state.snapshot)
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
	case !h.owns(found):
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

// copyFor makes a copy with one snapshot. Incus keeps a saved state under a new name only as part of a whole instance.
func (h host) copyFor(ctx context.Context, source, name, snapshot string) error {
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
