// Package mcp serves sandboxes to an MCP client. Their grants are fixed when it
// starts, and none of its tools approves a write or widens a grant.
package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/hutch/hutch/agent/client"
	"github.com/hutch/hutch/internal/api"
)

// Main serves on standard input and output, and returns its exit code. Its
// argument is the file descriptor on which hutch mcp has left the settings.
func Main(args []string) int {
	if err := serve(args); err != nil {
		fmt.Fprintln(os.Stderr, "hutch:", err)
		return 1
	}
	return 0
}

func serve(args []string) error {
	fd, err := strconv.ParseUint(strings.Join(args, " "), 10, 16)
	if err != nil {
		return errors.New("this program is part of hutch: run hutch mcp")
	}
	var settings api.Sandboxes
	file := os.NewFile(uintptr(fd), "settings")
	if err := errors.Join(json.NewDecoder(file).Decode(&settings), file.Close()); err != nil {
		return fmt.Errorf("read the settings: %w", err)
	}
	s := &server{settings: settings, node: client.New(client.Options{Binary: settings.Binary}), sandboxes: map[string]*sandbox{}}
	protocol := sdk.NewServer(&sdk.Implementation{Name: "hutch", Version: settings.Version}, &sdk.ServerOptions{Instructions: instructions})
	s.addTools(protocol)
	// The sandboxes are tethered, so the node ends them however this process does.
	return protocol.Run(context.Background(), &sdk.StdioTransport{})
}

type server struct {
	// Set by serve.
	settings api.Sandboxes
	node     *client.Client

	creating sync.Mutex // makes the count of sandboxes exact

	mu        sync.Mutex
	sandboxes map[string]*sandbox // all that this server has made; it can reach no other task
}

const instructions = "Sandboxes are small Linux VMs. They reach only what their owner has granted; create_sandbox lists that.\n" +
	"Secrets are added outside the VM, so send requests without them. " +
	"A refused request gets a 403 that names the grant it lacks: tell the user, since you cannot add it.\n" +
	"A write (POST, PUT, PATCH, DELETE, git push) becomes a proposal that a person must approve, and is then sent once. " +
	"Do not repeat it: tell the user, and call wait_command."

// tool adapts a handler that needs nothing of the request but its arguments.
func tool[In, Out any](to *sdk.Server, name string, hints sdk.ToolAnnotations, handle func(context.Context, In) (Out, error), description string) {
	sdk.AddTool(to, &sdk.Tool{Name: name, Description: description, Annotations: &hints},
		func(ctx context.Context, _ *sdk.CallToolRequest, in In) (*sdk.CallToolResult, Out, error) {
			out, err := handle(ctx, in)
			return nil, out, err
		})
}

func (s *server) addTools(to *sdk.Server) {
	reads := sdk.ToolAnnotations{ReadOnlyHint: true, OpenWorldHint: new(false)}
	adds := sdk.ToolAnnotations{DestructiveHint: new(false), OpenWorldHint: new(false)}
	changes := sdk.ToolAnnotations{OpenWorldHint: new(false)}
	tool(to, "create_sandbox", adds, s.create,
		"Start a Linux VM, and return its id and what it may reach. Files and background processes last until it is destroyed.")
	tool(to, "run_command", sdk.ToolAnnotations{}, s.runCommand,
		"Run a shell command in /task. It returns when the command exits, when it waits for a person's approval, "+
			"or after wait_seconds; in the last two cases the command goes on.")
	tool(to, "wait_command", reads, s.waitCommand, "Wait for a command that is still running or awaiting approval, and return its output since the last call.")
	tool(to, "kill_command", changes, s.killCommand, "Kill a command that has not exited. Its proposals stay.")
	tool(to, "read_file", reads, s.readFile, "Read a file, or a part of a large one. A file that is not UTF-8 comes as base64.")
	tool(to, "write_file", changes, s.writeFile,
		"Write a file, and make the folders above it. It follows links, and a file that exists keeps its mode and owner.")
	tool(to, "checkpoint", adds, s.checkpoint, "Save the sandbox's files, memory and background processes under a name.")
	tool(to, "rewind", changes, s.rewind,
		"Take the sandbox back to a checkpoint. Later checkpoints and running commands are dropped. Writes that were sent stay done.")
	tool(to, "list_proposals", reads, s.listProposals, "List the writes that the sandbox has proposed, and what came of each.")
	tool(to, "destroy_sandbox", changes, s.destroy,
		"End the sandbox, and return its /out/result.json. Its proposals can still be approved, unless you withdraw them.")
}
