package main

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/hutch/hutch/scripts/internal/must"
)

// mcp runs the same command in the same VM both ways, by turns.
func (b *bench) mcp() {
	ctx := context.Background()
	client := mcp.NewClient(&mcp.Implementation{Name: "bench", Version: "1"}, nil)
	session := must.Get(client.Connect(ctx, &mcp.CommandTransport{Command: b.Command("mcp")}, nil))
	defer session.Close()
	var answer struct{ Sandbox, Stdout string }
	call := func(tool string, arguments map[string]any) {
		result := must.Get(session.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: arguments}))
		said := result.Content[0].(*mcp.TextContent).Text
		if result.IsError {
			must.Failf("%s: %s", tool, said)
		}
		must.Do(json.Unmarshal([]byte(said), &answer))
	}
	call("create_sandbox", map[string]any{})
	var ours, peer []time.Duration
	for i := range 41 {
		command, said := fmt.Sprint("echo ", i), ""
		ours = append(ours, timed(func() { call("run_command", map[string]any{"sandbox": answer.Sandbox, "command": command}) }))
		peer = append(peer, timed(func() { said = b.Run("exec", answer.Sandbox, "--", "/bin/sh", "-c", command) }))
		if said != fmt.Sprint(i) || answer.Stdout != said+"\n" {
			must.Failf("%s printed %q through MCP and %q through exec", command, answer.Stdout, said)
		}
	}
	b.compare("A command through MCP", median(ours), "hutch exec", median(peer), 1.2)
	call("destroy_sandbox", map[string]any{"sandbox": answer.Sandbox})
}
