package e2e

import (
	"context"
	"errors"
	"io"
	"testing"

	"github.com/hutch/hutch/agent/client"
)

func TestGoClient(t *testing.T) {
	t.Parallel()
	api := newUpstream(t, nil, "api.test")
	n := newNode(t, api.hosts)
	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	defer cancel()
	c := client.New(client.Options{Home: n.home})
	spec, err := client.ParseSpec("task.yaml", []byte(`{name: sleeper, grants: [{write: "https://api.test/**"}], steps: [{run: sleep 1000}]}`))
	must(t, err)
	started, err := c.Start(ctx, spec)
	must(t, err)
	tether, letGo := context.WithCancel(ctx)
	defer letGo()
	must(t, c.Tether(tether, started.ID))

	must(t, c.WriteFile(ctx, "sleeper", "new/order", []byte("one"), 0o644))
	must(t, c.Checkpoint(ctx, started.ID, "written"))
	var output string
	command := []string{"sh", "-c", "curl -s -d @new/order https://api.test/orders; rm -r new; exit 3"}
	code, err := c.Exec(ctx, started.ID, command, func(event client.Event) (err error) {
		output += string(event.Data)
		if event.Proposal != nil && event.Proposal.State == "pending" {
			_, err = c.Approve(ctx, *event.Proposal)
		}
		return err
	})
	must(t, err)
	equal(t, "exit code", code, 3)
	equal(t, "output", output, "POST /orders #1\n")

	restored, err := c.Rewind(ctx, started.ID, "written")
	must(t, err)
	equal(t, "writes since the checkpoint", len(restored.Sent), 1)
	file, _, err := c.Open(ctx, started.ID, "new/order")
	must(t, err)
	content, err := io.ReadAll(file)
	must(t, errors.Join(err, file.Close()))
	equal(t, "the file after the rewind", string(content), "one")

	letGo()
	ended, err := c.Wait(ctx, started.ID)
	must(t, err)
	equal(t, "state once its tether is gone", ended.State, "cancelled")
	var refusal *client.Error
	_, err = c.Task(ctx, "sleep")
	equal(t, "an unknown name is the node's refusal", errors.As(err, &refusal), true)
}
