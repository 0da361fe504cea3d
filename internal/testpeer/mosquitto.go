package testpeer

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"
	"time"
)

var isRunning = regexp.MustCompile(`mosquitto version \S+ running`)

// Broker is a Mosquitto on loopback that keeps nothing over a restart. It is for one goroutine.
type Broker struct {
	Addr   string // host:port
	config string
	server *exec.Cmd
	exited chan struct{}
}

// Mosquitto starts a broker that ends with the test. It lets anyone in, unless the lines of settings say otherwise.
func Mosquitto(t testing.TB, settings ...string) *Broker {
	t.Helper()
	skipIfShort(t, "Mosquitto")
	b, err := NewBroker(t.TempDir(), settings...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(b.Stop)
	return b
}

// NewBroker is Mosquitto for a caller that is no test. Its files go in dir.
func NewBroker(dir string, settings ...string) (b *Broker, err error) {
	for range 3 { // another program may take the port first
		b = &Broker{config: filepath.Join(dir, "mosquitto.conf")}
		if b.Addr, err = QuietAddr(); err != nil {
			return nil, err
		}
		host, port, _ := net.SplitHostPort(b.Addr)
		config := fmt.Sprintf("user root\nset_tcp_nodelay true\nallow_anonymous true\nlistener %s %s\n", port, host)
		for _, line := range settings {
			config += line + "\n"
		}
		if err = os.WriteFile(b.config, []byte(config), 0o600); err != nil {
			return nil, err
		}
		if err = b.Start(); err == nil {
			break
		}
	}
	return b, err
}

// URL is the broker's address without TLS.
func (b *Broker) URL() string { return "mqtt://" + b.Addr }

// PID is that of the running broker.
func (b *Broker) PID() int { return b.server.Process.Pid }

// Start brings a stopped broker back, on the same port.
func (b *Broker) Start() error {
	log, err := os.Create(b.config + ".log")
	if err != nil {
		return err
	}
	defer log.Close()
	program, _ := exec.LookPath("mosquitto")
	server, exited := exec.Command(cmp.Or(program, "/usr/sbin/mosquitto"), "-c", b.config), make(chan struct{})
	server.Stderr, server.SysProcAttr = log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := server.Start(); err != nil {
		return fmt.Errorf("%w (install mosquitto)", err)
	}
	b.server, b.exited = server, exited
	go func() {
		_ = server.Wait()
		close(exited)
	}()
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); {
		said, _ := os.ReadFile(log.Name())
		if isRunning.Match(said) {
			return nil
		}
		select {
		case <-exited:
			deadline = time.Time{}
		case <-time.After(10 * time.Millisecond):
		}
	}
	b.Stop()
	said, _ := os.ReadFile(log.Name())
	return fmt.Errorf("mosquitto did not start:\n%s", said)
}

// Stop kills the broker, if it runs.
func (b *Broker) Stop() {
	if b.server != nil {
		_ = b.server.Process.Kill()
		<-b.exited
		b.server = nil
	}
}
