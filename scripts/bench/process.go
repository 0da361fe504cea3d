package main

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/hutch/hutch/scripts/internal/must"
)

// process is a process id, with what /proc tells of it.
type process int

func (p process) path(file string) string { return fmt.Sprint("/proc/", int(p), "/", file) }

// field returns the number after a name in one of the process's files, or 0 if the process is gone.
func (p process) field(file, name string) (number int64) {
	content, _ := os.ReadFile(p.path(file))
	_, value, _ := strings.Cut(string(content), "\n"+name+":")
	_, _ = fmt.Sscan(value, &number)
	return number
}

// memory returns VmRSS, VmHWM or RssAnon, in bytes.
func (p process) memory(name string) int64 { return p.field("status", name) << 10 }

func (p process) pss() int64 { return p.field("smaps_rollup", "Pss") << 10 }

// diskWrites is the bytes that the process, and the children that it has waited for, have caused to be written.
func (p process) diskWrites() int64 {
	_, value, _ := strings.Cut(string(must.Get(os.ReadFile(p.path("io")))), "\nwrite_bytes:")
	return scan[int64](value)
}

// settledMemory is the resident memory after a quiet moment. It resets the peak.
func (p process) settledMemory() int64 {
	time.Sleep(3 * time.Second)
	resident := p.memory("VmRSS")
	must.Do(os.WriteFile(p.path("clear_refs"), []byte("5"), 0))
	return resident
}
