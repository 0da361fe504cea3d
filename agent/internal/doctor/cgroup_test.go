package doctor

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"testing"
)

// pretend makes files the host's /proc and /sys. An empty one is left out.
func pretend(t *testing.T, files map[string]string) {
	t.Helper()
	root := t.TempDir()
	t.Setenv("HOST_PROC", root+"/proc")
	t.Setenv("HOST_SYS", root+"/sys")
	for name, content := range files {
		path := filepath.Join(root, name)
		if content != "" {
			must(t, os.MkdirAll(filepath.Dir(path), 0o755))
			must(t, os.WriteFile(path, []byte(content), 0o644))
		}
	}
}

func TestCgroups(t *testing.T) {
	const root, own = "sys/fs/cgroup/", "sys/fs/cgroup/system.slice/hutch.service/"
	const child, ended = "5000001", "5000002"
	service := map[string]string{
		"proc/self/cgroup":             "0::/system.slice/hutch.service\n",
		"proc/" + child + "/status":    fmt.Sprintf("Name:\tqemu\nPPid:\t%d\n", os.Getpid()),
		root + "cgroup.controllers":    "cpuset cpu io\n",
		own + "cgroup.controllers":     "cpu\n",
		own + "cgroup.subtree_control": "\n",
		own + "cgroup.procs":           fmt.Sprintln(os.Getpid(), child, ended),
		own + "cpu.max":                "max 100000\n",
	}
	for _, row := range []struct{ file, content, want string }{
		{"", "", "ok cgroup-ok"},
		{"proc/self/cgroup", "0::/system.slice/hutch.service/node\n", "ok cgroup-ok"},
		{root + "cgroup.controllers", "", "note cgroup-v1"},
		{root + "cgroup.controllers", "cpuset io\n", "note cgroup-no-cpu"},
		{own + "cgroup.controllers", "memory pids\n", "note cgroup-not-delegated"},
		{"proc/" + child + "/status", "Name:\tbash\nPPid:\t0\n", "note cgroup-not-delegated"},
		{own + "cpu.max", "", "note cgroup-no-quota"},
	} {
		files := maps.Clone(service)
		files[row.file] = row.content
		pretend(t, files)
		expect(t, row, row.want, checkCgroups(true))
	}
}

func TestAPiIsKnownByItsInterruptController(t *testing.T) {
	for interrupts, want := range map[string]bool{
		" 11:  51 GICv2  30 Level  arch_timer": true, " 3: 9 GIC-0 27 Level arch_timer": true,
		" 11:  51 GICv3  27 Level  arch_timer": false, "  0:  44 IO-APIC 2-edge timer": false,
	} {
		pretend(t, map[string]string{"proc/interrupts": interrupts})
		if hasGICv2() != want {
			t.Errorf("%q: want %v", interrupts, want)
		}
	}
}
