package ipc

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/accel/tensor"
)

// A socket passes a large message in many small parts, and each part wakes the other side. So the data of a message between these
// sizes goes through shared memory. Both sides tell from the head which way it went.
const (
	minShared = 128 << 10
	maxShared = 16 << 20
)

// Shared is memory that the node shares with one worker. It has a half for each direction, and takes only the pages that are used.
// The node never maps it, so nothing that the worker does to it can crash the node.
type Shared struct {
	*os.File
	sendAt, receiveAt int64
	received          []byte // in the worker, the node's half
}

// NewShared makes the node's side.
func NewShared() (*Shared, error) {
	fd, err := unix.MemfdCreate("tensors", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), "tensors")
	if err = file.Truncate(2 * maxShared); err == nil {
		_, err = unix.FcntlInt(file.Fd(), unix.F_ADD_SEALS, unix.F_SEAL_GROW|unix.F_SEAL_SHRINK|unix.F_SEAL_SEAL)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &Shared{File: file, receiveAt: maxShared}, nil
}

// openShared makes the worker's side, which reads its inputs where they lie.
func openShared(file *os.File) (*Shared, error) {
	received, err := unix.Mmap(int(file.Fd()), 0, maxShared, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	return &Shared{File: file, sendAt: maxShared, received: received}, os.NewSyscallError("mmap", err)
}

// carries reports whether this much data goes through s, which may be nil.
func (s *Shared) carries(total int) bool { return s != nil && total >= minShared && total <= maxShared }

// aligned is the room that a tensor's data takes, so that the next suits the widest vector instructions.
func aligned(size int) int { return (size + 63) &^ 63 }

// send reports whether it has taken the tensors' data.
func (s *Shared) send(tensors []tensor.Tensor) (bool, error) {
	total := 0
	for _, t := range tensors {
		total += aligned(len(t.Data))
	}
	if !s.carries(total) {
		return false, nil
	}
	at := s.sendAt
	for _, t := range tensors {
		if _, err := s.WriteAt(t.Data, at); err != nil {
			return false, err
		}
		at += int64(aligned(len(t.Data)))
	}
	return true, nil
}
