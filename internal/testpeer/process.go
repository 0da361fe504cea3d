package testpeer

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"
)

// process is a server that ends with this program at the latest.
type process struct {
	cmd    *exec.Cmd
	log    string // the file that takes its output
	exited chan struct{}
}

func startProcess(cmd *exec.Cmd, logPath string) (*process, error) {
	log, err := os.Create(logPath)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, cmp.Or(cmd.SysProcAttr, &syscall.SysProcAttr{})
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &process{cmd, logPath, make(chan struct{})}
	go func() {
		_ = cmd.Wait() // await reports an early end
		close(p.exited)
	}()
	return p, nil
}

// await polls until the server is ready. Its error has the end of the server's log.
func (p *process) await(every time.Duration, isReady func() bool) error {
	deadline := time.After(2 * time.Minute)
	for !isReady() {
		select {
		case <-time.After(every):
			continue
		case <-p.exited:
		case <-deadline:
		}
		log, _ := os.ReadFile(p.log)
		return fmt.Errorf("the server did not get ready; %s ends:\n%s", p.log, log[max(0, len(log)-4096):])
	}
	return nil
}

func (p *process) stop() {
	_ = p.cmd.Process.Kill() // it may have ended already
	<-p.exited
}

// Owner is a test, or a benchmark that acts as one: it ends at a failure, and cleans up after its servers.
type Owner interface {
	Helper()
	Fatal(args ...any)
	Cleanup(func())
	TempDir() string
}

func must(t Owner, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// skipIfShort skips a test under -short, which has to pass where nothing but Go is installed.
func skipIfShort(t testing.TB, needs string) {
	t.Helper()
	if testing.Short() {
		t.Skip("needs " + needs)
	}
}
