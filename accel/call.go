package accel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/hutch/hutch/accel/internal/ipc"
	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/accel/tensor"
	"github.com/hutch/hutch/internal/errno"
	"github.com/hutch/hutch/internal/text"
)

// workerCall is one Call while it has the worker to itself.
type workerCall struct {
	*worker
	ctx     context.Context
	options Options
	clock   *callClock
	answer  *Answer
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
		c.answer.Result = applyLabels(cmp.Or(reply.Findings, new(ipc.Findings)), m.Words)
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
	for len(c.models) > keep && privateMemory(c.process.Pid)+footprint*m.Bytes > c.options.Memory {
		if _, err := c.exchange(ipc.Request{Op: ipc.Unload, Model: ipc.Use{Key: c.models[0].key}}, nil, new([]byte)); err != nil {
			return ipc.Signature{}, err
		}
		c.setModels(c.models[1:])
	}
	file, err := m.Open()
	if err != nil {
		return ipc.Signature{}, err
	}
	defer file.Close()
	reply, err := c.exchange(ipc.Request{Op: ipc.Load, Model: useOf(m)}, file, new([]byte))
	if err != nil {
		return ipc.Signature{}, err
	}
	entry.Signature = *cmp.Or(reply.Signature, new(ipc.Signature))
	c.setModels(append(slices.Clip(c.models), entry))
	return entry.Signature, nil
}

func (w *worker) setModels(models []loadedModel) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.models = models
}

func (c workerCall) exchange(request ipc.Request, file *os.File, spare *[]byte) (reply ipc.Reply, err error) {
	began, done, watched := time.Now(), make(chan struct{}), make(chan error, 1)
	go func() { watched <- c.watch(done) }()
	if err = c.conn.Send(request, request.Inputs, file); err == nil {
		var stray *os.File
		stray, err = c.conn.ReceiveHead(&reply)
		stray.Close()
	}
	if err == nil {
		*spare, err = c.conn.ReceiveData(reply.Outputs, c.options.MaxCall, *spare)
	}
	close(done)
	killed := <-watched
	c.broken = killed != nil || err != nil
	if c.broken {
		c.answer.CPU += time.Since(began) // a dead worker cannot report its processor time
		return ipc.Reply{}, cmp.Or(killed, c.crash())
	}
	c.answer.CPU += reply.CPU
	if reply.Error != "" {
		return reply, errno.New(cmp.Or(reply.Errno, syscall.EIO), "%s", text.Line(text.Clip(reply.Error, 1024)))
	}
	return reply, nil
}

// watch kills a worker that takes too much memory or time, and returns the reason. A call whose caller has left gets a few
// seconds to finish, since a new worker would have to load every model again.
func (c workerCall) watch(done <-chan struct{}) (err error) {
	const every, grace = 25 * time.Millisecond, 3 * time.Second
	tick := time.NewTicker(every)
	defer tick.Stop()
	for abandoned, finished := time.Duration(0), false; !finished && err == nil; {
		select {
		case <-done:
			finished = true
		case <-tick.C:
		}
		if c.ctx.Err() != nil {
			abandoned += every
		}
		switch {
		case privateMemory(c.process.Pid) > c.options.Memory:
			err = errno.New(syscall.ENOMEM, "it needs more than the %d MiB of memory that all models have "+
				"(send a smaller input, or raise infer.memory in hutch.yaml)", c.options.Memory>>20)
		case finished:
		case c.clock.read() > c.options.Timeout:
			err = errno.New(syscall.ETIMEDOUT, "the call took more than %v (raise infer.timeout in hutch.yaml)", c.options.Timeout)
		case abandoned > grace:
			err = errors.Join(errors.New("the caller left"), context.Cause(c.ctx))
		}
	}
	if err != nil {
		_ = c.process.Kill()
	}
	return err
}
