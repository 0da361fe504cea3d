package protocol

import (
	"fmt"
	"slices"
	"strings"
)

const (
	maxModels = 32
	// No provider takes a request for more than these, so one that is cut off is not charged for more.
	mostOutput  = 1 << 18
	mostChoices = 128
)

var outputLimits = []string{"max_tokens", "max_output_tokens", "max_completion_tokens", "max_tokens_to_sample"}

// costSearch collects what a request's values say of its cost.
type costSearch struct {
	models                           []string
	maxOutput, choices               int64
	streams, background, storedInput bool
	asksForUsage                     bool
	askForUsage                      Edit
}

// note takes strings as it does numbers, since some servers read "5" as 5.
// What raises the cost counts in any spelling. What bounds it counts only where the provider surely heeds it.
func (c *costSearch) note(at place, value string) error {
	if at.depth == 1 && slices.Contains(outputLimits, at.key) {
		c.maxOutput = max(c.maxOutput, min(tokenCount(value), mostOutput))
	}
	switch at.bare {
	case "model", "models":
		if len(c.models) == maxModels {
			return fmt.Errorf("the request names more than %d models (send fewer)", maxModels)
		}
		if !slices.Contains(c.models, value) {
			c.models = append(c.models, value)
		}
	case "n", "bestof":
		c.choices = max(c.choices, min(tokenCount(value), mostChoices))
	case "stream":
		c.streams = c.streams || at.depth == 1 && value == "true"
	case "background":
		c.background = c.background || at.depth == 1 && value != "false"
	case "previousresponseid", "conversation", "fileid", "id":
		c.storedInput = c.storedInput || at.bare != "id" || at.depth == 2 // as of a conversation, a prompt or an earlier item
	}
	return nil
}

const usageOption = `{"include_usage":true}`

// readStreamOptions consumes the value of stream_options.
func (c *costSearch) readStreamOptions(json *jsonStream) error {
	c.askForUsage = Edit{Start: json.offset(), Text: usageOption}
	defer func() { c.askForUsage.End = json.offset() }()
	if next, _ := json.peek(); next != '{' {
		return json.skip()
	}
	return json.object(func(key string) error {
		if next, _ := json.peek(); key == "include_usage" {
			c.asksForUsage = next == 't'
		}
		return json.skip()
	})
}

func isBatch(path string) bool { return strings.HasSuffix(path, "/batches") }

func (c *costSearch) call(path string, size int64) *ModelCall {
	endsIn := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strings.HasSuffix(path, "/"+name) })
	}
	call := &ModelCall{
		Models: c.models, Size: size, MaxOutput: c.maxOutput * max(c.choices, 1), StoredInput: c.storedInput,
		Free: endsIn("messages/count_tokens", "responses/input_tokens", "moderations"), NoOutput: endsIn("embeddings"),
		Deferred: c.background || isBatch(path),
	}
	if c.streams && !c.asksForUsage && endsIn("completions") {
		call.AskForUsage = &c.askForUsage
	}
	return call
}
