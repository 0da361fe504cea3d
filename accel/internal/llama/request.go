// Package llama talks to one llama-server, and decides which parts of a task's request reach it.
package llama

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/hutch/hutch/internal/errno"
)

// Request is the body of a call to OpenAI's API.
type Request struct {
	Model  string
	Stream bool
	Batch  bool // its prompt is a list of several
	fields map[string]json.RawMessage
}

// passed are the fields that shape one answer. Others could pick a slot, reuse a cache or change the server, so they are dropped.
var passed = strings.Fields(`
	messages prompt input tools tool_choice parallel_tool_calls response_format encoding_format reasoning_effort
	stream stream_options max_tokens max_completion_tokens n stop seed logprobs top_logprobs logit_bias
	temperature top_p presence_penalty frequency_penalty echo best_of suffix
	top_k min_p typical_p repeat_penalty repeat_last_n ignore_eos grammar json_schema chat_template_kwargs reasoning_format`)

// ParseRequest reads a body. What it returns does not point into body.
func ParseRequest(body []byte) (Request, error) {
	var r Request
	if err := json.Unmarshal(body, &r.fields); err != nil {
		return r, errno.Invalid("the request is not a JSON object: %w", err)
	}
	if model := r.fields["model"]; model != nil && json.Unmarshal(model, &r.Model) != nil {
		return r, errno.Invalid(`"model" takes the name of a model`)
	}
	if stream := r.fields["stream"]; stream != nil && json.Unmarshal(stream, &r.Stream) != nil {
		return r, errno.Invalid(`"stream" takes true or false`)
	}
	if dimensions := r.fields["dimensions"]; dimensions != nil && string(dimensions) != "null" {
		return r, errno.Invalid(`the length of a vector is the model's own (leave "dimensions" out)`)
	}
	var prompts []json.RawMessage
	r.Batch = json.Unmarshal(r.fields["prompt"], &prompts) == nil && len(prompts) > 1
	maps.DeleteFunc(r.fields, func(name string, _ json.RawMessage) bool { return !slices.Contains(passed, name) })
	return r, nil
}

// encode says whether the server may go on from the prompt that it holds.
func (r Request) encode(useCache bool) ([]byte, error) {
	fields := map[string]any{"cache_prompt": useCache}
	for name, value := range r.fields {
		fields[name] = value
	}
	return json.Marshal(fields)
}
