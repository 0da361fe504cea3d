package kit

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/vm/channel"
)

// CPUTime reads the processor clock of any user's process, or is 0 once that is gone.
func CPUTime(pid int) time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(int32(^pid<<3|2), &now) // as clock_getcpuclockid does
	return time.Duration(now.Nano())
}

// Console keeps the end of what QEMU and the guest's console print.
type Console struct {
	// End is called if the guest halts, which QEMU does not notice. On amd64 without ACPI, so does a guest that powers off.
	End  func(why error)
	last []byte
}

func (c *Console) Write(p []byte) (int, error) {
	const keep = 16 << 10
	const halted = "System halted"
	from := max(0, len(c.last)-len(halted))
	if c.last = append(c.last, p...); bytes.Contains(c.last[from:], []byte(halted)) {
		c.End(errors.New("the VM halted itself"))
	}
	c.last = c.last[max(0, len(c.last)-keep):]
	return len(p), nil
}

var telling = regexp.MustCompile(`(?m)(Kernel panic - not syncing|^hutch-guest: |^fatal error: |^panic: |^qemu-system-|^confine with).*`)

// Explain says why the VM ended, or is nil if nothing that it printed does.
func (c *Console) Explain() error {
	var line []byte
	for _, found := range slices.Backward(telling.FindAll(c.last, -1)) {
		if !bytes.Contains(found, []byte(": warning: ")) {
			line = found
		}
	}
	switch {
	case bytes.Contains(c.last, []byte("deadlocked on memory")):
		return errors.New(channel.OutOfMemory)
	case line != nil:
		return fmt.Errorf("the VM stopped: %s", text.Line(text.Clip(string(bytes.TrimSpace(line)), 500)))
	}
	return nil
}
