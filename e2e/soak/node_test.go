//go:build faults

// Package soak runs many tasks in a row on real VMs, and looks for what they leave behind.
package soak

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"syscall"
	"testing"
	"time"

	"github.com/hutch/hutch/agent/cli"
)

// patience bounds every wait. It is never a measure of speed.
const patience = 5 * time.Minute

// TestMain is hutch itself under that name, so that the node can be asked for its goroutines.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) != "hutch" {
		os.Exit(m.Run())
	}
	asked := make(chan os.Signal, 1)
	signal.Notify(asked, syscall.SIGUSR1)
	go func() {
		for range asked {
			describeRuntime(os.Getenv("SOAK_RUNTIME"))
		}
	}()
	os.Exit(cli.Main(os.Args[1:]))
}

type runtimeState struct {
	Goroutines int
	Heap       uint64
	Stacks     string
}

func describeRuntime(path string) {
	var stacks bytes.Buffer
	var memory runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties the pools
	runtime.ReadMemStats(&memory)
	_ = pprof.Lookup("goroutine").WriteTo(&stacks, 1)
	encoded, _ := json.Marshal(runtimeState{runtime.NumGoroutine(), memory.HeapAlloc, stacks.String()})
	if err := errors.Join(os.WriteFile(path+".new", encoded, 0o600), os.Rename(path+".new", path)); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
}

// node is a hutch serve, installed in a folder of its own.
type node struct {
	t              *testing.T
	dir, home, tmp string
	serve          *exec.Cmd
	log            bytes.Buffer
}

func startNode(t *testing.T, config string) *node {
	dir := t.TempDir()
	n := &node{t: t, dir: dir, home: dir + "/home", tmp: dir + "/tmp"}
	install := `mkdir "$1/bin" "$1/home" "$1/tmp" && cp "$2" "$1/bin/hutch" && cp -R ../../lib "$1/lib"`
	must(t, exec.Command("sh", "-c", install, "sh", dir, os.Args[0]).Run())
	must(t, os.WriteFile(n.home+"/hutch.yaml", []byte(config), 0o600))
	n.serve = n.command(context.Background(), "serve")
	n.serve.Stderr, n.serve.SysProcAttr = &n.log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(t, n.serve.Start())
	t.Cleanup(func() {
		n.stop()
		if t.Failed() {
			t.Logf("the node's log:\n%s", &n.log)
		}
	})
	eventually(t, func() error {
		_, err := os.Stat(n.home + "/hutch.sock")
		return err
	})
	return n
}

func (n *node) stop() {
	if n.serve.ProcessState == nil {
		defer time.AfterFunc(patience, func() { _ = n.serve.Process.Kill() }).Stop()
		if err := errors.Join(n.serve.Process.Signal(syscall.SIGTERM), n.serve.Wait()); err != nil {
			n.t.Errorf("the node did not stop cleanly: %v", err)
		}
	}
}

func (n *node) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, n.dir+"/bin/hutch", args...)
	cmd.Dir, cmd.WaitDelay = n.dir, 5*time.Second
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + n.dir, "HUTCH_HOME=" + n.home, "TMPDIR=" + n.tmp, "SOAK_RUNTIME=" + n.dir + "/runtime.json"}
	return cmd
}

// exits returns the trimmed output of a command that must end with a code.
func (n *node) exits(code int, args ...string) string {
	n.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var complaint bytes.Buffer
	cmd := n.command(ctx, args...)
	cmd.Stderr = &complaint
	output, err := cmd.Output()
	if cmd.ProcessState.ExitCode() != code {
		n.t.Fatalf("hutch %q: %v, want exit code %d\n%s%s", args, err, code, output, &complaint)
	}
	return string(bytes.TrimSpace(output))
}

func (n *node) decode(into any, args ...string) {
	n.t.Helper()
	must(n.t, json.Unmarshal([]byte(n.exits(0, append(args, "--json")...)), into))
}

func (n *node) runtime() (state runtimeState) {
	n.t.Helper()
	path := n.dir + "/runtime.json"
	must(n.t, errors.Join(os.RemoveAll(path), n.serve.Process.Signal(syscall.SIGUSR1)))
	eventually(n.t, func() error {
		encoded, err := os.ReadFile(path)
		return errors.Join(err, json.Unmarshal(encoded, &state))
	})
	return state
}

func eventually(t *testing.T, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(100 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
