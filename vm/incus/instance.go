package incus

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/hutch/hutch/internal/retry"
	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/internal/driverutil"
)

// The keys that the driver adds to an instance. Copies and snapshots inherit them.
const (
	ownerKey   = "user.hutch.owner"
	filesKey   = "user.hutch.files"   // the name of its bootFiles
	socketsKey = "user.hutch.sockets" // the name that its sockets start with
)

//go:embed scriptlet.star
var scriptlet string

var instanceName = regexp.MustCompile(`^hutch-[0-9a-f]{12}$`)

type object = map[string]any

// instance is what the driver reads of one.
type instance struct {
	Name   string            `json:"name"`
	Status string            `json:"status"`
	Config map[string]string `json:"config"`
}

// isOurs checks the name as well as the owner, since a copy that someone has made of a task's instance inherits its keys.
func (h host) isOurs(i instance) bool {
	return i.Config[ownerKey] == h.owner && instanceName.MatchString(i.Name)
}

func instancePath(name string) string { return "/1.0/instances/" + name }

// define describes a new VM. Incus insists on a root disk; the scriptlet unplugs it, and it only holds snapshots.
func (h host) define(name string, spec vm.Spec, files bootFiles, sockets socketNames) object {
	const incusFiles = 256 << 20 // the firmware's variables and the config share lie beside a saved state
	memory := driverutil.RoundUpToMiB(spec.Memory)
	return object{
		"name": name, "type": "virtual-machine", "description": "A task of hutch", "source": object{"type": "none"},
		"profiles": []string{},
		"devices": object{"root": object{
			"type": "disk", "path": "/", "pool": h.pool, "size": "8MiB", "size.state": fmt.Sprint(memory+incusFiles, "B"),
		}},
		"config": object{
			ownerKey: h.owner, filesKey: files.name(), socketsKey: name,
			"limits.cpu": fmt.Sprint(spec.CPUs), "limits.memory": fmt.Sprint(memory, "B"),
			"boot.autostart": "false", "migration.stateful": "true",
			"security.secureboot": "false", "security.guestapi": "false", "security.agent.metrics": "false",
			"raw.qemu": qemuOptions(files, sockets), "raw.qemu.scriptlet": scriptlet,
			"raw.apparmor": fmt.Sprintf("%s/* rk,\n%s rk,\n%s.* rw,\n", files.dir, files.image, sockets),
		},
	}
}

// qemuOptions adds the same devices that the QEMU driver gives a guest.
func qemuOptions(files bootFiles, sockets socketNames) string {
	options := []string{
		"-kernel", files.path(kernelFile), "-initrd", files.path(initramfsFile), "-append", "'console=ttyAMA0" + driverutil.KernelOptions + "'",
		"-global", "virtio-mmio.force-legacy=off",
		"-chardev", "socket,id=console,path=" + sockets.path(consoleSocket),
		"-chardev", "socket,id=channel,path=" + sockets.path(channelSocket),
		"-device", "virtio-serial-device,id=serial,max_ports=2", "-device", "virtserialport,bus=serial.0,chardev=channel,name=hutch",
		"-blockdev", "file,node-name=image,read-only=on,locking=off,filename=" + files.path(imageFile),
		"-device", "virtio-blk-device,drive=image,serial=image",
	}
	if files.hasDisk {
		options = append(options, "-blockdev", "nbd,node-name=scratch,server.type=unix,server.path="+sockets.path(diskSocket),
			"-device", "virtio-blk-device,drive=scratch,serial=scratch,logical_block_size=4096,physical_block_size=4096")
	}
	return strings.Join(options, " ")
}

// create makes the instance on this member of a cluster, where its files and sockets are.
func (h host) create(ctx context.Context, definition object) error {
	path := "/1.0/instances"
	if h.Environment.Clustered {
		path += "?target=" + url.QueryEscape(h.Environment.Name)
	}
	return h.change(ctx, http.MethodPost, path, definition)
}

func (c client) setState(ctx context.Context, name, action string) error {
	return c.change(ctx, http.MethodPut, instancePath(name)+"/state", object{"action": action, "force": true, "timeout": -1})
}

// stopInstance stops an instance and, unless keep is set, deletes it. It retries, since Incus is busy for a moment with a VM
// that has just ended by itself.
func (c client) stopInstance(name string, keep bool) (err error) {
	const attempts = 8
	ctx, backoff := context.Background(), retry.Backoff{Least: 150 * time.Millisecond, Most: 10 * time.Second}
	for attempt := 1; ; attempt++ {
		var found instance
		if err = c.get(ctx, instancePath(name), &found); err == nil && found.Status != "Stopped" {
			err = c.setState(ctx, name, "stop")
		}
		if err == nil && !keep {
			err = c.change(ctx, http.MethodDelete, instancePath(name), nil)
		}
		if err == nil || isNotFound(err) {
			return nil
		}
		if !errors.As(err, new(apiError)) || attempt == attempts {
			return fmt.Errorf("remove the Incus instance %s: %w", name, err)
		}
		time.Sleep(backoff.Next())
	}
}
