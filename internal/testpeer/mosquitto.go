package testpeer

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"
)

var isRunning = regexp.MustCompile(`mosquitto version \S+ running`)

// Broker is a Mosquitto on loopback that keeps nothing over a restart. It is for one goroutine.
type Broker struct {
	Addr   string // host:port
	config string
	server *process // nil while it is stopped
}

// Mosquitto starts a broker that ends with the test. It lets anyone in, unless the lines of settings say otherwise.
func Mosquitto(t testing.TB, settings ...string) *Broker {
	t.Helper()
	skipIfShort(t, "Mosquitto")
	b, err := NewBroker(t.TempDir(), settings...)
	must(t, err)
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
func (b *Broker) PID() int { return b.server.cmd.Process.Pid }

// Start brings a stopped broker back, on the same port.
func (b *Broker) Start() (err error) {
	program, _ := exec.LookPath("mosquitto")
	b.server, err = startProcess(exec.Command(cmp.Or(program, "/usr/sbin/mosquitto"), "-c", b.config), b.config+".log")
	if err != nil {
		return fmt.Errorf("%w (install mosquitto)", err)
	}
	err = b.server.await(10*time.Millisecond, func() bool {
		log, _ := os.ReadFile(b.server.log)
		return isRunning.Match(log)
	})
	if err != nil {
		b.Stop()
	}
	return err
}

// Stop kills the broker, if it runs.
func (b *Broker) Stop() {
	if b.server != nil {
		b.server.stop()
		b.server = nil
	}
}
