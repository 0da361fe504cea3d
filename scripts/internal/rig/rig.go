// Package rig drives a hutch binary in a home of its own, for the demo and the benchmarks.
package rig

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"time"
)

// Rig is one temporary folder, with a node's home in it.
type Rig struct{ Binary, Dir string }

// Main runs a program on the binary that its first argument names, and cleans up after it.
func Main(program func(r *Rig, args []string) error) {
	if err := run(program); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(program func(*Rig, []string) error) error {
	if len(os.Args) < 2 {
		return errors.New("give the path of the hutch binary")
	}
	binary, err := filepath.Abs(os.Args[1])
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "hutch")
	if err != nil {
		return err
	}
	r := &Rig{binary, dir}
	cleanUp := func() {
		_, _ = r.Output("stop")
		os.RemoveAll(dir)
	}
	defer cleanUp()
	interrupted := make(chan os.Signal, 1)
	signal.Notify(interrupted, os.Interrupt)
	go func() {
		<-interrupted
		cleanUp()
		os.Exit(1)
	}()
	return program(r, os.Args[2:])
}

// Home is the node's state folder.
func (r *Rig) Home() string { return filepath.Join(r.Dir, "home") }

// Command is hutch with arguments, in the rig's folder.
func (r *Rig) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(r.Binary, args...)
	cmd.Dir, cmd.Env = r.Dir, append(os.Environ(), "HUTCH_HOME="+r.Home())
	return cmd
}

// Output returns what a hutch command prints.
func (r *Rig) Output(args ...string) (string, error) { return Output(r.Command(args...)) }

// Output returns what any command prints, or an error with its complaint.
func Output(cmd *exec.Cmd) (string, error) {
	var complaint bytes.Buffer
	cmd.Stderr = &complaint
	output, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", cmd, err, &complaint)
	}
	return strings.TrimSpace(string(output)), err
}

// JSON decodes what a hutch command prints with --json.
func (r *Rig) JSON(into any, args ...string) error {
	output, err := r.Output(append(args, "--json")...)
	if err != nil {
		return err
	}
	return json.Unmarshal([]byte(output), into)
}

// Await asks until done says so or fails, for ten minutes at most.
func Await(done func() (bool, error)) error {
	for deadline := time.Now().Add(10 * time.Minute); time.Now().Before(deadline); time.Sleep(200 * time.Millisecond) {
		if ok, err := done(); ok || err != nil {
			return err
		}
	}
	return errors.New("gave up waiting")
}
