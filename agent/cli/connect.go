package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/home"
)

// idleExit is how long a node that a command started outlives its work.
const idleExit = 2 * time.Minute

// connect returns a client that starts the user's node when none is running.
func connect() *api.Client {
	return api.NewClient(func(ctx context.Context) (net.Conn, error) {
		dir, err := home.Find()
		if err != nil {
			return nil, err
		}
		conn, err := dir.Dial(ctx)
		switch {
		case err == nil:
			return conn, nil
		case !noNode(err):
			return nil, fmt.Errorf("reach the node in %s: %w", dir, err)
		case dir == home.Service && dir.Locked():
			return nil, errors.New("the hutch service is starting, stopping or trying an upgrade (try again in a minute, or see journalctl -u hutch)")
		case dir == home.Service:
			return nil, errors.New("the hutch service is not running (sudo systemctl start hutch; or set HUTCH_HOME for a node of your own)")
		case !dir.Mine():
			return nil, fmt.Errorf("no node is running in %s, which is another user's (start it as that user, with hutch serve)", dir)
		}
		return startNode(ctx, dir)
	})
}

func noNode(err error) bool {
	return errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ECONNREFUSED)
}

// startNode keeps trying while another node holds the lock: that one is either starting or stopping.
func startNode(ctx context.Context, dir home.Dir) (net.Conn, error) {
	const startTimeout = 2 * time.Minute
	var failed <-chan error
	for deadline := time.Now().Add(startTimeout); time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		if conn, err := dir.Dial(ctx); !noNode(err) {
			return conn, err
		}
		if failed == nil {
			failed = spawnNode(dir)
		}
		select {
		case err := <-failed:
			if !strings.Contains(err.Error(), home.ErrLocked.Error()) {
				return nil, err
			}
			failed = nil
			time.Sleep(100 * time.Millisecond)
		default:
		}
	}
	return nil, fmt.Errorf("no node answered in %v (see %s)", startTimeout, dir.Path("node.log"))
}

// spawnNode returns a channel that gets the node's error if it exits.
func spawnNode(dir home.Dir) <-chan error {
	const maxLog = 1 << 20
	failed := make(chan error, 1)
	self, selfErr := os.Executable()
	dirErr := dir.Make()
	log, err := os.OpenFile(dir.Path("node.log"), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if errors.Is(err, syscall.ENOSPC) {
		log, err = os.OpenFile(os.DevNull, os.O_RDWR, 0)
	}
	if err := cmp.Or(selfErr, dirErr, err); err != nil {
		failed <- fmt.Errorf("start a node: %w", err)
		return failed
	}
	start, _ := log.Seek(0, io.SeekEnd)
	if start > maxLog && log.Truncate(0) == nil {
		start = 0
	}
	node := exec.Command(self, "serve", "--spawned", "--idle", idleExit.String())
	// In memory, and not a pipe: the node outlives this command.
	fd, _ := unix.MemfdCreate("failure", unix.MFD_CLOEXEC) // without it, the log has to do
	failure := os.NewFile(uintptr(fd), "failure")
	if failure != nil {
		node.Stdout = failure
	}
	node.Env = append(os.Environ(), "HUTCH_HOME="+string(dir))
	node.Dir, node.Stderr, node.SysProcAttr = "/", log, &syscall.SysProcAttr{Setsid: true}
	go func() {
		defer log.Close()
		defer failure.Close()
		err := node.Run()
		said, _ := io.ReadAll(io.NewSectionReader(failure, 0, maxLog))
		if len(said) == 0 { // it crashed
			said, _ = io.ReadAll(io.NewSectionReader(log, start, maxLog))
		}
		failed <- fmt.Errorf("the node did not start (%w): %s", cmp.Or(err, io.EOF), bytes.TrimPrefix(bytes.TrimSpace(said), []byte("hutch: ")))
	}()
	return failed
}
