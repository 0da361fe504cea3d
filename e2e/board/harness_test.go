//go:build board

// Package board tests the arm64 package as a service on an emulated board, with real KVM. Run it with make test-board.
package board

import (
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/hutch/hutch/internal/testboard"
)

const (
	// builtPackage is what make test-board has packed.
	builtPackage = "../../bin/board/hutch.deb"
	socket       = "/var/lib/hutch/hutch.sock"
)

// board is a board and the shop that its tasks talk to.
type board struct {
	*testboard.Board
	shop *shop
}

// newBoard lets pack add to the files that the board is given.
func newBoard(t *testing.T, pack func(files string)) *board {
	t.Helper()
	system := os.Getenv("BOARD")
	if system == "" {
		t.Fatal("BOARD is not set (run make test-board)")
	}
	files := t.TempDir()
	onHost(t, "cp", builtPackage, files)
	pack(files)
	image := testboard.Pack(t, files, t.TempDir()+"/files")
	options := testboard.Options{System: system, GIC: os.Getenv("GIC"), Files: image, AppArmor: strings.HasSuffix(system, "-incus")}
	b := &board{testboard.Boot(t, options), newShop(t)}
	b.Forward(t, b.shop.address)
	b.showJournalOnFailure(t)
	return b
}

func (b *board) showJournalOnFailure(t *testing.T) {
	t.Cleanup(func() {
		if t.Failed() {
			journal, _ := b.Try("journalctl -u hutch -o cat -n 60; hutch ps -a", nil)
			t.Logf("the service's journal and tasks:\n%s", journal)
		}
	})
}

type part struct {
	name string
	test func(*testing.T)
}

func (b *board) inOrder(t *testing.T, parts []part) {
	for _, p := range parts {
		if !t.Run(p.name, p.test) {
			return
		}
	}
}

// feed runs a script that must succeed, with text as its input.
func (b *board) feed(t *testing.T, script, text string) string {
	t.Helper()
	output, err := b.Try(script, strings.NewReader(text))
	if err != nil {
		t.Fatalf("on the board, %s: %v\n%s", script, err, output)
	}
	return output
}

// fails runs a script that must fail, and say why.
func (b *board) fails(t *testing.T, script, why string) {
	t.Helper()
	output, err := b.Try(script, nil)
	if err == nil {
		t.Errorf("%s succeeded", script)
	}
	contains(t, output, why)
}

// start submits a task file and returns the task's id. All have the default size, so one template serves them.
func (b *board) start(t *testing.T, file string) string {
	t.Helper()
	return b.feed(t, "cat >/tmp/task.yaml; hutch run -d /tmp/task.yaml", file)
}

func (b *board) get(t *testing.T, path string, reply any) {
	t.Helper()
	body, err := b.Get(socket, "/v1"+path)
	must(t, err)
	must(t, json.Unmarshal(body, reply))
}

type task struct{ State, Reason, Accel string }

// await returns once the task is in a state, and ends the test if it ends in another.
func (b *board) await(t *testing.T, id, state string) (found task) {
	t.Helper()
	eventually(t, "task "+id+" is "+state, func() bool {
		found = task{}
		b.get(t, "/tasks/"+id, &found)
		if found.State != state && (found.State == "failed" || found.State == "succeeded") {
			t.Fatalf("task %s has %s: %s\n%s", id, found.State, found.Reason, b.Run(t, "hutch logs "+id))
		}
		return found.State == state
	})
	return found
}

// awaitParked returns the id of the proposal for which the task has been parked.
func (b *board) awaitParked(t *testing.T, id, path string) (proposal string) {
	t.Helper()
	eventually(t, "task "+id+" proposes "+path, func() bool {
		var found task
		b.get(t, "/tasks/"+id, &found)
		if found.State == "failed" || found.State == "succeeded" {
			b.await(t, id, "parked")
		}
		var pending []struct{ ID, Task, URL string }
		b.get(t, "/proposals", &pending)
		for _, p := range pending {
			if p.Task == id && strings.HasSuffix(p.URL, path) {
				proposal = p.ID
			}
		}
		return proposal != ""
	})
	b.await(t, id, "parked")
	return proposal
}

// eventually asks seldom, since each answer takes the board's one processor from the work.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testboard.Timeout); !holds(); time.Sleep(2 * time.Second) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v until %s", testboard.Timeout, what)
		}
	}
}

func onHost(t *testing.T, args ...string) {
	t.Helper()
	if output, err := exec.Command(args[0], args[1:]...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", args, err, output)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
