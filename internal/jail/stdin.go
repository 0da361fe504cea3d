package jail

import (
	"io"

	"golang.org/x/sys/unix"
)

// Some programs open a file for writing although they only map it privately. A seccomp filter cannot change a
// call's flags, but it can skip the call with error number 0, which the program takes for descriptor 0.

// openAsStdin comes after the files are hidden, so that the descriptor has no more rights than the cell.
func (c Cell) openAsStdin() error {
	if c.ForceReadOnly == "" {
		return nil
	}
	fd, err := unix.Open(c.ForceReadOnly, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	// As input it is empty.
	if _, err := unix.Seek(fd, 0, io.SeekEnd); err != nil {
		return err
	}
	return unix.Dup3(fd, unix.Stdin, 0)
}
