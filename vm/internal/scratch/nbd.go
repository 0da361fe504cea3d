package scratch

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
)

// The numbers of the Network Block Device protocol.
const (
	oldStyleMagic = 0x00420281861253
	requestMagic  = 0x25609513
	replyMagic    = 0x67446698
	hasFlags      = 1

	commandRead, commandWrite, commandDisconnect = 0, 1, 2
)

type request struct {
	Magic          uint32
	Flags, Command uint16
	Handle, Offset uint64
	Length         uint32
}

// ServeVM serves conn and then closes it. If the disk's files fail, it calls endVM, since the guest cannot go on without them.
func (d *Disk) ServeVM(conn io.ReadWriteCloser, endVM func(why error)) {
	defer conn.Close()
	if err := d.Serve(conn); errors.As(err, new(*os.PathError)) {
		endVM(fmt.Errorf("the scratch disk failed: %w", err))
	}
}

// Serve speaks as much of NBD as QEMU needs, until QEMU hangs up. Requests of any size pass through one small buffer.
func (d *Disk) Serve(conn io.ReadWriter) error {
	if err := binary.Write(conn, binary.BigEndian, struct {
		Name        [8]byte
		Magic, Size uint64
		Flags       uint32
		_           [124]byte
	}{Name: [8]byte([]byte("NBDMAGIC")), Magic: oldStyleMagic, Size: uint64(d.size), Flags: hasFlags}); err != nil {
		return err
	}
	buffer := make([]byte, 64<<10)
	for {
		var r request
		if err := binary.Read(conn, binary.BigEndian, &r); err != nil || r.Command == commandDisconnect {
			return err
		}
		size := uint64(d.size)
		if r.Magic != requestMagic || r.Command > commandWrite || r.Offset > size || uint64(r.Length) > size-r.Offset {
			return fmt.Errorf("malformed disk request %+v", r)
		}
		if err := d.answer(conn, r, buffer); err != nil {
			return err
		}
	}
}

func (d *Disk) answer(conn io.ReadWriter, r request, buffer []byte) error {
	reply := func() error {
		return binary.Write(conn, binary.BigEndian, struct {
			Magic, Error uint32
			Handle       uint64
		}{Magic: replyMagic, Handle: r.Handle})
	}
	if r.Command == commandRead {
		if err := reply(); err != nil {
			return err
		}
	}
	for offset, end := int64(r.Offset), int64(r.Offset)+int64(r.Length); offset < end; offset += int64(len(buffer)) {
		part := buffer[:min(int64(len(buffer)), end-offset)]
		var err error
		if r.Command == commandRead {
			if err = d.read(part, offset); err == nil {
				_, err = conn.Write(part)
			}
		} else if _, err = io.ReadFull(conn, part); err == nil {
			err = d.write(part, offset, true)
		}
		if errors.Is(err, syscall.ENOSPC) {
			return fmt.Errorf("%w (free some space on the host)", err)
		}
		if err != nil {
			return err
		}
	}
	if r.Command == commandWrite {
		return reply()
	}
	return nil
}
