package jail

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"
)

// Socket leads to a confined program that can only serve on a path. It is safe for concurrent use.
type Socket struct {
	path string

	mu    sync.Mutex
	found *os.File // names the socket once its folder is gone
}

// AllowSocket starts the program in an empty folder, where it may listen on a Unix socket of some name.
func (c *Cell) AllowSocket(name string) (*Socket, error) {
	folder, err := os.MkdirTemp("", "hutch-socket")
	c.ListenIn = folder
	return &Socket{path: filepath.Join(folder, name)}, err
}

// Dial fails until the program has made its socket.
func (s *Socket) Dial() (net.Conn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.found == nil {
		if err := s.find(); err != nil {
			return nil, err
		}
	}
	return net.Dial("unix", fmt.Sprint("/proc/self/fd/", s.found.Fd()))
}

// find follows no link, which could lead to the node's own socket. It then removes the folder, so that the program can store
// nothing there, and nobody else can connect.
func (s *Socket) find() error {
	file, err := os.OpenFile(s.path, unix.O_PATH|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	if info, err := file.Stat(); err != nil || info.Mode().Type() != os.ModeSocket {
		return errors.Join(fmt.Errorf("%s is not a socket", s.path), file.Close())
	}
	s.found = file
	return os.RemoveAll(filepath.Dir(s.path))
}

// Close leaves the connections open.
func (s *Socket) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.found == nil {
		_ = os.RemoveAll(filepath.Dir(s.path))
	}
	s.found.Close()
}
