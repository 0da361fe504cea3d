//go:build peers

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// mcpClient is the TypeScript SDK's client, connected to hutch mcp.
type mcpClient struct {
	t       *testing.T
	calls   *json.Encoder
	results *json.Decoder
	server  struct {
		PID   int
		Tools []string
	}
	sandbox string // for the calls that name none
}

type toolArgs map[string]any

// toolResult has the fields of every tool's result.
type toolResult struct {
	Sandbox, Status, Stdout, Stderr, Content, Note, Result string
	Grants, Checkpoints                                    []string
	ExitCode                                               int `json:"exit_code"`
	CommandID                                              int `json:"command_id"`
	Base64                                                 bool
	Proposals, Sent                                        []proposal
}

func (n *node) mcp(flags ...string) *mcpClient {
	modules, _ := filepath.Abs("../.cache/agents/mcp/node_modules")
	script, _ := filepath.Abs("testdata/mcp-client.mjs")
	server := n.command(n.t.Context(), append([]string{"mcp"}, flags...)...)
	cmd := exec.CommandContext(n.t.Context(), "node", append([]string{script, modules}, server.Args...)...)
	var complaints bytes.Buffer
	cmd.Dir, cmd.Env, cmd.Stderr, cmd.WaitDelay = server.Dir, server.Env, &complaints, server.WaitDelay
	in, err := cmd.StdinPipe()
	must(n.t, err)
	out, err := cmd.StdoutPipe()
	must(n.t, err)
	must(n.t, cmd.Start())
	n.t.Cleanup(func() {
		_ = cmd.Wait()
		if n.t.Failed() {
			n.t.Logf("the MCP client and server said:\n%s", &complaints)
		}
	})
	c := &mcpClient{t: n.t, calls: json.NewEncoder(in), results: json.NewDecoder(out)}
	must(n.t, c.results.Decode(&c.server))
	return c
}

func (c *mcpClient) try(tool string, args toolArgs) (result toolResult, failure string) {
	c.t.Helper()
	if tool != "create_sandbox" && args["sandbox"] == nil {
		args["sandbox"] = c.sandbox
	}
	var answer struct {
		IsError           bool
		Content           []struct{ Text string }
		StructuredContent toolResult
	}
	must(c.t, c.calls.Encode(toolArgs{"name": tool, "arguments": args}))
	must(c.t, c.results.Decode(&answer))
	if answer.IsError {
		failure = fmt.Sprint(answer.Content)
	}
	return answer.StructuredContent, failure
}

// call does as the server asks of a sandbox that is still starting.
func (c *mcpClient) call(tool string, args toolArgs) (result toolResult) {
	c.t.Helper()
	var failure string
	eventually(c.t, "the sandbox is ready", func() bool {
		result, failure = c.try(tool, args)
		return !strings.Contains(failure, "try again")
	})
	if failure != "" {
		c.t.Fatalf("%s %v: %s", tool, args, failure)
	}
	return result
}

func (c *mcpClient) fails(tool string, args toolArgs, text string) {
	c.t.Helper()
	_, failure := c.try(tool, args)
	contains(c.t, failure, text)
}

func (c *mcpClient) run(command string) toolResult {
	c.t.Helper()
	return c.call("run_command", toolArgs{"command": command, "wait_seconds": patience.Seconds()})
}

// hold runs a command that must come to wait for a person.
func (c *mcpClient) hold(command string) toolResult {
	c.t.Helper()
	r := c.run(command)
	if r.Status != "awaiting_approval" || len(r.Proposals) != 1 {
		c.t.Fatalf("%s: %+v", command, r)
	}
	return r
}

