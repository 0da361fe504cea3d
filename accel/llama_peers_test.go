//go:build peers

package accel

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/internal/jail"
	"github.com/hutch/hutch/internal/testpeer"
)

func newLanguageBoard(t *testing.T) *board {
	b, files := newBoard(t), testpeer.NeedLlama(t)
	b.options.Llama = files.Server
	b.declared["chat"] = model.Settings{File: files.Chat, Format: model.GGUF, Context: 1024}
	b.declared["embed"] = model.Settings{File: files.Embed, Format: model.GGUF}
	return b
}

func (k *task) post(route, body string) *http.Response {
	return k.taskSession.ServeHTTP(k.t.Context(), httptest.NewRequest(http.MethodPost, "http://infer.hutch/v1/"+route, strings.NewReader(body)))
}

type languageReply struct {
	Choices []struct{ Message struct{ Content string } }
	Data    []struct{ Embedding []float64 }
	Error   struct{ Message, Code string }
	Timings struct {
		Cached int `json:"cache_n"`
		Read   int `json:"prompt_n"`
	}
}

func (k *task) ask(status int, route, body string) (parsed languageReply) {
	k.t.Helper()
	reply := k.post(route, body)
	defer reply.Body.Close()
	check(json.NewDecoder(reply.Body).Decode(&parsed))
	if reply.StatusCode != status {
		k.t.Fatalf("got %d, want %d: %+v", reply.StatusCode, status, parsed)
	}
	return parsed
}

func question(words, more string) string {
	return fmt.Sprintf(`{"model": "chat", "max_tokens": 8, "messages": [{"role": "user", "content": %q}]%s}`, words, more)
}

const endless = `, "stream": true, "ignore_eos": true, "max_tokens": 900`

var story = question("Tell a story.", `, "ignore_eos": true, "max_tokens": 900`)

var capital = question("What is the capital of France?", "")

func (k *task) wantParis() languageReply {
	k.t.Helper()
	reply := k.ask(http.StatusOK, "chat/completions", capital)
	equal(k.t, "the answer", reply.Choices[0].Message.Content, "The capital of France is Paris. Paris")
	return reply
}

func wantWords(t *testing.T, got string, words ...string) {
	t.Helper()
	for _, want := range words {
		if !strings.Contains(got, want) {
			t.Errorf("%q lacks %q", got, want)
		}
	}
}

func TestPeerNoTaskSeesAnothersPrompt(t *testing.T) {
	b := newLanguageBoard(t)
	first, second := b.task("chat"), b.task("chat")
	first.wantParis()
	equal(t, "a task goes on from its own prompt", first.wantParis().Timings.Cached > 0, true)
	prying := strings.Replace(capital, "{", `{"cache_prompt": true, "id_slot": 0, "n_cache_reuse": 1, `, 1)
	equal(t, "cached for another", second.ask(http.StatusOK, "chat/completions", prying).Timings.Cached, 0)

	// An empty prompt does not replace the one before it, and is answered with that one's lengths.
	first.wantParis()
	equal(t, "tokens that an empty prompt tells of", second.ask(http.StatusOK, "completions", `{"prompt": ""}`).Timings.Read, 1)
	equal(t, "cached after an empty prompt", second.wantParis().Timings.Cached, 0)

	// A call that is refused leaves the earlier prompt in the server.
	tooLong := first.ask(http.StatusBadRequest, "chat/completions", question(strings.Repeat("word ", 1500), `, "stream": true`)).Error
	wantWords(t, tooLong.Code+" "+tooLong.Message, "context_length_exceeded", "1510 tokens", "context 1024")
	equal(t, "cached after a refusal", first.wantParis().Timings.Cached, 0)
	first.ask(http.StatusOK, "chat/completions", question(strings.Repeat("word ", 40), "")) // only a longer prompt loads the BLAS library
	equal(t, "servers", len(b.PIDs()), 1)

	b.options.Owner = "bob"
	b.task("chat").wantParis()
	equal(t, "servers for two owners", len(b.Servers()), 2)
	proc := fmt.Sprint("/proc/", b.PID())
	wantWords(t, string(must(os.ReadFile(proc+"/status"))), "Seccomp:\t2")
	if must(confinement()) == jail.Namespaces {
		_, err := os.Stat(proc + "/root" + b.declared["embed"].File)
		equal(t, "the file beside its model is hidden", os.IsNotExist(err), true)
	}
}

