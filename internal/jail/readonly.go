package jail

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// ReadOnly opens a file again, for a program that is confined with Hardware. Through /proc/self/fd, that could open the original for
// writing, as far as the file's mount allows. So under Namespaces the file is opened through the read-only mount of a short-lived cell.
func (m Method) ReadOnly(file *os.File) (*os.File, error) {
	link := fmt.Sprint("/proc/self/fd/", file.Fd())
	if m == Landlock {
		return os.Open(link)
	}
	path, err := os.Readlink(link)
	if err != nil {
		return nil, err
	}
	var failure strings.Builder
	cmd := Cell{Method: m, Readable: []string{path}, Linger: true}.Command()
	cmd.Stderr = &failure
	hold, inErr := cmd.StdinPipe()
	ready, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	ended := make(chan error, 1)
	if err := Start(cmd, func(err error) { ended <- err }); err != nil {
		return nil, err
	}
	var again *os.File
	if _, err = ready.Read(make([]byte, 1)); err == nil {
		again, err = os.OpenFile(fmt.Sprint("/proc/", cmd.Process.Pid, "/root", path), os.O_RDONLY|unix.O_NONBLOCK, 0)
	}
	hold.Close()
	if err = cmp.Or(<-ended, err); err == nil && !sameFile(file, again) {
		err = errors.New("it was replaced meanwhile")
	}
	if err != nil {
		again.Close()
		return nil, fmt.Errorf("open %s read-only: %w %s", path, err, strings.TrimSpace(failure.String()))
	}
	return again, nil
}

func sameFile(a, b *os.File) bool {
	first, firstErr := a.Stat()
	second, secondErr := b.Stat()
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

// linger tells the parent that the cell stands, and keeps it until the parent closes standard input.
func linger() error {
	_, err := fmt.Println()
	if err == nil {
		_, err = io.Copy(io.Discard, os.Stdin)
	}
	return err
}
