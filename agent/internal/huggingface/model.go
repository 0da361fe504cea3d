package huggingface

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"

	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/internal/osutil"
)

// Model is one that the hub has. Close it after use.
type Model struct {
	// Reference names its file and its commit.
	Reference Reference
	// Manifest has no Weights before FindWeights.
	Manifest model.Manifest

	hub     *Hub
	own     remoteFile
	copy    *os.File // of own, once FindWeights has read that
	weights []remoteFile
}

// Find looks a model up, and fetches none of it.
func (h *Hub) Find(ctx context.Context, ref Reference) (_ *Model, err error) {
	if slices.Contains([]string{".safetensors", ".bin", ".h5", ".msgpack", ".ckpt"}, path.Ext(ref.File)) {
		return nil, errors.New("that file has weights alone, which hutch cannot run (name an .onnx or a .gguf file)")
	}
	name := ref.File
	if path.Ext(name) == "" {
		if name, err = h.choose(ctx, ref); err != nil {
			return nil, err
		}
	}
	if shard.MatchString(name) {
		return nil, fmt.Errorf("%s is one part of a model (choose one in a single file, or join the parts with llama-gguf-split --merge and add that)", name)
	}
	ref.Variant = ""
	own, err := h.stat(ctx, ref, name)
	if err != nil {
		return nil, err
	}
	return &Model{Reference: own.ref, Manifest: model.Manifest{Size: own.size}, hub: h, own: own}, nil
}

// FileDigest is the model's digest if it has no weights beside it. It is empty for a small file, which the hub knows by another hash.
func (m *Model) FileDigest() string {
	if sha256Sum.MatchString(m.own.etag) {
		return "sha256:" + m.own.etag
	}
	return ""
}

// FindWeights fetches an ONNX model's own file, since only that names the others.
func (m *Model) FindWeights(ctx context.Context, progress Progress) (err error) {
	if m.copy, err = osutil.LargeTempFile(); err != nil {
		return err
	}
	if err := m.hub.fetch(ctx, m.own, m.copy, progress); err != nil {
		return err
	}
	m.Manifest, err = model.ListWeights(m.copy, m.own.size, func(name string) (int64, error) {
		file, err := m.hub.stat(ctx, m.Reference, path.Join(path.Dir(m.Reference.File), name))
		if err != nil {
			return 0, fmt.Errorf("its file of weights %s: %w", name, err)
		}
		m.weights = append(m.weights, file)
		return file.size, nil
	})
	return err
}

// Send writes the model's own file and then its weights, as they arrive.
func (m *Model) Send(ctx context.Context, to io.Writer, progress Progress) error {
	files := m.weights
	if m.copy == nil {
		files = []remoteFile{m.own}
	} else if _, err := io.Copy(to, io.NewSectionReader(m.copy, 0, m.own.size)); err != nil {
		return err
	}
	for _, file := range files {
		if err := m.hub.fetch(ctx, file, to, progress); err != nil {
			return err
		}
	}
	return nil
}

// Close frees the room that FindWeights has taken.
func (m *Model) Close() {
	if m.copy != nil {
		m.copy.Close()
	}
}