func TestPeerALanguageModelFailsOneCallAtATime(t *testing.T) {
	b := newLanguageBoard(t)
	k := b.task("chat", "cut", "sums")
	// start returns a stream once the model writes.
	start := func() (*http.Response, *bufio.Reader) {
		reply := k.post("chat/completions", question("Tell a story.", endless))
		events := bufio.NewReader(reply.Body)
		for !strings.Contains(must(events.ReadString('\n')), `"content":"`) {
		}
		return reply, events
	}

	b.options.Speed = func(int) float64 { return 0.1 } // so that a slow machine has time to drop a call
	reply, _ := start()
	server := b.PID()
	b.wantSums() // it does not wait for the story
	reply.Body.Close()
	if left := k.answered.Load().Tokens; left.Input == 0 || left.Output == 0 || left.Output >= 900 {
		t.Errorf("a call that its caller left counts %+v", left)
	}
	k.wantParis()
	equal(t, "tokens", k.answered.Load().Tokens, Tokens{Input: 16, Output: 8})
	equal(t, "the server outlasts a caller", b.PID(), server)
	k.ask(http.StatusOK, "completions", `{"model": "chat", "prompt": ["one two three", "four five", "six"], "max_tokens": 3, "ignore_eos": true}`)
	equal(t, "tokens of three prompts", k.answered.Load().Tokens, Tokens{Input: 6, Output: 9})
	picture := `{"model": "chat", "messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]}]}`
	wantWords(t, k.ask(http.StatusBadRequest, "chat/completions", picture).Error.Message, "image input is not supported")

	reply, events := start()
	check(syscall.Kill(server, syscall.SIGKILL))
	wantWords(t, string(must(io.ReadAll(events))), `data: {"error":`, "llama-server crashed", "killed")
	reply.Body.Close()
	k.wantParis()

	b.options.Speed, b.options.Timeout = nil, time.Millisecond
	wantWords(t, k.ask(http.StatusGatewayTimeout, "chat/completions", story).Error.Message, "infer.timeout")
	b.options.Timeout = waitLimit

	cut := t.TempDir() + "/cut.gguf"
	check(os.WriteFile(cut, must(os.ReadFile(b.declared["chat"].File))[:8<<20], 0o600))
	b.declared["cut"] = model.Settings{File: cut, Format: model.GGUF}
	wantWords(t, k.ask(http.StatusInternalServerError, "completions", `{"model": "cut", "prompt": "A"}`).Error.Message, "cut short", "file bounds")
	wantWords(t, k.ask(http.StatusBadRequest, "completions", `{"model": "sums"}`).Error.Message, "no language model")
	wantWords(t, k.ask(http.StatusForbidden, "completions", `{"model": "embed"}`).Error.Message, "not granted")

	b.options.Memory = 200 << 20
	wantWords(t, k.ask(http.StatusInsufficientStorage, "chat/completions", capital).Error.Message, "needs 288 MiB", "have 200 MiB")
	b.options.Memory, b.options.Idle = 1<<30, 10*time.Millisecond
	k.wantParis()
	eventually(t, "the idle server has ended", func() bool { return len(b.Servers()) == 0 })
}

func TestPeerTheServerDropsAWholeAnswerThatNobodyWaitsFor(t *testing.T) {
	b := newLanguageBoard(t)
	k := b.task("chat")
	k.wantParis()
	server := b.PID()
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	var worked time.Duration
	b.options.Speed = func(int) float64 { return 0.1 } // so that a slow machine has time to drop the call
	b.options.Charge = func(_ int, used time.Duration) {
		if worked += used; worked > 100*time.Millisecond {
			leave()
		}
	}
	k.taskSession.ServeHTTP(ctx, httptest.NewRequest(http.MethodPost, "/v1/chat/completions", strings.NewReader(story))).Body.Close()
	if left := k.answered.Load().Tokens; left.Output == 0 || left.Output >= 900 {
		t.Errorf("a call that its caller left counts %+v", left)
	}
	equal(t, "the server", b.PID(), server)
}

func TestPeerEmbeddingsAreThoseOfSentenceTransformers(t *testing.T) {
	b := newLanguageBoard(t)
	b.task("embed").ask(http.StatusOK, "embeddings", `{"input": "Another task's text changes neither vectors nor counts."}`)
	k := b.task("embed")
	vectors := k.ask(http.StatusOK, "embeddings", `{"input": ["The weather is lovely today.", "It's so sunny outside!", "He drove to the stadium."]}`).Data
	equal(t, "tokens", k.answered.Load().Tokens, Tokens{Input: 25})
	// The similarities of these sentences are published with Sentence Transformers' quick start.
	for other, want := range map[int]float64{1: 0.6660, 2: 0.1046} {
		var cosine float64
		for i, value := range vectors[0].Embedding {
			cosine += value * vectors[other].Embedding[i]
		}
		if cosine < want-0.002 || cosine > want+0.002 {
			t.Errorf("sentence %d: got a similarity of %.4f, want %v", other, cosine, want)
		}
	}
	wantWords(t, k.ask(http.StatusBadRequest, "embeddings", fmt.Sprintf(`{"input": %q}`, strings.Repeat("word ", 600))).Error.Code, "context_length_exceeded")
	wantWords(t, k.ask(http.StatusBadRequest, "completions", `{"prompt": "A"}`).Error.Message, "only makes embeddings")
}
