package accel

import (
	"cmp"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/internal/errno"
	"github.com/hutch/hutch/internal/jail"
)

// LlamaRemedy says where llama-server is to be had.
const LlamaRemedy = "install llama.cpp from conda-forge, Debian or github.com/ggml-org/llama.cpp/releases, " +
	"and set infer.llama in hutch.yaml unless llama-server is in /usr/bin or /usr/local/bin"

// FindLlama returns the path of llama-server, free of links.
func (l Launch) FindLlama() (string, error) {
	paths := []string{"/usr/local/bin/llama-server", filepath.Join(l.Assets, "llama-server"), "/usr/bin/llama-server"}
	if l.Llama != "" {
		paths = []string{l.Llama}
	}
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			return filepath.EvalSymlinks(path)
		}
	}
	return "", errno.New(syscall.ELIBACC, "%s, which runs language models, is not installed (%s)", cmp.Or(l.Llama, "llama-server"), LlamaRemedy)
}

// llamaCell lets llama-server see its libraries, the accelerators and one model.
func (l Launch) llamaCell(method jail.Method, m *model.Model, header model.Header) (jail.Cell, error) {
	program, err := l.FindLlama()
	if err != nil {
		return jail.Cell{}, err
	}
	context := strconv.Itoa(header.Context(m.Settings))
	cell := l.hardwareCell(method, program, "--model", m.File, "--alias", m.Name,
		"--ctx-size", context, "--threads", strconv.Itoa(l.Threads), "--jinja", "--metrics", "--embeddings",
		// With one slot, the only prompt that the server remembers is the last.
		"--parallel", "1",
		// Mapped weights would not count as its memory, and would be read from the card again whenever that is short.
		"--no-mmap")
	if header.OnlyEmbeds() { // such a model reads a text in one step
		cell.Args = append(cell.Args, "--batch-size", context, "--ubatch-size", context)
	}
	if header["pooling_type"] == 0 {
		cell.Args = append(cell.Args, "--pooling", "mean")
	}
	if l.Provider == "cpu" || l.Provider == "xnnpack" {
		cell.Args = append(cell.Args, "--device", "none")
	}
	// These are not flags, because a server that is too old for one must still start.
	cell.Env = []string{"LLAMA_ARG_CACHE_RAM=0", "LLAMA_ARG_CTX_CHECKPOINTS=2", "LLAMA_ARG_NO_CONTEXT_SHIFT=1", "LLAMA_ARG_FIT=off", "LLAMA_ARG_THREADS_HTTP=2"}
	folder := escapeGlob(filepath.Dir(program)) // not the folder itself, which may be someone's home
	cell.Readable = append(cell.Readable, existingPaths(folder+"/lib*.so*", filepath.Dir(folder)+"/lib/lib*.so*", escapeGlob(m.File))...)
	return cell, nil
}
