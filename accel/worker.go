package accel

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/hutch/hutch/accel/internal/ipc"
	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/internal/jail"
	"github.com/hutch/hutch/internal/osutil"
	"github.com/hutch/hutch/internal/text"
)

// worker is one hutch-infer process.
type worker struct {
	// Set by startWorker.
	libraries
	launch  Launch
	process *os.Process
	conn    ipc.Conn
	exited  chan struct{}

	// Set before exited is closed.
	exit   error
	stderr tail

	broken bool // it cannot serve again; guarded by Engine.lock

	mu     sync.Mutex    // held to change models, or to read them without Engine.lock
	models []loadedModel // the one used longest ago is first
}

type loadedModel struct {
	key string
	ipc.Signature
}

// keyOf is the same for two names of the same weights, so that they share one loaded copy.
func keyOf(m *model.Model) string { return m.Format + " " + m.Digest }

func (w *worker) find(key string) int {
	return slices.IndexFunc(w.models, func(m loadedModel) bool { return m.key == key })
}

var confinement = sync.OnceValues(jail.Choose)

func startWorker(launch Launch, found libraries) (*worker, error) {
	method, err := confinement()
	if err != nil {
		return nil, err
	}
	cell, err := launch.cell(method, found)
	if err != nil {
		return nil, err
	}
	ours, theirs, err := osutil.SocketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	w := &worker{libraries: found, launch: launch, conn: ipc.Conn{UnixConn: ours}, exited: make(chan struct{})}
	cmd := cell.Command()
	cmd.ExtraFiles, cmd.Stderr = []*os.File{theirs}, &w.stderr
	if err := jail.Start(cmd, func(exit error) {
		w.exit = exit
		close(w.exited)
	}); err != nil {
		return nil, errors.Join(fmt.Errorf("start hutch-infer: %w", err), w.conn.Close())
	}
	w.process = cmd.Process
	// If memory runs out, this is the process that costs least to lose.
	_ = os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", w.process.Pid), []byte("1000"), 0)
	return w, nil
}

func (w *worker) hasExited() bool {
	select {
	case <-w.exited:
		return true
	default:
		return false
	}
}

func (w *worker) stop() {
	_ = w.process.Kill() // it may have ended already
	<-w.exited
	w.conn.Close()
}

// crash stops a worker whose connection has failed, and returns what is known of the cause.
func (w *worker) crash() error {
	w.stop()
	reason := fmt.Sprint(w.exit)
	if words := w.stderr.crashLine(); words != "" {
		reason += ": " + text.Line(text.Clip(words, 300))
	}
	return fmt.Errorf("the inference worker crashed, and the next call starts another (%s)", reason)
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
