package scratch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hutch/hutch/vm"
)

const (
	page = vm.PageSize
	size = 128 * page
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func pages(letter string, count int) []byte { return bytes.Repeat([]byte(letter), count*page) }

func template(t *testing.T) (path string) {
	path = filepath.Join(t.TempDir(), "disk")
	check(os.WriteFile(path, pages(".", size/page), 0o600))
	return path
}

// client speaks NBD as QEMU does.
type client struct {
	*Disk
	conn  net.Conn
	ended chan error
}

func attach(t *testing.T, d *Disk) *client {
	near, far := net.Pipe()
	c := &client{d, near, make(chan error, 1)}
	go func() { c.ended <- d.Serve(far); far.Close() }()
	t.Cleanup(func() { near.Close(); d.Close() })
	greeting := c.take(152)
	if string(greeting[:16]) != "NBDMAGIC\x00\x00\x42\x02\x81\x86\x12\x53" || binary.BigEndian.Uint64(greeting[16:]) != size {
		t.Fatalf("the greeting is %q", greeting)
	}
	return c
}

func clone(t *testing.T, path string) *client {
	return attach(t, must(Clone(path, filepath.Dir(path))))
}

func (c *client) take(length int) []byte {
	data := make([]byte, length)
	must(io.ReadFull(c.conn, data))
	return data
}

func (c *client) ask(command uint16, offset, length int, content []byte) {
	check(binary.Write(c.conn, binary.BigEndian, request{requestMagic, 0, command, 7, uint64(offset), uint32(length)}))
	must(io.Copy(c.conn, bytes.NewReader(content)))
	if reply := c.take(16); string(reply) != "\x67\x44\x66\x98\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x07" {
		panic(fmt.Sprintf("the reply is %q", reply))
	}
}

func (c *client) put(index int, content []byte) {
	c.ask(commandWrite, index*page, len(content), content)
}

func (c *client) get(offset, length int) []byte {
	c.ask(commandRead, offset, length, nil)
	return c.take(length)
}

func TestAClonesWritesAreItsOwn(t *testing.T) {
	path := template(t)
	attach(t, must(Open(path))).put(0, pages("t", 1))
	want := must(os.ReadFile(path))
	one, other := clone(t, path), clone(t, path)
	one.put(60, pages("a", 40)) // larger than the buffer
	one.put(127, pages("z", 1))
	if want[0] != 't' || !bytes.Equal(other.get(0, size), want) || len(must(os.ReadDir(filepath.Dir(path)))) != 1 {
		t.Error("the template has the wrong writes, or a clone has left a file")
	}
	copy(want[60*page:], pages("a", 40))
	copy(want[127*page:], pages("z", 1))
	if !bytes.Equal(one.get(0, size), want) || string(one.get(60*page-2, 4)) != "..aa" {
		t.Error("the clone does not read what it wrote")
	}
}

func TestBadRequestsEndTheConnection(t *testing.T) {
	path := template(t)
	for _, row := range []struct {
		request
		want string
	}{
		{request{Magic: 1}, "malformed"},
		{request{Magic: requestMagic, Command: 4}, "malformed"},
		{request{Magic: requestMagic, Offset: size, Length: 1}, "malformed"},
		{request{Magic: requestMagic, Offset: math.MaxUint64, Length: 2}, "malformed"},
		{request{Magic: requestMagic, Command: commandWrite, Length: math.MaxUint32}, "malformed"},
		{request{Magic: requestMagic, Command: commandWrite, Length: 512}, "whole pages"},
		{request{Magic: requestMagic, Command: commandWrite, Offset: 512, Length: page}, "whole pages"},
		{request{Magic: requestMagic, Command: commandDisconnect}, "<nil>"},
	} {
		c := clone(t, path)
		check(binary.Write(c.conn, binary.BigEndian, row.request))
		_, _ = c.conn.Write(pages("x", 1))
		if err := <-c.ended; !strings.Contains(fmt.Sprint(err), row.want) {
			t.Errorf("%+v: got %v, want %s", row.request, err, row.want)
		}
	}
	if clone(t, path).Restore(size/page, pages("x", 1)) == nil {
		t.Error("a page was restored past the end")
	}
}

type sink func(vm.Page, []byte) error

func (s sink) Page(p vm.Page, content []byte) error { return s(p, content) }
func (sink) Devices([]byte) error                   { return nil }

func TestSaveAndRestore(t *testing.T) {
	path := template(t)
	source, restored := clone(t, path), clone(t, path)
	wantSaved := func(from *client, all bool, want string) {
		t.Helper()
		got := ""
		check(from.Save(sink(func(p vm.Page, content []byte) error {
			got += fmt.Sprintf("%d%c ", p.Index, content[0])
			if from == restored || !p.Disk {
				return nil
			}
			return restored.Restore(p.Index, content)
		}), all))
		if got != want {
			t.Errorf("saved %q, want %q", got, want)
		}
	}
	source.put(63, pages("a", 2))
	wantSaved(source, false, "63a 64a ")
	wantSaved(source, false, "")
	source.put(64, pages("b", 1))
	if source.Save(sink(func(vm.Page, []byte) error { return errors.New("full") }), false) == nil {
		t.Error("a failed save was not reported")
	}
	wantSaved(source, false, "64b ")
	wantSaved(restored, false, "")
	wantSaved(restored, true, "63a 64b ")
	if !bytes.Equal(restored.get(0, size), source.get(0, size)) {
		t.Error("the restored disk differs")
	}
}

func TestFormatMakesExt4(t *testing.T) {
	if testing.Short() {
		t.Skip("needs mkfs.ext4")
	}
	path := filepath.Join(t.TempDir(), "disk")
	check(Format(path, 8<<20))
	if disk := must(os.ReadFile(path)); len(disk) != 8<<20 || string(disk[1080:1082]) != "\x53\xef" {
		t.Error("the disk has no superblock")
	}
}
