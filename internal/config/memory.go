package config

import (
	"cmp"

	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/internal/units"
)

// HostMemory is all that the board has.
func HostMemory() units.Size {
	var host unix.Sysinfo_t
	_ = unix.Sysinfo(&host)
	return units.Size(host.Totalram * uint64(host.Unit))
}

// MemoryBudget is what all VMs may have together: by default, three quarters of the board's.
func (c *Config) MemoryBudget() units.Size {
	return cmp.Or(c.Limits.Memory, HostMemory()/4*3/units.MiB*units.MiB)
}
