// Agent runs on the emulated board, and does what a test asks over a virtio port.
package main

import (
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/internal/testboard/wire"
	"github.com/hutch/hutch/vm/channel"
)

func main() {
	if os.Getpid() == 1 {
		if err := raiseLoopback(); err != nil {
			log.Fatal(err)
		}
	}
	ports, err := filepath.Glob("/dev/vport*p1")
	// As init, it can be here before the kernel has heard of the port.
	for deadline := time.Now().Add(time.Minute); len(ports) == 0 && time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		ports, err = filepath.Glob("/dev/vport*p1")
	}
	if len(ports) != 1 {
		log.Fatalf("the virtio ports are %v (%v)", ports, err)
	}
	port, err := os.OpenFile(ports[0], os.O_RDWR, 0)
	if err != nil {
		log.Fatal(err)
	}
	var host *channel.Session
	log.Fatal(channel.Serve(port, func(s *channel.Session) { host = s }, func(stream *channel.Stream) {
		switch stream.Kind() {
		case wire.KindRun:
			stream.Finish(run(stream))
		case wire.KindDial:
			stream.Finish(dial(stream))
		case wire.KindListen:
			stream.Finish(listen(stream, host))
		default:
			stream.Finish(channel.ErrUnknownKind(stream.Kind()))
		}
	}))
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}

func run(stream *channel.Stream) error {
	var script wire.Script
	if err := stream.Receive(&script); err != nil {
		return err
	}
	if time.Until(script.Now) > time.Second {
		now := unix.NsecToTimeval(script.Now.UnixNano())
		if err := unix.Settimeofday(&now); err != nil {
			return err
		}
	}
	cmd := exec.CommandContext(stream.Context(), "sh", "-ec", script.Text)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stream, stream, stream
	return cmd.Run()
}

func dial(stream *channel.Stream) error {
	var path string
	if err := stream.Receive(&path); err != nil {
		return err
	}
	conn, err := net.Dial("unix", path)
	if err == nil {
		channel.Splice(stream, conn)
	}
	return err
}

func listen(stream *channel.Stream, host *channel.Session) error {
	var port int
	if err := stream.Receive(&port); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return err
	}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				log.Fatal(err)
			}
			forward, err := host.Open(host.Context(), wire.KindForward, port)
			if err != nil {
				log.Fatal(err)
			}
			go channel.Splice(conn, forward)
		}
	}()
	return nil
}
