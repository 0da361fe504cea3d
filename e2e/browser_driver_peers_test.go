//go:build peers

package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"
)

// browserPrograms has the names that each browser goes by.
var browserPrograms = map[string][]string{"chromium": {"chromium"}, "firefox": {"firefox-esr", "firefox"}}

// driver runs a headless browser that can resolve no name, with Puppeteer in testdata/browser.cjs.
type driver struct {
	kind, home string
	cmd        *exec.Cmd
	commands   io.WriteCloser
	replies    *json.Decoder
	complaints bytes.Buffer
}

func findBrowser(kind string) (string, error) {
	for _, name := range browserPrograms[kind] {
		if found, err := exec.LookPath(name); err == nil {
			return found, nil
		}
	}
	return "", fmt.Errorf("there is no browser %s (use eachBrowser, and run make packages-browser)", kind)
}

func startDriver(kind string) (*driver, error) {
	program, err := findBrowser(kind)
	if err != nil {
		return nil, err
	}
	modules, err := filepath.Abs("../.cache/agents/browser/node_modules")
	if err != nil {
		return nil, err
	}
	home, err := os.MkdirTemp("", kind)
	if err != nil {
		return nil, err
	}
	d := &driver{kind: kind, home: home, cmd: exec.Command("node", "testdata/browser.cjs", kind, program, filepath.Join(home, "profile"))}
	d.cmd.Stderr, d.cmd.Env = &d.complaints, []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + home, "NODE_PATH=" + modules, "MOZ_CRASHREPORTER_DISABLE=1",
		"DBUS_SESSION_BUS_ADDRESS=disabled:", "DBUS_SYSTEM_BUS_ADDRESS=disabled:",
	}
	commands, inErr := d.cmd.StdinPipe()
	replies, outErr := d.cmd.StdoutPipe()
	d.commands, d.replies = commands, json.NewDecoder(replies)
	return d, errors.Join(inErr, outErr, d.cmd.Start())
}

func (d *driver) stop() error {
	defer os.RemoveAll(d.home)
	d.commands.Close()
	defer d.deadline().Stop()
	if err := d.cmd.Wait(); err != nil {
		return fmt.Errorf("the browser's driver (make packages-browser installs it): %w\n%s", err, &d.complaints)
	}
	return nil
}

// deadline ends a driver that hangs. At SIGINT, Puppeteer takes the browser with it.
func (d *driver) deadline() *time.Timer {
	return time.AfterFunc(patience, func() { _ = d.cmd.Process.Signal(syscall.SIGINT) })
}

var errDriverEnded = errors.New("the browser's driver has ended")

// try runs one of the driver's commands.
func (d *driver) try(command ...any) (string, error) {
	defer d.deadline().Stop()
	var reply struct{ Value, Error string }
	if json.NewEncoder(d.commands).Encode(command) != nil || d.replies.Decode(&reply) != nil {
		return "", errDriverEnded
	}
	if reply.Error != "" {
		return "", errors.New(reply.Error)
	}
	return reply.Value, nil
}

// driverPool lends each browser to one test at a time, since starting one takes longer than some of the tests.
type driverPool struct {
	mu    sync.Mutex
	idle  []*driver
	tests int // that have begun and not ended
}

var drivers driverPool

// keepFor keeps the idle browsers at least until a test ends.
func (p *driverPool) keepFor(t *testing.T) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tests++
	t.Cleanup(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.tests--
		if p.tests > 0 {
			return
		}
		for _, d := range p.idle {
			if err := d.stop(); err != nil {
				t.Error(err)
			}
		}
		p.idle = nil
	})
}

func (p *driverPool) take(kind string) (*driver, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	at := slices.IndexFunc(p.idle, func(d *driver) bool { return d.kind == kind })
	if at < 0 {
		return startDriver(kind)
	}
	d := p.idle[at]
	p.idle = slices.Delete(p.idle, at, at+1)
	return d, nil
}

func (p *driverPool) giveBack(d *driver) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, d)
}
