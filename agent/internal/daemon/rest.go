package daemon

import (
	"context"
	"fmt"
	"os"
	"reflect"
	"runtime"
	"runtime/debug"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/internal/audit"
)

// restAfter is how long the node must have stored nothing before it gives memory back.
const restAfter = 30 * time.Second

// restWhenQuiet lets go of what the last work left resident. It goes on unmapping the program for as long as
// the quiet lasts, since keep-alives, the daily check and Go's periodic collection map its pages again.
func restWhenQuiet(ctx context.Context, db *audit.DB) {
	for worked := true; ; {
		select {
		case <-ctx.Done():
			return
		case <-db.Committed():
			worked = true
		case <-time.After(restAfter):
			if worked {
				runtime.GC() // what is in a sync.Pool, such as a compressor of 1 MiB, goes only at the second collection
				debug.FreeOSMemory()
				db.ReleasePages()
			}
			worked = false
			unmapProgram()
		}
	}
}

// unmapProgram leaves the binary's pages to the page cache, which drops unmapped ones first.
// Most were touched only at the start, or lay beside one that was.
func unmapProgram() {
	maps, _ := os.ReadFile("/proc/self/smaps")
	for _, part := range unchangedParts(string(maps), reflect.ValueOf(unmapProgram).Pointer()) {
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, part.start, part.end-part.start, unix.MADV_DONTNEED)
	}
}

type mapping struct {
	start, end uintptr
	file       string // its device and inode
}

// unchangedParts returns the mappings of the file that holds an address which can be read from it again.
func unchangedParts(smaps string, address uintptr) (parts []mapping) {
	var m mapping
	var program, access string
	for line := range strings.Lines(smaps) {
		switch fields := strings.Fields(line); {
		case len(fields) >= 5 && !strings.HasSuffix(fields[0], ":"):
			_, _ = fmt.Sscanf(fields[0], "%x-%x", &m.start, &m.end)
			m.file, access = fields[3]+" "+fields[4], fields[1]
			if m.start <= address && address < m.end {
				program = m.file
			}
		case len(fields) == 3 && fields[0] == "Anonymous:" && fields[1] == "0" && m.file == program && !strings.Contains(access, "w"):
			parts = append(parts, m)
		}
	}
	return parts
}
