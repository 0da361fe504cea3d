// Package accel runs models for tasks. A TaskSession takes one task's calls, over vAccel's RPC or the Open Inference Protocol,
// and the Engine has hutch-infer answer them. The package knows nothing of grants.
package accel

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hutch/hutch/accel/internal/ipc"
	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/accel/tensor"
	"github.com/hutch/hutch/internal/errno"
)

// Options are the node's settings, as they are for one call.
type Options struct {
	Launch
	Memory  int64 // that the worker may take
	MaxCall int64 // bytes, each way
	Pixels  int   // of one picture
	Idle    time.Duration
	Timeout time.Duration
	// Speed, if set, returns the fraction of full speed to which the worker is throttled now. Only that fraction of the time
	// counts toward Timeout.
	Speed func() float64
}

// Op is what a call asks of a model.
type Op = ipc.Op

// The operations. Describe only loads the model.
const (
	Describe = ipc.Load
	Tensors  = ipc.Tensors
	Classify = ipc.Classify
	Detect   = ipc.Detect
)

// Call is one use of a model.
type Call struct {
	Op      Op
	Picture []byte          // the file, for Classify and Detect
	Inputs  []tensor.Tensor // for Tensors, by name or in order
	Outputs []string        // by name; or else
	Count   int             // the first few; or else all

	spare *[]byte // if set, the outputs are read into it
}

// Answer is what came of a Call. Its times are set even with an error.
type Answer struct {
	Signature ipc.Signature
	Outputs   []tensor.Tensor
	Result    *tensor.Result
	Took, CPU time.Duration // in the worker, without the wait for it
}

// Engine keeps one worker for all tasks, while any of them uses it. Its zero value is ready.
type Engine struct {
	lock    fairLock
	running atomic.Pointer[worker]

	// Guarded by lock.
	idle    *time.Timer
	idleAt  time.Time
	stopped bool
}

// Do makes a call once it is the account's turn. The detector may be nil.
func (e *Engine) Do(ctx context.Context, account *Account, options Options, m, detector *model.Model, call Call) (answer Answer, err error) {
	if err := e.lock.acquire(ctx, account); err != nil {
		return answer, err
	}
	began := time.Now()
	clock := &callClock{speed: options.Speed, last: began}
	defer func() {
		answer.Took = time.Since(began)
		e.endWhenIdle(options.Idle)
		e.lock.release(account, answer.Took)
	}()
	for {
		w, fresh, err := e.worker(options.Launch, m.Format)
		if err != nil {
			return answer, err
		}
		err = workerCall{w, ctx, options, clock, &answer}.serve(m, detector, call)
		if err == nil {
			return answer, nil
		}
		if w.broken || errno.Of(err) == syscall.ELIBACC || len(w.models) == 0 {
			e.stop()
		}
		// If a worker that had served other calls has died, they may be the cause, so the call is tried again on a fresh one.
		if fresh || !w.broken || errors.Is(err, syscall.ETIMEDOUT) || ctx.Err() != nil {
			return answer, fmt.Errorf("model %s: %w", m.Name, err)
		}
	}
}

// Try loads a model, and has it classify a test picture if it has settings for pictures. If no worker was running, none is left running.
func (e *Engine) Try(ctx context.Context, options Options, m *model.Model) (Answer, error) {
	const whitePixel = "GIF89a\x01\x00\x01\x00\x80\x00\x00\xff\xff\xff\x00\x00\x00,\x00\x00\x00\x00\x01\x00\x01\x00\x00\x02\x02D\x01\x00;"
	call := Call{Op: Describe}
	if m.Format == model.ONNX && (m.Words != nil || m.Size != "" || m.Result != "") {
		call = Call{Op: Classify, Picture: []byte(whitePixel)}
	}
	if e.running.Load() == nil {
		options.Idle = 0
	}
	return e.Do(ctx, new(Account), options, m, nil, call)
}

// worker returns a worker that was started with launch, and reports whether it had to start one.
func (e *Engine) worker(launch Launch, format string) (w *worker, fresh bool, err error) {
	if e.stopped {
		return nil, false, errors.New("the node is stopping")
	}
	if w = e.running.Load(); w != nil && w.launch.equal(launch) && w.missing(format) == nil {
		return w, false, nil
	}
	libraries := launch.libraries()
	if err := libraries.missing(format); err != nil {
		return nil, false, err
	}
	e.stop()
	w, err = startWorker(launch, libraries)
	e.running.Store(w)
	return w, true, err
}

func (e *Engine) stop() {
	if w := e.running.Swap(nil); w != nil {
		w.stop()
	}
}

func (e *Engine) endWhenIdle(idle time.Duration) {
	if e.idle != nil {
		e.idle.Stop()
	}
	e.idleAt = time.Now().Add(idle)
	if idle == 0 {
		e.stop()
	} else if e.running.Load() != nil {
		e.idle = time.AfterFunc(idle, func() {
			e.betweenCalls(func() {
				if !time.Now().Before(e.idleAt) {
					e.stop()
				}
			})
		})
	}
}

// betweenCalls runs do while no call is under way.
func (e *Engine) betweenCalls(do func()) {
	var own Account
	_ = e.lock.acquire(context.Background(), &own)
	defer e.lock.release(&own, 0)
	do()
}

// Close ends the worker, once the call under way has ended.
func (e *Engine) Close() {
	e.betweenCalls(func() {
		e.stopped = true
		e.endWhenIdle(0)
	})
}

// PID is the worker's process id, or 0 while there is none.
func (e *Engine) PID() int {
	if w := e.running.Load(); w != nil && !w.hasExited() {
		return w.process.Pid
	}
	return 0
}

// Provider names what runs a model, or is empty while it is not loaded.
func (e *Engine) Provider(m *model.Model) string {
	if w := e.running.Load(); w != nil && !w.hasExited() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if at := w.find(keyOf(m)); at >= 0 {
			return w.models[at].Provider
		}
	}
	return ""
}
