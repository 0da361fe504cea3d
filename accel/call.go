package accel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"

	"github.com/hutch/hutch/accel/internal/ipc"
	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/accel/tensor"
	"github.com/hutch/hutch/internal/errno"
	"github.com/hutch/hutch/internal/text"
)

// callWorker has the owner's hutch-infer answer a call.
func (e *Engine) callWorker(ctx context.Context, options Options, m, detector *model.Model, call Call, answer *Answer) error {
	for {
		own, fresh, err := e.takeWorker(options.Launch, m.Format)
		if err != nil {
			return err
		}
		w := own.program.(*worker)
		cpu, err := e.pool.guard(ctx, own, options, func(ctx context.Context) error {
			makeRoom := func(bytes int64) error { return e.pool.makeRoom(ctx, own, options.Memory-bytes) }
			return workerCall{w, options, makeRoom, answer}.serve(m, detector, call)
		})
		answer.CPU += cpu
		died, idle := w.hasExited(), options.Idle
		if errno.Of(err) == syscall.ELIBACC || len(w.models) == 0 {
			idle = 0
		}
		e.pool.release(own, idle)
		if err == nil {
			e.builder.offer(&e.pool, options, w.engines, m, answer.Signature)
		}
		// If a worker that had served other calls has died, they may be the cause, so the call is tried again on a fresh one.
		if err == nil || fresh || !died || errors.Is(err, syscall.ETIMEDOUT) || ctx.Err() != nil {
			return err
		}
	}
}

// takeWorker returns a worker that can run a format, and reports whether it had to start one.
func (e *Engine) takeWorker(launch Launch, format string) (own *member, fresh bool, err error) {
	own = e.pool.take(launch, "")
	if own != nil && own.program.(*worker).missing(format) == nil {
		return own, false, nil
	}
	if own != nil {
		e.pool.release(own, 0)
	}
	found := launch.libraries()
	if err := found.missing(format); err != nil {
		return nil, false, err
	}
	w, err := startWorker(launch, found)
	if err != nil {
		return nil, false, err
	}
	own = &member{process: w.process, program: w, launch: launch}
	return own, true, e.pool.add(own)
}

// workerCall is one Call while it has the worker to itself.
type workerCall struct {
	*worker
	options  Options
	makeRoom func(bytes int64) error // by ending other processes
	answer   *Answer
}

func useOf(m *model.Model) ipc.Use {
	use := ipc.Use{Key: keyOf(m), Settings: m.Settings, Labels: len(m.Words)}
	use.File, use.Settings.Labels = "", ""
	return use
}

func (c workerCall) serve(m, detector *model.Model, call Call) (err error) {
	request := ipc.Request{
		Op: call.Op, Model: useOf(m), Inputs: call.Inputs, Outputs: call.Outputs, Count: call.Count,
		MaxBytes: c.options.MaxCall, MaxPixels: c.options.Pixels,
	}
	if c.answer.Signature, err = c.load(m, 0); err != nil || call.Op == Describe {
		return err
	}
	if call.Op != Tensors {
		request.Inputs = []tensor.Tensor{{Type: tensor.Uint8, Shape: []int64{int64(len(call.Picture))}, Data: call.Picture}}
		if detector != nil {
			if _, err := c.load(detector, 1); err != nil {
				return fmt.Errorf("its detector %s: %w", detector.Name, err)
			}
			request.Detector = new(useOf(detector))
		}
	}
	for _, input := range request.Inputs {
		if err := input.Check(); err != nil {
			return err
		}
	}
	reply, err := c.exchange(request, nil, cmp.Or(call.spare, new([]byte)))
	c.answer.Outputs = reply.Outputs
	if err == nil && call.Op != Tensors {
		err = c.answer.takeFindings(reply.Findings, m.Words)
	}
	return err
}

// load has the worker load m. To stay within the memory limit, it unloads the least recently used models, but keeps the newest
// keep of them.
func (c workerCall) load(m *model.Model, keep int) (ipc.Signature, error) {
	const footprint = 2 // a model takes about twice its file while it loads
	entry := loadedModel{key: keyOf(m)}
	if at := c.find(entry.key); at >= 0 {
		entry = c.models[at]
		c.setModels(append(slices.Concat(c.models[:at], c.models[at+1:]), entry))
		return entry.Signature, nil
	}
	for len(c.models) > keep && privateMemory(c.Pid)+footprint*m.Bytes > c.options.Memory {
		if _, err := c.exchange(ipc.Request{Op: ipc.Unload, Model: ipc.Use{Key: c.models[0].key}}, nil, new([]byte)); err != nil {
			return ipc.Signature{}, err
		}
		c.setModels(c.models[1:])
	}
	if err := c.makeRoom(footprint * m.Bytes); err != nil {
		return ipc.Signature{}, err
	}
	file, err := m.Open()
	if err != nil {
		return ipc.Signature{}, err
	}
	defer file.Close()
	if err := m.EachWeights(func(name string, weights *os.File) error {
		_, err := c.exchange(ipc.Attachment(keyOf(m), name), weights, new([]byte))
		return err
	}); err != nil {
		return ipc.Signature{}, err
	}
	use := useOf(m)
	use.Engines = c.engines.folderFor(m)
	if c.engines.inCall {
		PruneEngines(c.options.Engines, anyDigest)
	}
	reply, err := c.exchange(ipc.Request{Op: ipc.Load, Model: use}, file, new([]byte))
	if err != nil {
		return ipc.Signature{}, err
	}
	entry.Signature = *cmp.Or(reply.Signature, new(ipc.Signature))
	c.setModels(append(slices.Clip(c.models), entry))
	return entry.Signature, nil
}

func (c workerCall) exchange(request ipc.Request, file *os.File, spare *[]byte) (reply ipc.Reply, err error) {
	if file != nil { // other owners' workers load the same file
		if file, err = c.method.ReadOnly(file); err != nil {
			return reply, err
		}
		defer file.Close()
	}
	if err = c.conn.Send(request, request.Inputs, file); err == nil {
		var stray *os.File
		stray, err = c.conn.ReceiveHead(&reply)
		stray.Close()
	}
	if err == nil {
		*spare, err = c.conn.ReceiveData(reply.Outputs, c.options.MaxCall, *spare)
	}
	if err != nil {
		return ipc.Reply{}, c.crash()
	}
	if reply.Error != "" {
		return reply, errno.New(cmp.Or(reply.Errno, syscall.EIO), "%s", text.Line(text.Clip(reply.Error, 1024)))
	}
	return reply, nil
}
