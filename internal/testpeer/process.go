//go:build peers

package testpeer

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// Program returns the path of a program that scripts/peers.sh installs. It ends
// the test if there is none, and skips it under -short.
func Program(t testing.TB, name string) string {
	t.Helper()
	skipIfShort(t, name)
	dir, err := os.Getwd()
	must(t, err)
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	path, err := exec.LookPath(filepath.Join(dir, ".cache", "peers", "bin", name))
	if err != nil {
		t.Fatalf("%v (run scripts/peers.sh)", err)
	}
	return path
}

// process is a server that ends with its test.
type process struct {
	log    string
	exited chan struct{}
}

func start(t testing.TB, dir, name string, args ...string) *process {
	t.Helper()
	p := &process{log: filepath.Join(dir, name+".log"), exited: make(chan struct{})}
	log, err := os.Create(p.log)
	must(t, err)
	defer log.Close()
	server := exec.Command(Program(t, name), args...)
	server.Dir, server.Stdout, server.Stderr = dir, log, log
	server.Env = []string{"ETCD_UNSUPPORTED_ARCH=arm64"} // and no proxy settings
	server.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(t, server.Start())
	go func() {
		_ = server.Wait() // await reports an early end
		close(p.exited)
	}()
	t.Cleanup(func() {
		_ = server.Process.Kill() // it may have ended already
		<-p.exited
	})
	return p
}

// await polls until the server is ready, or ends the test with the end of its log.
func (p *process) await(t testing.TB, isReady func() bool) {
	t.Helper()
	deadline := time.After(2 * time.Minute)
	for !isReady() {
		select {
		case <-time.After(100 * time.Millisecond):
			continue
		case <-p.exited:
		case <-deadline:
		}
		log, err := os.ReadFile(p.log)
		must(t, err)
		t.Fatalf("the server did not get ready; %s ends:\n%s", p.log, log[max(0, len(log)-4096):])
	}
}

// freeAddrs returns n different loopback addresses on which nothing listens.
func freeAddrs(t testing.TB, n int) []string {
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

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
