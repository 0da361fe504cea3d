package accel

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"

	"github.com/hutch/hutch/internal/jail"
	"github.com/hutch/hutch/internal/text"
)

// process is a confined program that runs models.
type process struct {
	*os.Process
	name   string // for errors
	exited chan struct{}

	// Set before exited is closed.
	exit   error
	stderr tail
}

var confinement = sync.OnceValues(jail.Choose)

func startProcess(name string, cmd *exec.Cmd) (*process, error) {
	p := &process{name: name, exited: make(chan struct{})}
	cmd.Stderr = &p.stderr
	if err := jail.Start(cmd, func(exit error) {
		p.exit = exit
		close(p.exited)
	}); err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	p.Process = cmd.Process
	// If memory runs out, this is the process that costs least to lose.
	_ = os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", p.Pid), []byte("1000"), 0)
	return p, nil
}

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

func (p *process) stop() {
	_ = p.Kill() // it may have ended already
	<-p.exited
}

// crash stops a process whose connection has failed, and returns what is known of the cause.
func (p *process) crash() error {
	p.stop()
	reason := fmt.Sprint(p.exit)
	if words := p.stderr.crashLine(); words != "" {
		reason += ": " + text.Line(text.Clip(words, 300))
	}
	return fmt.Errorf("%s crashed, and the next call starts another (%s)", p.name, reason)
}

// tail keeps the end of what is written to it.
type tail struct{ kept []byte }

func (t *tail) Write(p []byte) (int, error) {
	const size = 32 << 10
	t.kept = append(t.kept, p...)
	t.kept = slices.Delete(t.kept, 0, max(len(t.kept)-size, 0))
	return len(p), nil
}

// crashLine is the start of Go's report of a crash, or else the last line.
func (t *tail) crashLine() (line string) {
	for line = range strings.Lines(string(bytes.TrimSpace(t.kept))) {
		if strings.HasPrefix(line, "SIG") || strings.HasPrefix(line, "panic:") || strings.HasPrefix(line, "fatal error:") {
			break
		}
	}
	return strings.TrimSpace(line)
}
