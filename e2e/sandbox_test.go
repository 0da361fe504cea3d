package e2e

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hutch/hutch/agent/client"
)

func wantStatus(t *testing.T, what string, err error, status int) {
	t.Helper()
	if refusal, ok := errors.AsType[*client.Error](err); !ok || refusal.Status != status {
		t.Errorf("%s: got %v, want the status %d", what, err, status)
	}
}

func TestASandboxTakesCommandsAndFiles(t *testing.T) {
	t.Parallel()
	n := newNode(t, "")
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	c := client.New(client.Options{Home: n.home})
	box, err := c.StartSandbox(ctx, client.Spec{User: "7:8", Env: map[string]string{"A": "task", "B": "task"}})
	must(t, err)

	must(t, c.WriteFile(ctx, box.ID, "a b/é?&", []byte("text"), 0o600))
	must(t, c.WriteFile(ctx, box.ID, "empty", nil, 0o644))
	file, size, err := c.Open(ctx, box.ID, "/task/empty")
	must(t, err)
	content, err := io.ReadAll(file)
	must(t, errors.Join(err, file.Close()))
	equal(t, "the empty file", int(size)+len(content), 0)
	for name, status := range map[string]int{"missing": http.StatusNotFound, "a b": http.StatusBadRequest, "": http.StatusBadRequest} {
		_, _, err = c.Open(ctx, box.ID, name)
		wantStatus(t, "read "+name, err, status)
	}
	wantStatus(t, "write a folder", c.WriteFile(ctx, box.ID, "new/", nil, 0o644), http.StatusBadRequest)

	ignore := func(client.Event) error { return nil }
	for _, bad := range []client.ExecOptions{{Cwd: "a\x00"}, {Env: map[string]string{"A=B": ""}}} {
		_, err = c.ExecWith(ctx, box.ID, []string{"true"}, bad, ignore)
		wantStatus(t, "a bad option", err, http.StatusBadRequest)
	}
	code, err := c.ExecWith(ctx, box.ID, []string{"sleep", "999"}, client.ExecOptions{Timeout: 300 * time.Millisecond}, ignore)
	must(t, err)
	equal(t, "the exit code after a timeout", code, 124)
	eventually(t, "the command is gone", func() bool {
		return !strings.Contains(n.ok("exec", box.ID, "--", "sh", "-c", "cat /proc/[0-9]*/comm; true"), "sleep")
	})

	look := []string{"exec", box.ID, "--cwd", "a b", "-e", "A=private", "--", "sh", "-c", "echo $PWD $A $B; stat -c '%a %u:%g' . *"}
	const seen = "/task/a b private task\n755 7:8\n600 7:8"
	equal(t, "in the sandbox", n.ok(look...), seen)
	ended, err := c.Close(ctx, box.ID)
	must(t, err)
	equal(t, "the state", ended.State, "succeeded")
	equal(t, "in a fork of it", n.ok(look...), seen)
	n.fails(124, []string{"exec", box.ID, "--timeout", "300ms", "--", "sleep", "999"}, "timed out after 300ms")

	unsaved, err := c.StartSandbox(ctx, client.Spec{Checkpoints: new(false)})
	must(t, err)
	must(t, c.Checkpoint(ctx, unsaved.ID, "early"))
	n.ok("exec", unsaved.ID, "--", "rmdir", "/out")
	ended, err = c.Close(ctx, unsaved.ID)
	must(t, err)
	equal(t, "the state with no /out", ended.State, "succeeded")
	n.fails(1, []string{"image", "commit", unsaved.ID, "early"}, "would lack its later work")

	log := n.ok("audit", "--json")
	contains(t, log, "(in a b) (with A)")
	equal(t, "a variable's value is in the audit log", strings.Contains(log, "private"), false)
}
