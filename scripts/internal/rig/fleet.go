package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/hutch/hutch/internal/testpeer"
)

// Server is a node or a hub, in a rig of its own. It ends with this program at the latest.
type Server struct {
	*Rig
	verb    []string
	socket  string
	process *exec.Cmd
}

// Start returns once it listens.
func (s *Server) Start() error {
	log, err := os.Create(s.Dir + "/log")
	if err != nil {
		return err
	}
	defer log.Close()
	process := s.Command(s.verb...)
	process.Stderr, process.SysProcAttr = log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := process.Start(); err != nil {
		return err
	}
	s.process = process
	if err := Await(func() (bool, error) {
		_, err := os.Stat(filepath.Join(s.Home(), s.socket))
		return err == nil, nil
	}); err != nil {
		said, _ := os.ReadFile(log.Name())
		return fmt.Errorf("%s: %w: %s", process, err, said)
	}
	return nil
}

// PID is that of the running server.
func (s *Server) PID() int { return s.process.Process.Pid }

// Stop ends it cleanly, if it runs.
func (s *Server) Stop() error {
	process := s.process
	s.process = nil
	if process == nil {
		return nil
	}
	return errors.Join(process.Process.Signal(syscall.SIGTERM), process.Wait())
}

// Fleet is Mosquitto and a hub, on loopback. Its commands run as the admin.
type Fleet struct {
	*Server
	Broker *testpeer.Broker
	nodes  []*Server
}

// WithFleet runs a program on a new fleet, whose broker has some lines of settings, and then removes that.
func (r *Rig) WithFleet(program func(*Fleet) error, settings ...string) (err error) {
	dir, err := os.MkdirTemp(r.Dir, "fleet")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	f := &Fleet{Server: &Server{Rig: &Rig{r.Binary, dir}, verb: []string{"hub", "serve", "--listen", "127.0.0.1:0"}, socket: "hub/hutch.sock"}}
	if f.Broker, err = testpeer.NewBroker(dir, settings...); err != nil {
		return err
	}
	defer f.Broker.Stop()
	defer func() {
		for _, s := range append(f.nodes, f.Server) {
			err = errors.Join(err, s.Stop())
		}
	}()
	if _, err := f.Output("hub", "init", "--broker", f.Broker.URL()); err != nil {
		return err
	}
	if err := f.Start(); err != nil {
		return err
	}
	return program(f)
}

// Member starts a node with a hutch.yaml, and enrols it through the broker at a URL.
func (f *Fleet) Member(name, config, brokerURL string) (*Server, error) {
	n := &Server{Rig: &Rig{f.Binary, filepath.Join(f.Dir, name)}, verb: []string{"serve"}, socket: "hutch.sock"}
	f.nodes = append(f.nodes, n)
	token, err := f.Output("hub", "invite", name, "--broker", brokerURL)
	if err := errors.Join(err, os.MkdirAll(n.Home(), 0o700), os.WriteFile(n.Home()+"/hutch.yaml", []byte(config), 0o600)); err != nil {
		return nil, err
	}
	if err := n.Start(); err != nil {
		return nil, err
	}
	if _, err := n.Output("join", token, "--wait", "2m"); err != nil {
		return nil, err
	}
	return n, n.AwaitSynced()
}

// AwaitSynced waits until the hub has all of a node's log.
func (s *Server) AwaitSynced() error {
	return Await(func() (bool, error) {
		var status struct {
			Fleet struct {
				Synced  bool
				Backlog int
			}
		}
		err := s.JSON(&status, "status")
		return status.Fleet.Synced && status.Fleet.Backlog == 0, err
	})
}
