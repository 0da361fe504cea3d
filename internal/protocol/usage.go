package protocol

import (
	"bytes"
	"io"
	"strconv"
)

// ModelCall is what a request to a model's provider says about its cost.
type ModelCall struct {
	Models []string // all that it names, at any depth
	Size   int64    // of its body
	// MaxOutput is the most tokens that it lets the model write, or 0 if it does not say.
	MaxOutput int64
	Free      bool // the provider charges nothing for it
	NoOutput  bool // it asks for embeddings
	Deferred  bool // the provider does the work after it has answered
	// StoredInput is set if it refers to input that the provider keeps, such as a file or an earlier response.
	StoredInput bool
	// AskForUsage is set for a stream that reports no usage, and would after this edit of the body.
	AskForUsage *Edit
}

// Edit puts Text in place of the bytes from Start up to End.
type Edit struct {
	Start, End int64
	Text       string
}

// Usage is what a provider's reply says of the tokens that it took.
type Usage struct {
	Input, Output int64 // Input includes what was read from a cache, or written to one
	Final         bool  // the output is all counted
	Events        int64 // in a stream
}

// ReadUsage reads a reply as far as it goes: one JSON object, or a stream of events. It holds only a few KiB.
func ReadUsage(reply io.Reader) Usage {
	r := usageReader{json: newJSONStream(reply), counts: map[string]int64{}}
	if first, _ := r.json.peek(); first == '{' {
		_ = r.object(0) // what came before an error still counts
	} else {
		r.events()
	}
	c := r.counts
	r.Input = max(c["input_tokens"], c["prompt_tokens"]) + c["cache_creation_input_tokens"] + c["cache_read_input_tokens"]
	r.Output = max(c["output_tokens"], c["completion_tokens"], c["total_tokens"]-r.Input)
	return r.Usage
}

type usageReader struct {
	Usage
	json   *jsonStream
	counts map[string]int64 // the highest of each, since a stream's are running totals
}

func (r *usageReader) events() {
	const field = "data:"
	in := r.json.in
	for {
		if start, _ := in.Peek(len(field)); bytes.Equal(start, []byte(field)) {
			_, _ = in.Discard(len(field))
			r.Events++
			_ = r.object(0) // such as [DONE]
		}
		for b, err := in.ReadByte(); b != '\n'; b, err = in.ReadByte() {
			if err != nil {
				return
			}
		}
	}
}

// object looks only where providers put their usage, since a model can write that key anywhere deeper.
func (r *usageReader) object(depth int) error {
	return r.json.object(func(key string) error {
		next, _ := r.json.peek()
		switch {
		case next != '{':
		case key == "usage":
			err := r.json.object(r.count)
			r.Final = r.Final || err == nil && len(r.counts) > 0
			return err
		case depth == 0 && key == "response":
			return r.object(1)
		case depth == 0 && key == "message": // Anthropic's first event, before any output
			defer func(final bool) { r.Final = final }(r.Final)
			return r.object(1)
		}
		return r.json.skip()
	})
}

func (r *usageReader) count(key string) error {
	switch key {
	case "input_tokens", "prompt_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens", "completion_tokens", "total_tokens":
		if next, _ := r.json.peek(); '0' <= next && next <= '9' {
			word, err := r.json.literal()
			r.counts[key] = max(r.counts[key], tokenCount(word))
			return err
		}
	}
	return r.json.skip()
}

// tokenCount reads a number within bounds that keep any sum from overflowing.
func tokenCount(word string) int64 {
	const most = 1 << 30
	number, _ := strconv.ParseFloat(word, 64)
	return int64(min(max(number, 0), most))
}