func TestPeerMCP(t *testing.T) {
	t.Parallel()
	api := newUpstream(t, nil, "api.test")
	n := newNode(t, api.hosts+"approvals: {hold: 1s}")
	n.env = append(n.env, "TOKEN=kept-on-the-host")
	n.file("sandbox.yaml", "inputs: [notes]\ngrants: [{read: 'https://api.test/docs/**'}]\nsteps: [{run: cp notes set-up}]")
	n.file("notes", "from the host\n")
	c := n.mcp("--sandboxes", "1", "--write", "https://api.test/orders", "--secret", "TOKEN@api.test", "sandbox.yaml")
	equal(t, "tools", strings.Join(c.server.Tools, " "),
		"checkpoint create_sandbox destroy_sandbox kill_command list_proposals read_file rewind run_command wait_command write_file")

	c.fails("create_sandbox", toolArgs{"grants": []string{"read: https://api.test/**"}}, "grants")
	created := c.call("create_sandbox", toolArgs{})
	c.sandbox = created.Sandbox
	equal(t, "grants", strings.Join(created.Grants, ", "), "read: https://api.test/docs/**, write: https://api.test/orders")
	c.fails("create_sandbox", toolArgs{}, "--sandboxes")
	other := n.ok("run", "-d", "--", "true")
	c.fails("read_file", toolArgs{"sandbox": other, "path": "/etc/passwd"}, "there is no sandbox")

	r := c.run("cat set-up; curl -s https://api.test/docs/a; curl -s https://api.test/admin; env >&2; exit 3")
	equal(t, "exit code", r.ExitCode, 3)
	contains(t, r.Stdout, "from the host\nGET /docs/a #1", "not allowed by the task's grants")
	contains(t, r.Stderr, "TOKEN=")
	equal(t, "the sandbox saw the secret", strings.Contains(r.Stderr, "kept-on-the-host"), false)
	equal(t, "Authorization", api.requests("GET")[0].header.Get("Authorization"), "Bearer kept-on-the-host")

	c.call("write_file", toolArgs{"path": "a b/é", "content": "AP8=", "base64": true})
	c.call("write_file", toolArgs{"path": "/usr/local/bin/order", "content": "#!/bin/sh\ncurl -s -d \"$1\" https://api.test/orders", "executable": true})
	c.fails("read_file", toolArgs{"path": "a b"}, "not a regular file")
	c.fails("read_file", toolArgs{"path": "missing"}, "no such file")
	c.fails("checkpoint", toolArgs{"name": "1"}, "a name is a letter")
	contains(t, fmt.Sprint(c.call("checkpoint", toolArgs{"name": "clean"}).Checkpoints), "clean")

	held := c.hold("rm -r 'a b'; order tea")
	equal(t, "a command beside it", c.run("sleep 1; echo free").Stdout, "free\n")
	equal(t, "still", c.call("wait_command", toolArgs{"command_id": held.CommandID, "wait_seconds": 0}).Status, "awaiting_approval")
	equal(t, "writes before approval", len(api.requests("POST")), 0)
	n.ok("approve", held.Proposals[0].ID)
	r = c.call("wait_command", toolArgs{"command_id": held.CommandID, "wait_seconds": patience.Seconds()})
	equal(t, "after approval", r.Status+" "+r.Stdout+r.Proposals[0].State, "exited POST /orders #2\nsent")

	equal(t, "writes since the checkpoint", len(c.call("rewind", toolArgs{"name": "clean"}).Sent), 1)
	r = c.call("read_file", toolArgs{"path": "a b/é"})
	equal(t, "a binary file after the rewind", fmt.Sprint(r.Base64, " ", r.Content), "true AP8=")
	equal(t, "the same write again", c.run("order tea").Stdout, "POST /orders #2\n")

	held = c.hold("order coffee")
	equal(t, "killed", c.call("kill_command", toolArgs{"command_id": held.CommandID}).Status, "killed")
	equal(t, "a retry's proposal", c.hold("order coffee").Proposals[0].ID, held.Proposals[0].ID)
	equal(t, "proposals", len(c.call("list_proposals", toolArgs{}).Proposals), 2)
	c.run("echo 12345678901234567890123 >/out/result.json")
	r = c.call("destroy_sandbox", toolArgs{"withdraw": true})
	equal(t, "withdrawn", r.Proposals[1].State, "withdrawn")
	equal(t, "the result", r.Result, "12345678901234567890123")
	c.fails("run_command", toolArgs{"command": "true"}, "destroyed")
	c.fails("rewind", toolArgs{"name": "clean"}, "has ended")

	c.sandbox = c.call("create_sandbox", toolArgs{}).Sandbox
	c.run("kill -9 -1; exit 3") // no process of the sandbox keeps it alive
	c.call("destroy_sandbox", toolArgs{})
	equal(t, "a sandbox that was destroyed", n.task(c.sandbox).State, "succeeded")

	// A server that is killed leaves no VM, and loses no proposal.
	c.sandbox = c.call("create_sandbox", toolArgs{}).Sandbox
	held = c.hold("curl -d milk https://api.test/orders")
	must(t, syscall.Kill(c.server.PID, syscall.SIGKILL))
	n.awaitState(c.sandbox, "cancelled")
	n.ok("approve", held.Proposals[0].ID)
	n.awaitProposal(c.sandbox, "sent")
	equal(t, "writes", len(api.requests("POST")), 2)
}
