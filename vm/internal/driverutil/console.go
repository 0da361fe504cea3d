package driverutil

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/vm/channel"
)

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
	c.last = append(c.last, p...)
	if bytes.Contains(c.last[from:], []byte(halted)) {
		c.End(errors.New("the VM halted itself"))
	}
	c.last = c.last[max(0, len(c.last)-keep):]
	return len(p), nil
}

var fatalLine = regexp.MustCompile(`(?m)(Kernel panic - not syncing|^hutch-guest: |^fatal error: |^panic: |^qemu-system-|^confine with).*`)

// Explain says why the VM ended. It returns nil if the output does not tell.
func (c *Console) Explain() error {
	var line []byte
	for _, found := range slices.Backward(fatalLine.FindAll(c.last, -1)) {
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
