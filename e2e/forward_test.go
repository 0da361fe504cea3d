package e2e

import (
	"bufio"
	"context"
	"io"
	"net"
	"strings"
	"syscall"
	"testing"
)

// forward starts hutch forward, and returns the local address of each port.
func (n *node) forward(id string, ports ...string) (addresses []string, interrupt func(), wait func() error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	n.t.Cleanup(cancel)
	cmd := n.command(ctx, append([]string{"forward", id}, ports...)...)
	out, err := cmd.StdoutPipe()
	must(n.t, err)
	must(n.t, cmd.Start())
	for lines := bufio.NewScanner(out); len(addresses) < len(ports) && lines.Scan(); {
		addresses = append(addresses, strings.Fields(lines.Text())[0])
	}
	equal(n.t, "ports", len(addresses), len(ports))
	return addresses, func() { must(n.t, cmd.Process.Signal(syscall.SIGINT)) }, cmd.Wait
}

// exchange sends all of a request, ends that direction, and reads the answer.
func exchange(address, request string) (string, error) {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	go func() {
		_, _ = io.WriteString(conn, request)
		_ = conn.(*net.TCPConn).CloseWrite()
	}()
	answer, err := io.ReadAll(conn)
	return string(answer), err
}

func TestAForwardedPortLeadsInAndNotOut(t *testing.T) {
	t.Parallel()
	n := newNode(t, "")
	id := n.ok(sh("nc -ll -p 8001 -e cat & nc -ll -p 8000 -e sh -c 'echo hello; wc -c'", "-d")...)
	addresses, interrupt, wait := n.forward(id, "0:8000", "0:8001", "0:9")
	equal(t, "on loopback", strings.HasPrefix(addresses[0], "127.0.0.1:"), true)
	large := strings.Repeat("0123456789", 100_000)
	eventually(t, "both servers answer", func() bool {
		counted, _ := exchange(addresses[0], large)
		echoed, _ := exchange(addresses[1], large)
		return counted == "hello\n1000000\n" && echoed == large
	})
	if answer, err := exchange(addresses[2], ""); err == nil {
		t.Errorf("a port with no server answered %q", answer)
	}
	equal(t, "the guest's way to the host's port", n.run("exec", id, "--", "curl", "-s", "telnet://"+addresses[0]).code, 7)
	contains(t, n.ok("audit", "--task", id), "forward port 8000", "connect to port 8001")
	n.fails(1, []string{"forward", id, strings.TrimPrefix(addresses[0], "127.0.0.1:") + ":8000"}, "in use", "0:8000")
	n.fails(1, []string{"forward", id, "0.0.0.0:8080:8000"}, "not a pair of ports")

	interrupt()
	must(t, wait())
	if _, err := exchange(addresses[0], ""); err == nil {
		t.Error("the port outlasts its command")
	}
	_, _, wait = n.forward(id, "0:8000")
	n.ok("cancel", id)
	must(t, wait())
	n.fails(1, []string{"forward", id, "0:8000"}, "is cancelled, not running")
}
