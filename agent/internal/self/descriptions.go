package self

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/hutch/hutch/agent/internal/errkind"
	"github.com/hutch/hutch/agent/internal/gate"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/task"
	"github.com/hutch/hutch/internal/text"
)

// A task can describe another to the node, in YAML or JSON. Decoded, a value of 2 bytes
// can take 300, so the size of a description alone does not bound the node's memory.

// awaitDescribing lets one description of a task's be in memory at a time.
func (c *call) awaitDescribing() (done func(), err error) {
	select {
	case c.describing <- struct{}{}:
		return func() { <-c.describing }, nil
	case <-c.ctx.Done():
		return nil, context.Cause(c.ctx)
	}
}

// parse turns a task file into JSON, so that guests need no YAML.
func (c *call) parse() (any, error) {
	if c.BodyLost {
		return nil, gate.ErrCutOff
	}
	done, err := c.awaitDescribing()
	if err != nil {
		return nil, err
	}
	defer done()
	content, err := io.ReadAll(io.LimitReader(c.HTTP.Body, int64(c.cfg.Limits.TaskFile)+1))
	if len(content) > int(c.cfg.Limits.TaskFile) {
		err = fmt.Errorf("the task file is larger than %v (limits.task_file in hutch.yaml)", c.cfg.Limits.TaskFile)
	}
	if err != nil {
		return nil, errkind.Invalid(err)
	}
	if err := checkValues(countYAML(content), c.cfg.Limits); err != nil {
		return nil, err
	}
	spec, err := task.Parse(text.Clip(c.HTTP.URL.Query().Get("name"), 256), content)
	return spec, errkind.Invalid(err)
}

// readChild decodes a request, and keeps the inputs after it in spool.
func readChild(body io.Reader, spool *durable.File, limits config.Limits) (asked api.Child, inputs *io.SectionReader, err error) {
	head := &io.LimitedReader{R: body, N: int64(limits.TaskFile)}
	decoder := json.NewDecoder(head)
	var description json.RawMessage
	err = decoder.Decode(&description)
	if head.N == 0 {
		return asked, nil, errkind.Invalid(fmt.Errorf("the child's description is larger than %v (limits.task_file in hutch.yaml)", limits.TaskFile))
	}
	if err != nil {
		return asked, nil, errkind.Invalid(fmt.Errorf("the child's description: %w", err))
	}
	if err := checkValues(countJSON(description), limits); err != nil {
		return asked, nil, err
	}
	strict := json.NewDecoder(bytes.NewReader(description))
	strict.DisallowUnknownFields()
	if err := strict.Decode(&asked); err != nil {
		return asked, nil, errkind.Invalid(fmt.Errorf("the child's description: %w", err))
	}
	rest := io.MultiReader(decoder.Buffered(), body)
	if _, err := io.CopyN(io.Discard, rest, 1); err != nil && !errors.Is(err, io.EOF) { // the line break
		return asked, nil, err
	}
	size, err := io.Copy(spool, io.LimitReader(rest, int64(limits.WriteBody)+1))
	if size > int64(limits.WriteBody) {
		err = errkind.Invalid(fmt.Errorf("the child's inputs are larger than %v (limits.write_body in hutch.yaml)", limits.WriteBody))
	}
	return asked, io.NewSectionReader(spool, 0, size), err
}

func checkValues(count int, limits config.Limits) error {
	const perGrantOrStep = 32
	if most := max(64_000, perGrantOrStep*(limits.Grants+limits.Steps)); count > most {
		return errkind.Invalid(fmt.Errorf("the task's description has more than %d values or separators (move data into files under inputs)", most))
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
