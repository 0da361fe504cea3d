// Package accel runs models for tasks. A TaskSession takes one task's calls, over vAccel's RPC, the Open Inference Protocol,
// or over OpenAI's API, and the Engine has hutch-infer or llama-server answer them. The package knows nothing of grants.
package accel

import (
	"context"
	"fmt"
	"io"
	"syscall"
	"time"

	"github.com/hutch/hutch/accel/internal/ipc"
	"github.com/hutch/hutch/accel/internal/llama"
	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/accel/tensor"
	"github.com/hutch/hutch/internal/errno"
)

// Options are the node's settings, as they are for one call.
type Options struct {
	Launch
	Memory  int64 // that all processes may take together
	MaxCall int64 // bytes, each way
	Pixels  int   // of one picture
	Idle    time.Duration
	Timeout time.Duration
	// Speed, if set, returns the fraction of full speed to which a process is throttled now. Only that fraction of the time
	// counts toward Timeout.
	Speed func(pid int) float64
	// Charge, if set, is told of the processor time that the call takes, while it goes on.
	Charge func(pid int, used time.Duration)
}

// Op is what a call asks of a model.
type Op = ipc.Op

// The operations. Describe only loads the model.
const (
	Describe = ipc.Load
	Tensors  = ipc.Tensors
	Classify = ipc.Classify
	Detect   = ipc.Detect
	Raw      = ipc.Raw

	// Those of a language model.
	Chat     Op = "chat"
	Complete Op = "complete"
	Embed    Op = "embed"
)

// Call is one use of a model.
type Call struct {
	Op      Op
	Picture []byte          // the file, for Classify, Detect and Raw
	Inputs  []tensor.Tensor // for Tensors, by name or in order
	Outputs []string        // by name; or else
	Count   int             // the first few; or else all

	spare *[]byte // if set, the outputs are read into it

	// For a language model.
	request llama.Request
	reply   io.Writer // it must not block
}

// Tokens counts what a language model has read and written.
type Tokens = llama.Tokens

// Answer is what came of a Call. Its times and tokens are set even with an error.
type Answer struct {
	Signature ipc.Signature
	Outputs   []tensor.Tensor
	Result    *tensor.Result
	Placement *tensor.Placement // for Raw
	Recipe    string            // from Try: how pictures are read, if the model takes them
	Tokens    Tokens
	Took, CPU time.Duration // in the process, without the wait for a turn
}

// Engine runs each owner's models in processes of that owner's own, while they are in use. Its zero value is ready.
type Engine struct {
	pool    pool
	builder engineBuilder
	// A language model writes for minutes, so its calls do not hold up the others.
	workerTurn, languageTurn fairLock
}

// Do makes a call once it is the account's turn. The detector may be nil.
func (e *Engine) Do(ctx context.Context, account *Account, options Options, m, detector *model.Model, call Call) (answer Answer, err error) {
	turn, had := &e.workerTurn, &account.worker
	if m.Format == model.GGUF {
		turn, had = &e.languageTurn, &account.language
	}
	if err := checkOp(call.Op, m); err != nil {
		return answer, err
	}
	if err := turn.acquire(ctx, had); err != nil {
		return answer, err
	}
	began := time.Now()
	if m.Format == model.GGUF {
		err = e.callServer(ctx, account, options, m, call, &answer)
	} else {
		err = e.callWorker(ctx, options, m, detector, call, &answer)
	}
	answer.Took = time.Since(began)
	turn.release(had, answer.Took)
	if err != nil {
		return answer, fmt.Errorf("model %s: %w", m.Name, err)
	}
	return answer, nil
}

func checkOp(op Op, m *model.Model) error {
	_, takesText := languageRoutes[op]
	switch {
	case op == Describe || takesText == (m.Format == model.GGUF):
		return nil
	case takesText:
		return errno.New(syscall.ENOTSUP, "model %s is no language model (send it pictures or tensors, under http://infer.hutch/v2)", m.Name)
	}
	return errno.New(syscall.ENOTSUP, "model %s is a language model (call it from a task, with an OpenAI client at http://infer.hutch/v1)", m.Name)
}

// Try loads a model, and says how it reads pictures. If its settings call for a result, it gets a test picture. It leaves no process running.
func (e *Engine) Try(ctx context.Context, options Options, m *model.Model) (Answer, error) {
	const whitePixel = "GIF89a\x01\x00\x01\x00\x80\x00\x00\xff\xff\xff\x00\x00\x00,\x00\x00\x00\x00\x01\x00\x01\x00\x00\x02\x02D\x01\x00;"
	call := Call{Op: Describe}
	if m.Format == model.ONNX {
		call = Call{Op: ipc.Check, Picture: []byte(whitePixel)}
	}
	options.Owner, options.Idle = "", 0
	if options.Provider == "tensorrt" {
		options.Provider = "cuda" // an engine takes minutes to build, and would not be kept
	}
	return e.Do(ctx, new(Account), options, m, nil, call)
}

// Close ends every process, and waits for the calls that were under way.
func (e *Engine) Close() {
	e.pool.close()
	e.builder.close()
	for _, turn := range []*fairLock{&e.workerTurn, &e.languageTurn} {
		var own turnTime
		_ = turn.acquire(context.Background(), &own)
		turn.release(&own, 0)
	}
}

// PIDs lists the processes that run models now.
func (e *Engine) PIDs() (pids []int) {
	for _, m := range e.pool.alive() {
		pids = append(pids, m.Pid)
	}
	return pids
}

// Server identifies one llama-server, which an owner's tasks share.
type Server struct{ Owner, Model string }

// Servers returns the memory of each llama-server that runs now.
func (e *Engine) Servers() map[Server]int64 {
	servers := map[Server]int64{}
	for _, m := range e.pool.alive() {
		if m.model != "" {
			servers[Server{m.launch.Owner, m.model}] = m.memory()
		}
	}
	return servers
}

// Provider names what runs a model, or is empty while it is not loaded.
func (e *Engine) Provider(m *model.Model) string {
	for _, running := range e.pool.alive() {
		if provider := running.program.provider(m); provider != "" {
			return provider
		}
	}
	return ""
}
