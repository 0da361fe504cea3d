package rig

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/hutch/hutch/internal/testpeer"
	"github.com/hutch/hutch/scripts/internal/must"
)

// Server is a node or a hub, in a rig of its own. It ends with this program at the latest.
type Server struct {
	*Rig
	verb    []string
	socket  string
	process *exec.Cmd
}

// Node returns a node that has not started, in the named folder of this rig.
func (r *Rig) Node(folder string) *Server {
	return &Server{Rig: &Rig{r.Binary, filepath.Join(r.Dir, folder)}, verb: []string{"serve"}, socket: "hutch.sock"}
}

// Hub returns a hub that has not started, in a new folder of this rig.
func (r *Rig) Hub() *Server {
	dir := must.Get(os.MkdirTemp(r.Dir, "fleet"))
	return &Server{Rig: &Rig{r.Binary, dir}, verb: []string{"hub", "serve", "--listen", "127.0.0.1:0"}, socket: "hub/hutch.sock"}
}

// Launch starts the process, and returns the time at which it did.
func (s *Server) Launch() time.Time {
	log := must.Get(os.Create(s.Dir + "/log"))
	defer log.Close()
	process := s.Command(s.verb...)
	process.Stderr, process.SysProcAttr = log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	began := time.Now()
	must.Do(process.Start())
	s.process = process
	return began
}

// Start is Launch that returns once the server listens.
func (s *Server) Start() {
	s.Launch()
	listens := func() bool {
		_, err := os.Stat(s.Socket())
		return err == nil
	}
	if err := must.Catch(func() { Await(listens) }); err != nil {
		must.Failf("%s: %w: %s", s.process, err, s.Log())
	}
}

// Socket is the path at which the server listens.
func (s *Server) Socket() string { return filepath.Join(s.Home(), s.socket) }

// Log is what the server has printed since its launch.
func (s *Server) Log() string { return string(must.Get(os.ReadFile(s.Dir + "/log"))) }

// PID is that of the running server.
func (s *Server) PID() int { return s.process.Process.Pid }

// Stop ends it cleanly, if it runs.
func (s *Server) Stop() error { return s.End(syscall.SIGTERM) }

// End is Stop with any signal.
func (s *Server) End(signal syscall.Signal) error {
	process := s.process
	s.process = nil
	if process == nil {
		return nil
	}
	return errors.Join(process.Process.Signal(signal), process.Wait())
}

// AwaitSynced waits until the hub has all of a node's log.
func (s *Server) AwaitSynced() {
	Await(func() bool {
		var status struct {
			Fleet struct {
				Synced  bool
				Backlog int
			}
		}
		s.JSON(&status, "status")
		return status.Fleet.Synced && status.Fleet.Backlog == 0
	})
}

// Fleet is Mosquitto and a hub, on loopback. Its commands run as the admin.
type Fleet struct {
	*Server
	Broker *testpeer.Broker
	nodes  []*Server
}

// WithFleet runs a program on a new fleet, whose broker has some lines of settings, and then removes that.
func (r *Rig) WithFleet(program func(*Fleet), settings ...string) {
	f := &Fleet{Server: r.Hub()}
	defer os.RemoveAll(f.Dir)
	f.Broker = must.Get(testpeer.NewBroker(f.Dir, settings...))
	defer f.Broker.Stop()
	err := must.Catch(func() {
		f.Run("hub", "init", "--broker", f.Broker.URL())
		f.Start()
		program(f)
	})
	for _, s := range append(f.nodes, f.Server) {
		err = errors.Join(err, s.Stop())
	}
	must.Do(err)
}

// Member starts a node with a hutch.yaml, and enrols it through the broker at a URL.
func (f *Fleet) Member(name, config, brokerURL string, joinFlags ...string) *Server {
	n := f.Node(name)
	f.nodes = append(f.nodes, n)
	token := f.Run("hub", "invite", name, "--broker", brokerURL)
	n.Configure(config)
	n.Start()
	n.Run(append([]string{"join", token, "--wait", "2m"}, joinFlags...)...)
	n.AwaitSynced()
	return n
}
