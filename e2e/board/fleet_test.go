//go:build board

package board

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/hutch/hutch/internal/testboard"
	"github.com/hutch/hutch/internal/testpeer"
)

// admin runs this machine's hutch in the home of a fleet's admin.
type admin struct{ home string }

func (a admin) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "../../bin/hutch", args...)
	cmd.Env, cmd.SysProcAttr = []string{"HUTCH_HOME=" + a.home}, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

func (a admin) run(t *testing.T, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testboard.Timeout)
	defer cancel()
	var stderr strings.Builder
	cmd := a.command(ctx, args...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("hutch %v: %v\n%s%s", args, err, output, &stderr)
	}
	return strings.TrimSpace(string(output))
}

// enrolment is the last command of the example for cloud-init.
func enrolment(t *testing.T, token string) string {
	content, err := os.ReadFile("../../examples/cloud-init/user-data.yaml")
	must(t, err)
	var example struct{ Runcmd []string }
	must(t, yaml.Unmarshal(content, &example))
	return strings.Replace(example.Runcmd[len(example.Runcmd)-1], "TOKEN", token, 1)
}

// startFleet returns the admin of a new fleet, and the address of its broker.
func startFleet(t *testing.T) (admin, string) {
	broker, a := testpeer.Mosquitto(t), admin{t.TempDir()}
	a.run(t, "hub", "init", "--broker", broker.URL())
	hub := a.command(t.Context(), "hub", "serve", "--listen", "127.0.0.1:0")
	must(t, hub.Start())
	t.Cleanup(func() { _ = hub.Wait() }) // the test's end kills it
	return a, broker.Addr
}

func (b *board) fleet(t *testing.T) {
	a, broker := startFleet(t)
	b.Forward(t, broker)

	b.Run(t, enrolment(t, a.run(t, "hub", "invite", "pi-1")))
	eventually(t, "the hub knows the board", func() bool {
		nodes, _ := a.command(t.Context(), "fleet", "nodes").Output() // the hub may still be starting
		return strings.Contains(string(nodes), "pi-1")
	})
	equal(t, "the dispatched task's output", a.run(t, "fleet", "run", "--node", "pi-1", "--", "uname", "-m"), "aarch64")
	b.Run(t, "hutch leave")
}
