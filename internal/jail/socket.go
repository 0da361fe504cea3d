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
	Path string // where the program is to listen

	mu    sync.Mutex
	found *os.File // names the socket once its folder is gone
}

// AllowSocket gives the program an empty folder, where it may listen on a Unix socket.
func (c *Cell) AllowSocket() (*Socket, error) {
	folder, err := os.MkdirTemp("", "hutch-socket")
	c.ListenIn = folder
	return &Socket{Path: filepath.Join(folder, "own.sock")}, err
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
	file, err := os.OpenFile(s.Path, unix.O_PATH|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	if info, err := file.Stat(); err != nil || info.Mode().Type() != os.ModeSocket {
		return errors.Join(fmt.Errorf("%s is not a socket", s.Path), file.Close())
	}
	s.found = file
	return os.RemoveAll(filepath.Dir(s.Path))
}

// Close leaves the connections open.
func (s *Socket) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.found == nil {
		_ = os.RemoveAll(filepath.Dir(s.Path))
	}
	s.found.Close()
}
