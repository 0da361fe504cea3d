package source

import (
	"context"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/hutch/hutch/internal/text"
)

// output runs a command, and ends its whole process group if it times out or prints more than the limit.
func output(ctx context.Context, command, dir string, limit Limit) (*Copy, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var stderr lastLine
	printed, stdout := io.Pipe()
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", command)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = dir, stdout, &stderr, time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	ended := make(chan error, 1)
	go func() {
		ended <- cmd.Run()
		stdout.Close()
	}()
	c, err := read(printed, limit)
	if err != nil {
		stop(err)
	}
	printed.Close()
	failure := <-ended
	if failure == nil || err != nil {
		return c, err
	}
	c.Close()
	if ctx.Err() != nil {
		failure = context.Cause(ctx)
	}
	return nil, fmt.Errorf("its command failed: %w%s", failure, &stderr)
}

// lastLine keeps the end of what is written to it.
type lastLine []byte

func (l *lastLine) Write(p []byte) (int, error) {
	const kept = 4 << 10 // so that a URL is whole, and its password can be told
	*l = append(*l, p...)
	*l = (*l)[max(0, len(*l)-kept):]
	return len(p), nil
}

// String returns the last line as a suffix for an error message, or "".
func (l *lastLine) String() string {
	said := strings.TrimSpace(string(*l))
	if said == "" {
		return ""
	}
	return ": " + text.Line(said[strings.LastIndexByte(said, '\n')+1:])
}
