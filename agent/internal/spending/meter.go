package spending

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"regexp"
	"strings"
	"sync"

	"github.com/hutch/hutch/internal/protocol"
)

const (
	bytesPerToken = 4
	// assumedOutput stands in for the most output, where a request does not give that.
	assumedOutput = 16_384
	// assumedStoredInput stands in for input that the provider keeps.
	assumedStoredInput = 100_000
)

// Charge is what one call is taken to have cost.
type Charge struct {
	Input, Output int64
	Estimated     bool // the provider did not say, or not all of it
}

// Total is what counts against a budget.
func (c Charge) Total() int64 { return c.Input + c.Output }

// AtMost is the charge for a call whose reply says nothing.
func AtMost(call *protocol.ModelCall) Charge {
	c := Charge{Input: call.Size/bytesPerToken + 1, Estimated: true}
	if call.StoredInput {
		c.Input += assumedStoredInput
	}
	if !call.NoOutput {
		c.Output = cmp.Or(call.MaxOutput, assumedOutput)
	}
	return c
}

// chargeFor errs on the high side, since a model may have thought for long without showing it.
// Only a whole stream that no budget binds is judged by its length.
func chargeFor(call *protocol.ModelCall, usage protocol.Usage, byLength bool) Charge {
	if usage.Final {
		return Charge{Input: usage.Input, Output: usage.Output}
	}
	c := AtMost(call)
	c.Input, c.Output = cmp.Or(usage.Input, c.Input), max(c.Output, usage.Output, usage.Events)
	if byLength && usage.Events > 0 {
		c.Output = usage.Events
	}
	return c
}

// meteredBody reads a reply's usage as the reply passes.
type meteredBody struct {
	io.ReadCloser
	toReader *io.PipeWriter
	finish   func(whole bool)
}

// Meter returns a body that calls charge once, when it ends, fails or is closed.
func Meter(body io.ReadCloser, call *protocol.ModelCall, budgeted bool, charge func(Charge)) io.ReadCloser {
	copied, toReader := io.Pipe()
	usage := make(chan protocol.Usage, 1)
	go func() {
		usage <- protocol.ReadUsage(copied)
		copied.Close()
	}()
	var once sync.Once
	return &meteredBody{body, toReader, func(whole bool) {
		once.Do(func() {
			toReader.Close()
			charge(chargeFor(call, <-usage, whole && !budgeted))
		})
	}}
}

func (b *meteredBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if n > 0 {
		_, _ = b.toReader.Write(p[:n]) // it fails once the reader has all that it needs
	}
	if err != nil {
		b.finish(errors.Is(err, io.EOF))
	}
	return n, err
}

func (b *meteredBody) Close() error {
	defer b.finish(false)
	return b.ReadCloser.Close()
}

// Edited returns a body with an edit made as it is read.
func Edited(body io.Reader, edit protocol.Edit) io.Reader {
	return io.MultiReader(io.LimitReader(body, edit.Start), strings.NewReader(edit.Text), skipping{body, edit.End - edit.Start}, body)
}

// skipping is an empty reader that discards the next bytes of another.
type skipping struct {
	from  io.Reader
	count int64
}

func (s skipping) Read([]byte) (int, error) {
	_, err := io.CopyN(io.Discard, s.from, s.count)
	return 0, cmp.Or(err, io.EOF)
}

var usageEvent = regexp.MustCompile(`^data: ?\{.*"choices": ?\[\].*"usage": ?\{|^data: ?\{.*"usage": ?\{.*"choices": ?\[\]`)

// WithoutUsage takes out the event that reports usage. It has no choices, which breaks a client that did not ask for it.
func WithoutUsage(stream io.Reader) io.Reader { return &usageFilter{lines: bufio.NewReader(stream)} }

type usageFilter struct {
	lines *bufio.Reader
	line  []byte
	err   error
}

func (f *usageFilter) Read(p []byte) (int, error) {
	for len(f.line) == 0 {
		if f.err != nil && !errors.Is(f.err, bufio.ErrBufferFull) {
			return 0, f.err
		}
		f.line, f.err = f.lines.ReadSlice('\n')
		if f.err == nil && bytes.Contains(f.line, []byte("[]")) && usageEvent.Match(f.line) {
			f.line = nil
		}
	}
	n := copy(p, f.line)
	f.line = f.line[n:]
	return n, nil
}
