package testpeer

import (
	"errors"
	"testing"
)

// Llama is the paths of llama-server, and of two models for it.
type Llama struct {
	Server string
	Chat   string // SmolLM2-135M-Instruct
	Embed  string // all-MiniLM-L6-v2
}

// LlamaFiles returns the files that `make llama` fetches.
func LlamaFiles() (l Llama, _ error) {
	var failures [3]error
	l.Server, failures[0] = built(".cache/llama/server/bin/llama-server")
	l.Chat, failures[1] = built(".cache/llama/chat.gguf")
	l.Embed, failures[2] = built(".cache/llama/embed.gguf")
	return l, errors.Join(failures[:]...)
}

// NeedLlama is LlamaFiles for a test.
func NeedLlama(t testing.TB) Llama {
	t.Helper()
	l, err := LlamaFiles()
	must(t, err)
	return l
}
