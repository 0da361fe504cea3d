package guest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/vm/channel"
)

// processes starts what the host asks for and, as init must, reaps everything.
type processes struct {
	memory memoryGuard

	mu      sync.Mutex
	waiting map[int]chan<- syscall.WaitStatus
	key     string // of the step that a restored host can attach to again
	step    *process
}

func (ps *processes) reapForever() {
	ps.waiting = map[int]chan<- syscall.WaitStatus{}
	// Signals that tasks send to init are caught, not ignored, because children would inherit an ignored signal.
	signal.Notify(make(chan os.Signal, 1), unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT)
	died := make(chan os.Signal, 1)
	signal.Notify(died, unix.SIGCHLD)
	go func() {
		for range died {
			ps.reap()
		}
	}()
}

func (ps *processes) reap() {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for {
		var status syscall.WaitStatus
		pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if pid <= 0 {
			return
		}
		if waiter := ps.waiting[pid]; waiter != nil {
			waiter <- status
			delete(ps.waiting, pid)
		}
	}
}

func (ps *processes) exec(stream *channel.Stream, request channel.Exec) error {
	ps.mu.Lock()
	p := ps.step
	if request.Key == "" || request.Key != ps.key {
		p = ps.start(request)
	}
	if request.Key != "" {
		ps.key, ps.step = request.Key, p
	} else {
		defer p.abandon()
	}
	ps.mu.Unlock()
	go p.copyInput(stream)
	return p.output.sendFrom(stream, request.Offset)
}

// start must be called with mu held, so that reap cannot collect the child before it is in waiting. A command that cannot start
// is reported as a process that has failed, with the exit code that a shell would give.
func (ps *processes) start(request channel.Exec) *process {
	p := &process{output: newBacklog()}
	err := p.spawn(request)
	if err == nil {
		died := make(chan syscall.WaitStatus, 1)
		ps.waiting[p.pid] = died
		go p.watch(died, &ps.memory)
		return p
	}
	exit := channel.Exit{Code: 126, Reason: err.Error(), HasOut: !isEmpty(channel.OutDir)}
	if errors.Is(err, fs.ErrNotExist) {
		exit.Code = 127
	}
	if errors.Is(err, unix.ENOMEM) {
		exit.Reason = channel.OutOfMemory
	}
	p.output.finish(exit)
	return p
}

// environment lays the host's variables over the defaults.
func environment(request channel.Exec, home string) []string {
	env := []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME=" + home, "HOSTNAME=" + hostname, "LANG=C.UTF-8"}
	if request.TTY {
		env = append(env, "TERM=xterm")
	}
	for _, entry := range slices.Concat(trustVariables(request.PublicRoots), request.Env) {
		env = setVariable(env, entry)
	}
	return withJavaOptions(env)
}

// setVariable takes NAME=VALUE.
func setVariable(env []string, entry string) []string {
	name, _, _ := strings.Cut(entry, "=")
	return append(slices.DeleteFunc(env, func(old string) bool { return strings.HasPrefix(old, name+"=") }), entry)
}

func variable(env []string, name string) string {
	for _, entry := range env {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

func findProgram(name string, env []string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	for dir := range strings.SplitSeq(variable(env, "PATH"), ":") {
		if info, err := os.Stat(path.Join(dir, name)); err == nil && !info.IsDir() && info.Mode()&0o111 != 0 {
			return path.Join(dir, name), nil
		}
	}
	return "", fmt.Errorf("%q is not on the image's PATH: %w", name, fs.ErrNotExist)
}
