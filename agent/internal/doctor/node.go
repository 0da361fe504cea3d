package doctor

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/agent/internal/drivers"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/incus"
	"github.com/hutch/hutch/vm/qemu"
)

// Node checks a running node from within, with the rights that it has.
func Node(ctx context.Context, dir home.Dir, file *config.File, driver vm.Driver, dbErr error, power api.Power, link LinkStatus) []Finding {
	state := found(OK, "node-ok", "the node is running in %s", dir)
	if dbErr != nil {
		state = found(Failure, "node-cannot-audit", "the node refuses work, since it cannot audit: %v", dbErr).
			remedy("Free some space in the state folder, or mend its disk.")
	}
	cfg, settings := checkConfig(file)
	// The disk goes first: a new template would keep it busy.
	disk := checkDisk(ctx, string(dir))
	var vms []Finding
	if all, ok := driver.(*drivers.Switch); ok {
		vms = examine(ctx, all, vm.Accel(cfg.VM.Accel))
	}
	fleet := checkFleet(ctx, dir, cfg, link)
	return slices.Concat([]Finding{state, settings}, vms, disk, []Finding{checkCgroups(true), checkLlama(cfg)}, checkSensors(power), fleet)
}

// Without checks as much as the caller can, for a node that failed to with cause. It leaves the node's files as they are.
func Without(ctx context.Context, dir home.Dir, cause error) []Finding {
	state := found(Failure, "node-down", "%v; what follows was checked without it, as you", cause).
		remedy("Mend what the message names. The rest is in node.log in the state folder, or for the service in journalctl -u hutch.")
	answered := errors.As(cause, new(*api.Error))
	if answered {
		state = found(Warning, "node-refused", "%v; what follows was checked without the node, as you", cause).
			remedy("Run hutch doctor as root, or as the node's owner.")
	}
	file := config.NewFile(dir.Config())
	cfg, settings := checkConfig(file)
	disk := []Finding{found(Note, "disk-unchecked", "you cannot write in %s", dir).remedy("Run hutch doctor as root, or as the node's owner.")}
	if dir.Mine() || unix.Access(string(dir), unix.W_OK) == nil {
		disk = checkDisk(ctx, string(dir))
	}
	vms := examineApart(ctx, file, vm.Accel(cfg.VM.Accel))
	var link LinkStatus
	if answered || dir.Locked() {
		link = func() *api.Link { return nil } // a node runs, and does not tell
	}
	fleet := checkFleet(ctx, dir, cfg, link)
	return slices.Concat([]Finding{state, settings}, vms, disk, []Finding{checkCgroups(false), checkLlama(cfg)}, checkSensors(readBoard(dir, cfg)), fleet)
}

func examineApart(ctx context.Context, file *config.File, wish vm.Accel) []Finding {
	assets, err := home.Assets()
	if err != nil {
		return []Finding{guestMissing(err)}
	}
	work, err := os.MkdirTemp("", "hutch-doctor")
	if err != nil {
		return []Finding{checkRestore(qemu.Examination{Boot: err})}
	}
	defer os.RemoveAll(work)
	return examine(ctx, drivers.New(home.Dir(work), file, assets), wish)
}

func examine(ctx context.Context, all *drivers.Switch, wish vm.Accel) []Finding {
	driver, err := all.Current()
	switch driver := driver.(type) {
	case *qemu.Driver:
		return checkVMs(driver.Examine(ctx, wish))
	case *incus.Driver:
		return checkIncus(driver.Examine(ctx, wish))
	}
	return []Finding{checkRestore(qemu.Examination{Boot: err})}
}

// checkConfig gives the defaults in place of a file that it cannot use, so that the other checks go on.
func checkConfig(file *config.File) (*config.Config, Finding) {
	cfg, err := file.Current()
	switch {
	case errors.Is(err, fs.ErrPermission):
		return config.Default(), found(Warning, "config-unreadable", "%v; what follows assumes the defaults", err).
			remedy("Let the node's user read the file, and run hutch doctor as that user or as root.")
	case err != nil:
		return config.Default(), found(Failure, "config-broken", "%v", err).
			remedy("Mend the file. Until then the node allows nothing; it needs no restart.")
	}
	return cfg, found(OK, "config-ok", "the configuration is valid")
}
