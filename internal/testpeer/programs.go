package testpeer

import (
	"net"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// Program returns the path of a program that scripts/peers.sh installs. It ends
// the test if there is none, and skips it under -short.
func Program(t testing.TB, name string) string {
	t.Helper()
	skipIfShort(t, name)
	return installed(t, name)
}

func installed(t Owner, name string) string {
	t.Helper()
	path, err := built(".cache/peers/bin/" + name)
	if err != nil {
		t.Fatal(name + " is missing (run scripts/peers.sh)")
	}
	return path
}

// start runs a Program until the test ends, and returns once it is ready.
func start(t Owner, dir string, isReady func() bool, name string, args ...string) {
	t.Helper()
	server := exec.Command(installed(t, name), args...)
	server.Dir, server.Env = dir, []string{"ETCD_UNSUPPORTED_ARCH=arm64"} // and no proxy settings
	p, err := startProcess(server, filepath.Join(dir, name+".log"))
	must(t, err)
	t.Cleanup(p.stop)
	must(t, p.await(100*time.Millisecond, isReady))
}

// freeAddrs returns n different loopback addresses on which nothing listens.
func freeAddrs(t Owner, n int) []string {
	t.Helper()
	addrs := make([]string, n)
	for i := range addrs {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		defer listener.Close()
		addrs[i] = listener.Addr().String()
	}
	return addrs
}
