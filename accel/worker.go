package accel

import (
	"errors"
	"os"
	"slices"
	"sync"

	"github.com/hutch/hutch/accel/internal/ipc"
	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/internal/jail"
	"github.com/hutch/hutch/internal/osutil"
)

// worker is one hutch-infer process.
type worker struct {
	// Set by startWorker.
	*process
	libraries
	method  jail.Method
	engines engineCache
	conn    ipc.Conn

	mu     sync.Mutex    // held to change models, or to read them outside a call
	models []loadedModel // the one used longest ago is first
}

type loadedModel struct {
	key string
	ipc.Signature
}

// keyOf is the same for two names of the same weights, so that they share one loaded copy.
func keyOf(m *model.Model) string { return m.Format + " " + m.Digest }

func startWorker(launch Launch, found libraries) (*worker, error) {
	method, err := confinement()
	if err != nil {
		return nil, err
	}
	cell, err := launch.cell(method, found)
	if err != nil {
		return nil, err
	}
	shared, err := ipc.NewShared()
	if err != nil {
		return nil, err
	}
	ours, theirs, err := osutil.SocketPair()
	if err != nil {
		return nil, errors.Join(err, shared.Close())
	}
	defer theirs.Close()
	cmd := cell.Command()
	cmd.ExtraFiles = []*os.File{theirs, shared.File}
	started, err := startProcess("the inference worker", cmd)
	if err != nil {
		return nil, errors.Join(err, ours.Close(), shared.Close())
	}
	conn := ipc.Conn{UnixConn: ours, Shared: shared}
	return &worker{process: started, libraries: found, method: method, engines: launch.engineCache(found), conn: conn}, nil
}

func (w *worker) find(key string) int {
	return slices.IndexFunc(w.models, func(m loadedModel) bool { return m.key == key })
}

func (w *worker) setModels(models []loadedModel) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.models = models
}

func (w *worker) provider(m *model.Model) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if at := w.find(keyOf(m)); at >= 0 {
		return w.models[at].Provider
	}
	return ""
}

func (w *worker) close() {
	w.conn.Close()
	w.conn.Shared.Close()
}
