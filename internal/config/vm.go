package config

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"

	"github.com/hutch/hutch/internal/yamlfile"
)

// VM says how the node runs its VMs.
type VM struct {
	Driver  string `json:"driver"`
	Accel   string `json:"accel"`
	Standby bool   `json:"standby,omitempty"`
	Incus   Incus  `json:"incus"`
}

// Incus says where the driver of that name puts its instances.
type Incus struct {
	Socket  string `json:"socket"`
	Project string `json:"project"`
	Pool    string `json:"pool,omitempty"`
}

var (
	defaultVM = VM{Driver: "qemu", Accel: "auto", Incus: Incus{Socket: "/var/lib/incus/unix.socket", Project: "hutch"}}

	drivers      = []string{"qemu", "incus"}
	accelerators = []string{"auto", "kvm", "tcg"}
	projectName  = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9.-]{0,62}$`)
)

func (v *VM) normalize() error {
	var socket, project error
	if !filepath.IsAbs(v.Incus.Socket) {
		socket = fmt.Errorf("%q is not an absolute path (Incus's own is %s)", clip(v.Incus.Socket), defaultVM.Incus.Socket)
	}
	if name := v.Incus.Project; !projectName.MatchString(name) || name == "default" {
		project = fmt.Errorf("%q cannot be hutch's own project (give a name of letters, digits, dots and dashes, other than default)", clip(name))
	}
	return cmp.Or(
		yamlfile.At(checkOneOf(&v.Driver, "driver", drivers), "driver"),
		yamlfile.At(checkOneOf(&v.Accel, "accel", accelerators), "accel"),
		yamlfile.At(socket, "incus", "socket"),
		yamlfile.At(project, "incus", "project"),
	)
}
