package incus

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/vm"
)

// serverInfo is the daemon's answer to GET /1.0.
type serverInfo struct {
	Auth        string   `json:"auth"`
	Extensions  []string `json:"api_extensions"`
	Environment struct {
		Version      string `json:"server_version"`
		Name         string `json:"server_name"`
		Clustered    bool   `json:"server_clustered"`
		Architecture string `json:"kernel_architecture"`
		Drivers      string `json:"driver"` // as "lxc | qemu"
	} `json:"environment"`
}

// host is a client of the daemon, with what is known about that daemon.
type host struct {
	client
	serverInfo
	owner string // marks this node's instances
	pool  string // set by prepare
}

func (d *Driver) connect(ctx context.Context) (h host, err error) {
	options, err := d.options()
	if err != nil {
		return h, err
	}
	h = host{client: client{options.Socket, options.Project}, pool: options.Pool}
	if err := (client{socket: h.socket}).get(ctx, "/1.0", &h.serverInfo); err != nil {
		return h, err
	}
	id, err := d.id()
	// Boards flashed from one image share an id, and may share a cluster.
	h.owner = h.Environment.Name + "/" + id
	return h, err
}

// prepare returns a host that can run hutch's VMs, with its project made.
func (d *Driver) prepare(ctx context.Context, wish vm.Accel) (h host, err error) {
	if wish == vm.Emulated {
		return h, errors.New("vm.accel is tcg, but Incus runs VMs only on KVM (set it to auto, or vm.driver to qemu)")
	}
	if h, err = d.connect(ctx); err != nil {
		return h, err
	}
	if err := h.check(); err != nil {
		return h, err
	}
	if h.pool, err = h.choosePool(ctx); err != nil {
		return h, err
	}
	return h, h.ensureProject(ctx)
}

func (s serverInfo) check() error {
	// A scriptlet can take devices away from 6.0.4 and 6.9 on. No API extension shows that.
	version := make([]int, 3)
	_, _ = fmt.Sscanf(s.Environment.Version, "%d.%d.%d", &version[0], &version[1], &version[2]) // what is left out is 0
	atLeast := func(least ...int) bool { return slices.Compare(version, least) >= 0 }
	tooOld := !atLeast(6, 0, 4) || atLeast(6, 1) && !atLeast(6, 9)
	switch env := s.Environment; {
	case s.Auth != "trusted":
		return errors.New("the Incus daemon does not trust the node (set vm.incus.socket to its own unix.socket)")
	case tooOld || !slices.Contains(s.Extensions, "qemu_scriptlet"):
		return fmt.Errorf("this is Incus %s, whose VMs hutch cannot strip of their devices (update to 6.0.4, or to 6.9 or later)", text.Line(env.Version))
	case env.Architecture != "aarch64":
		return fmt.Errorf("the Incus driver runs only on arm64, and this host is %s (set vm.driver to qemu)", text.Line(env.Architecture))
	case !strings.Contains(env.Drivers, "qemu"):
		return errors.New("this Incus cannot run VMs: it needs KVM, QEMU and the module vhost_vsock, which stock JetPack lacks " +
			"(incus warning list says which is missing; add it and restart Incus, or set vm.driver to qemu)")
	}
	return nil
}

func (h host) choosePool(ctx context.Context) (string, error) {
	var pools []string
	if err := (client{socket: h.socket}).get(ctx, "/1.0/storage-pools", &pools); err != nil {
		return "", err
	}
	for i, link := range pools {
		pools[i], _ = url.PathUnescape(path.Base(link))
	}
	slices.Sort(pools)
	switch listed := text.Line(strings.Join(pools, ", ")); {
	case len(pools) == 0:
		return "", errors.New("this Incus has no storage pool (make one, as with incus storage create default dir)")
	case slices.Contains(pools, h.pool):
		return h.pool, nil
	case h.pool != "":
		return "", fmt.Errorf("this Incus has no storage pool %q (set vm.incus.pool to one of %s)", h.pool, listed)
	case len(pools) == 1:
		return pools[0], nil
	case slices.Contains(pools, "default"):
		return "default", nil
	default:
		return "", fmt.Errorf("this Incus has several storage pools (set vm.incus.pool to one of %s)", listed)
	}
}

func (h host) ensureProject(ctx context.Context) error {
	daemon := client{socket: h.socket}
	var project struct{ Config map[string]string }
	err := daemon.get(ctx, "/1.0/projects/"+h.project, &project)
	if isNotFound(err) {
		err = daemon.change(ctx, http.MethodPost, "/1.0/projects", object{"name": h.project, "description": "The VMs of hutch's tasks"})
		if err != nil && daemon.get(ctx, "/1.0/projects/"+h.project, &project) == nil {
			err = nil // another task has made it meanwhile
		}
	}
	if err != nil {
		return fmt.Errorf("make the Incus project %s: %w", h.project, err)
	}
	restricted := slices.Contains([]string{"true", "1", "yes", "on"}, strings.ToLower(project.Config["restricted"]))
	for _, key := range []string{"restricted.virtual-machines.lowlevel", "restricted.snapshots"} {
		if restricted && project.Config[key] != "allow" {
			return fmt.Errorf("the Incus project %s is restricted "+
				"(run incus project set %[1]s restricted.virtual-machines.lowlevel=allow restricted.snapshots=allow)", h.project)
		}
	}
	return nil
}
