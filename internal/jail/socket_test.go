package jail

import (
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// serveOnce tells its one client what else it can do.
func serveOnce(other, own string) {
	client := must(must(net.Listen("unix", own)).Accept())
	_, connectErr := net.Dial("unix", other)
	_, datagramErr := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
	_, internetErr := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
	fmt.Fprint(client, connectErr == nil, datagramErr == nil, internetErr == nil, os.WriteFile(own+".file", nil, 0o600) == nil)
}

func TestAProgramCanServeOnItsSocketAndReachNoOther(t *testing.T) {
	eachMethod(t, func(t *testing.T, method Method) {
		outside := Cell{}
		other := must(outside.AllowSocket())
		defer other.Close()
		defer must(net.Listen("unix", other.Path)).Close()

		cell := Cell{Method: method, Args: []string{self(), "as-server", other.Path}}
		socket := must(cell.AllowSocket())
		defer socket.Close()
		cell.Args = append(cell.Args, socket.Path)
		ended := make(chan error, 1)
		check(Start(cell.Command(), func(err error) { ended <- err }))
		conn, err := socket.Dial()
		for ; err != nil && len(ended) == 0; conn, err = socket.Dial() {
			time.Sleep(10 * time.Millisecond)
		}
		check(err)
		if could := string(must(io.ReadAll(conn))); could != "false false false false" {
			t.Errorf("it could connect, make a datagram socket, make a TCP socket, store a file: %s", could)
		}
		check(<-ended)
	})
}

func TestALinkIsNotTakenForAProgramsSocket(t *testing.T) {
	var cell Cell
	socket := must(cell.AllowSocket())
	defer socket.Close()
	defer must(net.Listen("unix", cell.ListenIn+"/other.sock")).Close()
	check(os.Symlink("other.sock", socket.Path))
	if _, err := socket.Dial(); err == nil || !strings.Contains(err.Error(), "not a socket") {
		t.Errorf("got %v", err)
	}
}
