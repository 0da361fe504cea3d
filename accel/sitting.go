package accel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/hutch/hutch/accel/internal/ipc"
	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/accel/tensor"
	"github.com/hutch/hutch/internal/errno"
	"github.com/hutch/hutch/internal/text"
)

// sitting is one call's time with the worker.
type sitting struct {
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

func (s sitting) serve(m, detector *model.Model, call Call) (err error) {
	request := ipc.Request{
		Op: call.Op, Model: useOf(m), Inputs: call.Inputs, Outputs: call.Outputs, Count: call.Count,
		MaxBytes: s.options.MaxCall, MaxPixels: s.options.Pixels,
	}
	if s.answer.Signature, err = s.load(m, 0); err != nil || call.Op == Describe {
		return err
	}
	if call.Op != Tensors {
		request.Inputs = []tensor.Tensor{{Type: tensor.Uint8, Shape: []int64{int64(len(call.Picture))}, Data: call.Picture}}
		if detector != nil {
			if _, err := s.load(detector, 1); err != nil {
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
	reply, err := s.exchange(request, nil, cmp.Or(call.spare, new([]byte)))
	s.answer.Outputs = reply.Outputs
	if err == nil && call.Op != Tensors {
		s.answer.Result = putInWords(cmp.Or(reply.Findings, new(ipc.Findings)), m.Words)
	}
	return err
}

// load makes room by unloading the models that were used longest ago, but not the last few.
func (s sitting) load(m *model.Model, keep int) (ipc.Signature, error) {
	const footprint = 2 // a model takes about twice its file while it loads
	entry := resides{key: keyOf(m)}
	if at := s.find(entry.key); at >= 0 {
		entry = s.models[at]
		s.setModels(append(slices.Concat(s.models[:at], s.models[at+1:]), entry))
		return entry.Signature, nil
	}
	for len(s.models) > keep && resident(s.process.Pid)+footprint*m.Bytes > s.options.Memory {
		if _, err := s.exchange(ipc.Request{Op: ipc.Unload, Model: ipc.Use{Key: s.models[0].key}}, nil, new([]byte)); err != nil {
			return ipc.Signature{}, err
		}
		s.setModels(s.models[1:])
	}
	file, err := m.Open()
	if err != nil {
		return ipc.Signature{}, err
	}
	defer file.Close()
	reply, err := s.exchange(ipc.Request{Op: ipc.Load, Model: useOf(m)}, file, new([]byte))
	if err != nil {
		return ipc.Signature{}, err
	}
	entry.Signature = *cmp.Or(reply.Signature, new(ipc.Signature))
	s.setModels(append(slices.Clip(s.models), entry))
	return entry.Signature, nil
}

func (w *worker) setModels(models []resides) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.models = models
}

func (s sitting) exchange(request ipc.Request, file *os.File, spare *[]byte) (reply ipc.Reply, err error) {
	began, done, verdict := time.Now(), make(chan struct{}), make(chan error, 1)
	go func() { verdict <- s.watch(done) }()
	if err = s.conn.Send(request, request.Inputs, file); err == nil {
		var stray *os.File
		stray, err = s.conn.ReceiveHead(&reply)
		stray.Close()
	}
	if err == nil {
		*spare, err = s.conn.ReceiveData(reply.Outputs, s.options.MaxCall, *spare)
	}
	close(done)
	killed := <-verdict
	if s.lost = killed != nil || err != nil; s.lost {
		s.answer.CPU += time.Since(began) // it can no longer say
		return ipc.Reply{}, cmp.Or(killed, s.crash())
	}
	s.answer.CPU += reply.CPU
	if reply.Error != "" {
		return reply, errno.New(cmp.Or(reply.Errno, syscall.EIO), "%s", text.Line(text.Clip(reply.Error, 1024)))
	}
	return reply, nil
}

// watch ends a worker that takes too much memory or time, and says why. A call
// whose caller has left gets a while to finish, since a new worker costs everyone.
func (s sitting) watch(done <-chan struct{}) (err error) {
	const every, grace = 25 * time.Millisecond, 3 * time.Second
	tick := time.NewTicker(every)
	defer tick.Stop()
	for abandoned, finished := time.Duration(0), false; !finished && err == nil; {
		select {
		case <-done:
			finished = true
		case <-tick.C:
		}
		if s.ctx.Err() != nil {
			abandoned += every
		}
		switch {
		case resident(s.process.Pid) > s.options.Memory:
			err = errno.New(syscall.ENOMEM, "it needs more than the %d MiB of memory that all models have (send a smaller input, or raise infer.memory in hutch.yaml)", s.options.Memory>>20)
		case finished:
		case s.clock.read() > s.options.Timeout:
			err = errno.New(syscall.ETIMEDOUT, "the call took more than %v (raise infer.timeout in hutch.yaml)", s.options.Timeout)
		case abandoned > grace:
			err = errors.Join(errors.New("the caller left"), context.Cause(s.ctx))
		}
	}
	if err != nil {
		_ = s.process.Kill()
	}
	return err
}

// putInWords adds the labels. A class without one goes by its number.
func putInWords(found *ipc.Findings, labels []string) *tensor.Result {
	label := func(index int, otherwise string) string {
		if index < 0 || index >= len(labels) {
			return otherwise
		}
		return labels[index]
	}
	result := &tensor.Result{Text: found.Text, Classes: found.Classes}
	for i, class := range result.Classes {
		result.Classes[i].Label = label(class.Index, strconv.Itoa(class.Index))
	}
	var page strings.Builder
	separator := " "
	for _, region := range found.Regions {
		var letters strings.Builder
		for _, letter := range region.Letters {
			letters.WriteString(label(letter, " "))
		}
		line := strings.TrimSpace(letters.String())
		region.Text = line
		if found.Kind == model.Regions {
			line, separator = fmt.Sprintf("%d %d %d %d %.2f", region.X, region.Y, region.Width, region.Height, region.Score), "\n"
		} else if region.NewLine {
			separator = "\n"
		}
		if line != "" {
			page.WriteString(separator + line)
			result.Regions, separator = append(result.Regions, region.Region), " "
		}
	}
	if len(result.Classes) > 0 {
		result.Text = result.Classes[0].Label
	} else if page.Len() > 0 {
		result.Text = page.String()[1:]
	}
	return result
}
