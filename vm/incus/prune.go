package incus

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hutch/hutch/vm/internal/driverutil"
)

// Prune implements vm.Driver. It also stops the instances that an earlier run of the node has left
// running. No later VM can use an instance, so each counts as last used long ago.
func (d *Driver) Prune(keep func(template string, lastUsed time.Time) bool) (freed int64, err error) {
	ctx := context.Background()
	h, err := d.connect(ctx)
	if err != nil {
		return 0, err
	}
	_ = d.lock.Acquire(ctx) // It cannot fail: ctx never ends, and each holder's calls have a timeout.
	defer d.lock.Release()
	var instances []instance
	if err := h.get(ctx, "/1.0/instances?recursion=1", &instances); err != nil && !isNotFound(err) {
		return 0, err
	}
	needed := map[string]bool{}
	for _, i := range instances {
		if !h.isOurs(i) {
			continue
		}
		if d.inUse.IsHeld(i.Name) {
			needed[i.Config[filesKey]] = true // The VM may be saved and closed before the loop below reaches its files.
			continue
		}
		kept := keep(TemplatePrefix+i.Name, time.Time{})
		if kept {
			needed[i.Config[filesKey]] = true
		}
		if !kept || i.Status != "Stopped" {
			err = errors.Join(err, h.stopInstance(i.Name, kept))
		}
	}
	entries, readErr := os.ReadDir(d.dir)
	for _, entry := range entries {
		name, path := entry.Name(), filepath.Join(d.dir, entry.Name())
		switch info, statErr := entry.Info(); {
		case statErr != nil:
		case info.Mode()&os.ModeSocket != 0:
			_ = os.Remove(path) // a crash has left it
		case strings.HasPrefix(name, "boot") && !needed[name] && !d.inUse.IsHeld(name) && !keep(TemplatePrefix+name, info.ModTime()):
			freed += driverutil.UnsharedBytes(path)
			// The image goes first, so that what a crash leaves is never mistaken for boot files.
			_ = os.Remove(filepath.Join(path, imageFile))
			err = errors.Join(err, os.RemoveAll(path))
		}
	}
	return freed, errors.Join(err, readErr)
}
