package protocol

import (
	"fmt"
	"slices"
	"strings"
)

const maxModels = 32

// costSearch collects what a request's values say of its cost.
type costSearch struct {
	models                    []string
	maxOutput, choices        int64
	streams, hasStreamOptions bool
}

// note takes strings as it does numbers, since some servers read "5" as 5.
func (c *costSearch) note(at place, value string) error {
	switch at.bare {
	case "model", "models":
		if len(c.models) == maxModels {
			return fmt.Errorf("the request names more than %d models (send fewer)", maxModels)
		}
		if !slices.Contains(c.models, value) {
			c.models = append(c.models, value)
		}
	case "maxtokens", "maxoutputtokens", "maxcompletiontokens", "maxtokenstosample":
		c.maxOutput = min(c.maxOutput+tokenCount(value), 1<<40) // a batch has one for each call
	case "n", "bestof":
		c.choices = max(c.choices, min(tokenCount(value), 1<<10))
	case "stream":
		c.streams = c.streams || at.depth == 1 && value == "true"
	}
	return nil
}

func (c *costSearch) call(path string, size int64) *ModelCall {
	endsIn := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strings.HasSuffix(path, "/"+name) })
	}
	return &ModelCall{
		Models: c.models, Size: size, MaxOutput: c.maxOutput * max(c.choices, 1),
		Free: endsIn("messages/count_tokens", "responses/input_tokens", "moderations"), NoOutput: endsIn("embeddings"),
		OmitsUsage: c.streams && !c.hasStreamOptions && endsIn("completions"),
	}
}
