package main

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func init() { parts = append(parts, part{"mcp", (*bench).mcp}) }

// mcp runs the same command in the same VM both ways, by turns.
func (b *bench) mcp() error {
	ctx := context.Background()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "bench", Version: "1"}, nil).Connect(ctx, &mcp.CommandTransport{Command: b.Command("mcp")}, nil)
	if err != nil {
		return err
	}
	defer session.Close()
	var answer struct{ Sandbox, Stdout string }
	call := func(tool string, arguments map[string]any) error {
		result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: arguments})
		if err != nil {
			return err
		}
		said := result.Content[0].(*mcp.TextContent).Text
		if result.IsError {
			return fmt.Errorf("%s: %s", tool, said)
		}
		return json.Unmarshal([]byte(said), &answer)
	}
	if err := call("create_sandbox", map[string]any{}); err != nil {
		return err
	}
	var ours, peer []time.Duration
	for i := range 41 {
		command, began := fmt.Sprint("echo ", i), time.Now()
		if err := call("run_command", map[string]any{"sandbox": answer.Sandbox, "command": command}); err != nil {
			return err
		}
		ours, began = append(ours, time.Since(began)), time.Now()
		said, err := b.Output("exec", answer.Sandbox, "--", "/bin/sh", "-c", command)
		peer = append(peer, time.Since(began))
		if err != nil {
			return err
		}
		if said != fmt.Sprint(i) || answer.Stdout != said+"\n" {
			return fmt.Errorf("%s printed %q through MCP and %q through exec", command, answer.Stdout, said)
		}
	}
	b.compare("A command through MCP", median(ours), "hutch exec", median(peer), 1.2)
	return call("destroy_sandbox", map[string]any{"sandbox": answer.Sandbox})
}
