// Package rig drives a hutch binary in a home of its own, for the demos and the benchmarks. What returns no error stops
// the program through package must.
package rig

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"time"

	"github.com/hutch/hutch/scripts/internal/must"
)

// Rig is one temporary folder, with a node's home in it.
type Rig struct{ Binary, Dir string }

// Main runs a program on the binary that its first argument names, and cleans up after it.
func Main(program func(r *Rig, args []string)) {
	if err := must.Catch(func() { run(program) }); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(program func(*Rig, []string)) {
	if len(os.Args) < 2 {
		must.Failf("give the path of the hutch binary")
	}
	r := &Rig{must.Get(filepath.Abs(os.Args[1])), must.Get(os.MkdirTemp("", "hutch"))}
	cleanUp := func() {
		_, _ = r.Try("stop")
		os.RemoveAll(r.Dir)
	}
	defer cleanUp()
	interrupted := make(chan os.Signal, 1)
	signal.Notify(interrupted, os.Interrupt)
	go func() {
		<-interrupted
		cleanUp()
		os.Exit(1)
	}()
	program(r, os.Args[2:])
}

// Home is the node's state folder.
func (r *Rig) Home() string { return filepath.Join(r.Dir, "home") }

// Write stores a file in the rig's folder.
func (r *Rig) Write(name string, content []byte) {
	must.Do(os.WriteFile(filepath.Join(r.Dir, name), content, 0o600))
}

// Configure writes the node's hutch.yaml.
func (r *Rig) Configure(config string) {
	must.Do(os.MkdirAll(r.Home(), 0o700))
	r.Write("home/hutch.yaml", []byte(config))
}

// Command is hutch with arguments, in the rig's folder.
func (r *Rig) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(r.Binary, args...)
	cmd.Dir, cmd.Env = r.Dir, append(os.Environ(), "HUTCH_HOME="+r.Home())
	return cmd
}

// Show prints a command after a prompt, as if it were typed, and returns it with its output going to the terminal.
func (r *Rig) Show(prompt string, args ...string) *exec.Cmd {
	fmt.Println(prompt, "hutch", strings.Join(args, " "))
	cmd := r.Command(args...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd
}

// Run returns what a hutch command prints.
func (r *Rig) Run(args ...string) string { return must.Get(r.Try(args...)) }

// Try is Run for a command that may fail.
func (r *Rig) Try(args ...string) (string, error) { return Output(r.Command(args...)) }

// Output returns what any command prints, or an error with its standard error.
func Output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", cmd, err, &stderr)
	}
	return strings.TrimSpace(string(output)), err
}

// JSON decodes what a hutch command prints with --json.
func (r *Rig) JSON(into any, args ...string) {
	must.Do(json.Unmarshal([]byte(r.Run(append(args, "--json")...)), into))
}

// Await polls done for ten minutes at most.
func Await(done func() bool) {
	for deadline := time.Now().Add(10 * time.Minute); !done(); time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			must.Failf("gave up waiting")
		}
	}
}
