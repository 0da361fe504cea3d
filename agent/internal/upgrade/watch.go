package upgrade

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/internal/text"
)

const (
	longestStep  = 24 * time.Hour
	mostProgress = 8 << 10 // bytes, which also bounds the number of steps
	// StopTimeout is how long a release on trial has to park its tasks. systemd waits a minute longer.
	StopTimeout = 4 * time.Minute
)

// startTimeout is how long a release has to announce its first step.
var startTimeout = time.Minute

// watch runs a release as a child, and returns nil only if that says that it has passed. The child has ended by then.
func watch(ctx context.Context, program string, phase Phase, dir home.Dir) error {
	runtime.LockOSThread() // the child is killed when the thread that started it ends
	defer runtime.UnlockOSThread()
	reports, theirs, err := os.Pipe()
	if err != nil {
		return err
	}
	defer reports.Close()
	said := &lastWords{}
	child := exec.Command(program, "serve")
	child.Env = append(slices.DeleteFunc(os.Environ(), isForServiceManager), "HUTCH_HOME="+string(dir), phaseVariable+"="+string(phase))
	child.ExtraFiles, child.Stderr, child.WaitDelay = []*os.File{theirs}, said, time.Second
	child.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	err = child.Start()
	theirs.Close()
	if err != nil {
		return fmt.Errorf("it cannot be started: %w", err)
	}
	last, overdue := follow(ctx, child.Process.Pid, phase, reports)
	_ = syscall.Kill(-child.Process.Pid, syscall.SIGKILL) // with whatever it has left behind
	_ = child.Wait()                                      // ProcessState tells
	switch {
	case ctx.Err() != nil:
		return ErrStopped
	case overdue:
		return fmt.Errorf("it hung: it did not %s in %v", last.Step, last.Limit)
	case last.Outcome == "":
		return fmt.Errorf("it ended before it could %s (%v): %s", last.Step, child.ProcessState, said)
	}
	return last.err()
}

func isForServiceManager(variable string) bool {
	return strings.HasPrefix(variable, "NOTIFY_SOCKET=") || strings.HasPrefix(variable, "WATCHDOG_")
}

// follow returns the child's latest progress, once the child has exited or is overdue. It does not reap the child, so the pid stays its own.
func follow(ctx context.Context, pid int, phase Phase, reports *os.File) (last progress, overdue bool) {
	heard := make(chan progress, mostProgress/len("{}"))
	go func() {
		defer close(heard)
		for lines := bufio.NewScanner(io.LimitReader(reports, mostProgress)); lines.Scan(); {
			var p progress
			if json.Unmarshal(lines.Bytes(), &p) == nil {
				heard <- p
			}
		}
	}()
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		for unix.Waitid(unix.P_PID, pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil) == unix.EINTR { //nolint:errorlint // a bare errno
		}
	}()
	last = progress{Step: "start", Limit: startTimeout}
	deadline, stop := time.NewTimer(last.Limit), ctx.Done()
	defer deadline.Stop()
	for news := heard; ; {
		select {
		case p, open := <-news:
			if !open {
				news = nil
			} else if last = p; stop != nil {
				deadline.Reset(min(p.Limit, longestStep))
			}
		case <-stop:
			if phase == Checking { // it has nothing to park
				return last, false
			}
			stop = nil
			_ = syscall.Kill(pid, syscall.SIGTERM)
			deadline.Reset(StopTimeout)
		case <-deadline.C:
			return last, true
		case <-exited:
			_ = reports.SetReadDeadline(time.Now().Add(time.Second)) // a process that it has left may hold the pipe
			for p := range heard {
				last = p
			}
			return last, false
		}
	}
}

// lastWords passes a child's standard error on, and keeps the line that best says why it ended.
type lastWords struct {
	line    []byte // not yet ended
	kept    string
	crashed bool // kept is the first line of a crash, and only stacks follow
}

func (w *lastWords) Write(p []byte) (int, error) {
	const longestLine = 1024
	_, _ = os.Stderr.Write(p) // the child must not fail because the log does
	for _, b := range p {
		if b != '\n' {
			w.line = append(w.line[:min(len(w.line), longestLine)], b)
			continue
		}
		if line := strings.TrimSpace(string(w.line)); line != "" && !w.crashed {
			w.kept = line
			w.crashed = slices.ContainsFunc([]string{"panic: ", "fatal error: ", "SIG"}, func(start string) bool { return strings.HasPrefix(line, start) })
		}
		w.line = w.line[:0]
	}
	return len(p), nil
}

func (w *lastWords) String() string {
	if w.kept == "" {
		return "it printed nothing"
	}
	return text.Clip(w.kept, 500)
}

func firstLine(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return line
}
