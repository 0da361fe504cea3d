package accel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"
	"time"

	"github.com/hutch/hutch/accel/internal/ipc"
	"github.com/hutch/hutch/accel/internal/llama"
	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/internal/errno"
	"github.com/hutch/hutch/internal/jail"
	"github.com/hutch/hutch/internal/retry"
	"github.com/hutch/hutch/internal/text"
)

const llamaProvider = "llama.cpp"

// languageRoutes are the same on llama-server as for a task.
var languageRoutes = map[Op]string{Chat: "/v1/chat/completions", Complete: "/v1/completions", Embed: "/v1/embeddings"}

// llamaServer is one llama-server process, with one model.
type llamaServer struct {
	// Set by startServer.
	*process
	model  *model.Model
	header model.Header
	socket *jail.Socket
	client *llama.Client

	// Only the call that has the turn uses these.
	loaded bool
	caller *Account // of the last call, whose prompt it may hold
}

// callServer has the owner's llama-server for a model answer a call.
func (e *Engine) callServer(ctx context.Context, account *Account, options Options, m *model.Model, call Call, answer *Answer) error {
	own, err := e.takeServer(ctx, options, m)
	if err != nil {
		return err
	}
	s := own.program.(*llamaServer)
	answer.Signature = ipc.Signature{Provider: llamaProvider}
	answer.CPU, err = e.pool.guard(ctx, own, options, func(ctx context.Context) (err error) {
		if err := s.awaitLoaded(ctx); err != nil || call.Op == Describe {
			return err
		}
		answer.Tokens, err = s.serve(ctx, account, call, options.MaxCall)
		return err
	})
	e.pool.release(own, options.Idle)
	return err
}

func (e *Engine) takeServer(ctx context.Context, options Options, m *model.Model) (*member, error) {
	if own := e.pool.take(options.Launch, m.Name); own != nil {
		if own.program.provider(m) != "" {
			return own, nil
		}
		e.pool.release(own, 0) // the model has been replaced
	}
	if _, err := options.FindLlama(); err != nil {
		return nil, err
	}
	header, err := readHeader(m)
	if err != nil {
		return nil, err
	}
	need := header.Memory(m.Settings, m.Bytes)
	if need > options.Memory {
		return nil, errno.New(syscall.ENOMEM, "it needs %d MiB with a context of %d tokens, and all models have %d MiB "+
			"(give it a smaller context, or raise infer.memory in hutch.yaml)", need>>20, header.Context(m.Settings), options.Memory>>20)
	}
	if err := e.pool.makeRoom(ctx, nil, options.Memory-need); err != nil {
		return nil, err
	}
	s, err := startServer(options.Launch, m, header)
	if err != nil {
		return nil, err
	}
	own := &member{process: s.process, program: s, launch: options.Launch, model: m.Name, reserved: need}
	return own, e.pool.add(own)
}

// readHeader also checks the file against its digest.
func readHeader(m *model.Model) (model.Header, error) {
	file, err := m.Open()
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return model.ReadHeader(io.NewSectionReader(file, 0, m.Bytes))
}

func startServer(launch Launch, m *model.Model, header model.Header) (*llamaServer, error) {
	method, err := confinement()
	if err != nil {
		return nil, err
	}
	cell, err := launch.llamaCell(method, m, header)
	if err != nil {
		return nil, err
	}
	socket, err := cell.AllowSocket()
	if err != nil {
		return nil, err
	}
	cell.Args = append(cell.Args, "--host", socket.Path) // it takes a name that ends in .sock for a path
	started, err := startProcess("llama-server", cell.Command())
	if err != nil {
		socket.Close()
		return nil, err
	}
	return &llamaServer{process: started, model: m, header: header, socket: socket, client: llama.NewClient(socket.Dial)}, nil
}

func (s *llamaServer) provider(m *model.Model) string {
	if m.Name == s.model.Name && m.Digest == s.model.Digest && m.Context == s.model.Context {
		return llamaProvider
	}
	return ""
}

func (s *llamaServer) close() { s.socket.Close() }

// awaitLoaded leaves the server loading if ctx ends, for the next call.
func (s *llamaServer) awaitLoaded(ctx context.Context) error {
	for !s.loaded {
		if s.hasExited() {
			return s.loadFailure()
		}
		s.loaded = s.client.Ready(ctx)
		if !s.loaded && !retry.Sleep(ctx, 20*time.Millisecond) {
			return context.Cause(ctx)
		}
	}
	return nil
}

func (s *llamaServer) loadFailure() error {
	if line := s.logLine("error loading model: "); line != "" {
		_, cause, _ := strings.Cut(line, "error loading model: ")
		return errno.New(syscall.ENOEXEC, "its file is cut short, damaged, or too new for this llama-server: %s (fetch it again, or upgrade llama.cpp)", cause)
	}
	return fmt.Errorf("llama-server does not start (%w): %s", s.exit, cmp.Or(s.logLine("error"), text.Line(text.Clip(s.stderr.crashLine(), 300))))
}

// logLine is the first line with some words that a server which has ended wrote, or "".
func (s *llamaServer) logLine(words string) string {
	for line := range strings.Lines(string(s.stderr.kept)) {
		if strings.Contains(line, words) {
			return text.Line(text.Clip(strings.TrimSpace(line), 300))
		}
	}
	return ""
}

// passTo makes the server forget another task's call. Turning the cache off for one request is not enough: embeddings ignore that,
// and an empty prompt leaves the last one in place and is answered with its lengths.
func (s *llamaServer) passTo(ctx context.Context, account *Account) error {
	if s.caller != nil && s.caller != account {
		if err := s.client.Forget(context.WithoutCancel(ctx), s.header.OnlyEmbeds()); err != nil {
			s.stop()
			return fmt.Errorf("llama-server failed between two calls, and the next call starts another (%w)", err)
		}
	}
	s.caller = account
	return nil
}

// serve lets a call go on from the cached prompt only if that is its own task's. Another could tell its words from the time that it saved.
func (s *llamaServer) serve(ctx context.Context, account *Account, call Call, maxReply int64) (Tokens, error) {
	if call.Op != Embed && s.header.OnlyEmbeds() {
		return Tokens{}, errno.New(syscall.ENOTSUP, "it only makes embeddings (post to /v1/embeddings)")
	}
	useCache := s.caller == account
	if err := s.passTo(ctx, account); err != nil {
		return Tokens{}, err
	}
	if ctx.Err() != nil { // Settle would wait in vain for a call that was never sent
		return Tokens{}, callerLeft(ctx)
	}
	tokens, err := s.client.Call(ctx, languageRoutes[call.Op], call.request, useCache, call.reply, maxReply)
	// The watchdog ends a server that does not settle.
	cut := errors.Is(err, llama.ErrConnection)
	counted, settleErr := s.client.Settle(context.WithoutCancel(ctx), cut)
	if err != nil || call.request.Batch { // the reply has no counts, or those of one prompt
		tokens = Tokens{Input: max(tokens.Input, counted.Input), Output: max(tokens.Output, counted.Output)}
	}
	if settleErr != nil {
		s.stop()
	}
	switch {
	case !cut:
		return tokens, err
	case ctx.Err() != nil:
		return tokens, callerLeft(ctx)
	case settleErr != nil: // the rest of its log might quote another task
		cause := strings.TrimSpace(fmt.Sprint(s.exit, " ", s.logLine("GGML_ASSERT")))
		return tokens, fmt.Errorf("llama-server crashed, and the next call starts another (%s)", cause)
	}
	return tokens, err
}
