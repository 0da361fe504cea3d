package accel

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hutch/hutch/accel/internal/ipc"
	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/accel/tensor"
	"github.com/hutch/hutch/internal/durable"
)

const (
	// builderOwner gives the builder a process and a folder of its own. No principal has such a name.
	builderOwner = "(engine builder)"
	buildTimeout = time.Hour
	// buildInterval keeps a build that fails, or an engine that finds no room, from using the board again and again.
	buildInterval = 24 * time.Hour
)

// engineBuilder has TensorRT build one engine at a time in the background, while CUDA answers the calls. Its process gets the
// model and nothing from a task. Its zero value is ready.
type engineBuilder struct {
	running sync.WaitGroup

	mu       sync.Mutex
	building bool
	closed   bool
	tried    map[string]time.Time // by the engine's folder
}

// offer starts a build for a model that has just run on CUDA, if it lacks an engine and can have one.
func (b *engineBuilder) offer(p *pool, options Options, cache engineCache, m *model.Model, signature ipc.Signature) {
	if cache.dir == "" || !strings.HasPrefix(signature.Provider, "cuda") || cache.folderFor(m) != "" {
		return
	}
	if !hasFixedInputs(signature, options.MaxCall) || !b.begin(cache.path(m)) {
		return
	}
	go func() {
		defer b.end()
		slog.Info("TensorRT is building an engine, and CUDA runs the model until then", "model", m.Name)
		if err := buildEngine(p, options, m, signature.Inputs, cache.path(m)); err != nil {
			slog.Warn("TensorRT built no engine, so the model stays on CUDA", "model", m.Name, "error", err)
			return
		}
		p.retire(options.Owner)
		slog.Info("TensorRT has built an engine", "model", m.Name)
	}()
}

// hasFixedInputs is required, because TensorRT builds again within any call whose shapes are new to it.
func hasFixedInputs(signature ipc.Signature, limit int64) bool {
	for _, input := range signature.Inputs {
		size, err := input.Size()
		limit -= int64(size)
		if unknownRank := len(input.Shape) == 0; err != nil || unknownRank || limit < 0 {
			return false
		}
	}
	return true
}

func (b *engineBuilder) begin(folder string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.tried, func(_ string, at time.Time) bool { return time.Since(at) > buildInterval })
	if _, tried := b.tried[folder]; tried || b.building || b.closed {
		return false
	}
	if b.tried == nil {
		b.tried = map[string]time.Time{}
	}
	b.building, b.tried[folder] = true, time.Now()
	b.running.Add(1)
	return true
}

func (b *engineBuilder) end() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.building = false
	b.running.Done()
}

// close waits for a build, which fails once the pool is closed.
func (b *engineBuilder) close() {
	b.mu.Lock()
	b.closed = true
	b.mu.Unlock()
	b.running.Wait()
}

// buildEngine runs a model once on zeros, since TensorRT builds some parts only then. The folder appears whole, or not at all.
func buildEngine(p *pool, options Options, m *model.Model, inputs []tensor.Tensor, folder string) error {
	options.Owner, options.Provider, options.Timeout, options.Charge = builderOwner, "tensorrt", buildTimeout, nil
	found := options.libraries()
	staging := options.engineCache(found)
	if err := os.RemoveAll(staging.dir); err != nil {
		return err
	}
	defer os.RemoveAll(staging.dir)
	w, err := startWorker(options.Launch, found)
	if err != nil {
		return err
	}
	own := &member{process: w.process, program: w, launch: options.Launch}
	if err := p.addExpendable(own); err != nil {
		return err
	}
	inputs = slices.Clone(inputs)
	for i := range inputs {
		size, _ := inputs[i].Size()
		inputs[i].Data = make([]byte, size)
	}
	_, err = p.guard(context.Background(), own, options, func(context.Context) error {
		return workerCall{w, options, func(int64) error { return nil }, new(Answer)}.serve(m, nil, Call{Op: Tensors, Inputs: inputs})
	})
	if err != nil && w.hasExited() {
		err = fmt.Errorf("%w; a build is also ended when infer.memory runs short", err)
	}
	p.release(own, 0)
	if err != nil {
		return err
	}
	if _, err := os.Stat(m.File); err != nil {
		return fmt.Errorf("the model has gone: %w", err)
	}
	defer PruneEngines(options.Engines, anyDigest)
	return commitFolder(staging.path(m), folder)
}

func commitFolder(from, to string) error {
	files, err := os.ReadDir(from)
	for _, file := range files {
		if !file.Type().IsRegular() {
			return fmt.Errorf("%q is not a regular file", file.Name())
		}
		err = errors.Join(err, durable.Sync(filepath.Join(from, file.Name())))
	}
	if err := errors.Join(err, durable.Sync(from)); err != nil {
		return err
	}
	return os.Rename(from, to)
}
