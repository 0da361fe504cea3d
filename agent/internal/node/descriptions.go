package node

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"github.com/hutch/hutch/internal/config"
)

// A task can describe another to the node, in YAML or JSON. Decoded, a value of 2 bytes
// can take 300, so the size of a description alone does not bound the node's memory.

// awaitDescribing lets one description of a task's be in memory at a time.
func (r *run) awaitDescribing(ctx context.Context) (done func(), err error) {
	select {
	case r.describing <- struct{}{}:
		return func() { <-r.describing }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func checkValues(count int, limits config.Limits) error {
	const perGrantOrStep = 32
	if most := max(64_000, perGrantOrStep*(limits.Grants+limits.Steps)); count > most {
		return Invalid(fmt.Errorf("the task's description has more than %d values or separators (move data into files under inputs)", most))
	}
	return nil
}

// countYAML counts the marks that can start a value, wherever they stand.
func countYAML(file []byte) (count int) {
	for _, mark := range []byte(",:-?[{") {
		count += bytes.Count(file, []byte{mark})
	}
	return count
}

func countJSON(value []byte) (count int) {
	tokens := json.NewDecoder(bytes.NewReader(value))
	tokens.UseNumber() // or one out of range would end the count
	for _, err := tokens.Token(); err == nil; _, err = tokens.Token() {
		count++
	}
	return count
}
