package mqtt

import (
	"bufio"
	"encoding/binary"
	"errors"
	"net"
	"sync"
)

// maxPacket leaves room for the longest topic, and a payload that is just too long.
const maxPacket = MaxPayload + 66<<10

// bounded cuts long packets short, since the client would allocate the 256 MB that one can claim.
type bounded struct {
	net.Conn
	writing sync.Mutex // the client pings from a goroutine of its own

	// The reading goroutine only.
	in         *bufio.Reader
	header     []byte
	pass, skip int // what is left of the present packet
}

func newBounded(conn net.Conn) *bounded { return &bounded{Conn: conn, in: bufio.NewReader(conn)} }

func (b *bounded) Write(p []byte) (int, error) {
	b.writing.Lock()
	defer b.writing.Unlock()
	return b.Conn.Write(p)
}

func (b *bounded) Read(p []byte) (n int, err error) {
	if len(b.header) == 0 && b.pass == 0 {
		if err := b.nextPacket(); err != nil {
			return 0, err
		}
	}
	if len(b.header) > 0 {
		n = copy(p, b.header)
		b.header = b.header[n:]
		return n, nil
	}
	n, err = b.in.Read(p[:min(len(p), b.pass)])
	b.pass -= n
	return n, err
}

func (b *bounded) nextPacket() error {
	if _, err := b.in.Discard(b.skip); err != nil {
		return err
	}
	kind, err := b.in.ReadByte()
	if err != nil {
		return err
	}
	length, err := binary.ReadUvarint(b.in)
	if err != nil {
		return err
	}
	if length >= 1<<28 {
		return errors.New("the broker does not speak MQTT")
	}
	b.pass = min(int(length), maxPacket)
	b.header, b.skip = binary.AppendUvarint([]byte{kind}, uint64(b.pass)), int(length)-b.pass
	return nil
}
