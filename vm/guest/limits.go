package guest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// kernelSettings are what a container finds on a large host. The kernel derives most of its own from the size of memory, and so in a
// small VM stops programs long before that memory is used.
var kernelSettings = map[string]string{
	"kernel/threads-max":            "262144",
	"kernel/pid_max":                "4194304",
	"fs/file-max":                   "2147483647",
	"fs/inotify/max_user_watches":   "1048576",
	"fs/inotify/max_user_instances": "8192",
	"fs/epoll/max_user_watches":     "1048576",
	"vm/max_map_count":              "1048576",
	"net/ipv4/tcp_max_syn_backlog":  "4096",
	// A container can reserve more than its limit, and runtimes do so for heaps that they never fill.
	"vm/overcommit_memory": "1",
	// Docker sets these two, so that any user can listen on port 80 and ping.
	"net/ipv4/ip_unprivileged_port_start": "0",
	"net/ipv4/ping_group_range":           "0 2147483647",
}

// processLimits are inherited by every process.
var processLimits = map[int]unix.Rlimit{
	// The soft limit is less than Docker's million, because some programs close every possible descriptor, or allocate for each.
	unix.RLIMIT_NOFILE:     {Cur: 1 << 16, Max: 1 << 20},
	unix.RLIMIT_NPROC:      {Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY},
	unix.RLIMIT_SIGPENDING: {Cur: 1 << 16, Max: 1 << 16},
	unix.RLIMIT_MEMLOCK:    {Cur: 8 << 20, Max: 8 << 20}, // Linux before 5.16 gives 64 KiB
}

func raiseLimits() error {
	for name, value := range kernelSettings {
		// A kernel that was built without a feature lacks its setting.
		if err := os.WriteFile("/proc/sys/"+name, []byte(value), 0); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for resource, limit := range processLimits {
		if err := unix.Setrlimit(resource, &limit); err != nil {
			return fmt.Errorf("set resource limit %d: %w", resource, err)
		}
	}
	return nil
}
