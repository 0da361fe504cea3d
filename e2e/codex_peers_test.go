//go:build peers

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/hutch/hutch/internal/testpeer"
)

// Codex's default model acts by writing JavaScript. This runs one command, %q, and waits for its end.
const codexRunsCommand = `// @exec: {"yield_time_ms": 1200000}
let result = await tools.exec_command({cmd: %q});
text(result.output);
while (result.session_id) {
  result = await tools.write_stdin({session_id: result.session_id, chars: ""});
  text(result.output);
}`

// codexModel speaks the Responses API. It runs one command, which depends on the goal, and reports its output.
func codexModel(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Input []struct {
			Type, Role      string
			Content, Output any
		}
	}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	command, output := "sed -i s/shpo/shop/ README.md; "+lookAround, ""
	for _, item := range request.Input {
		if item.Role == "user" && strings.Contains(fmt.Sprint(item.Content), "agent/typo") {
			command = "echo 'The shop' >README.md && git add . && git commit -m 'Fix the typo' && git push origin HEAD:refs/heads/agent/typo"
		}
		if item.Type == "custom_tool_call_output" {
			output += fmt.Sprint(item.Output)
		}
	}
	item := toolArgs{"type": "custom_tool_call", "call_id": "call-1", "name": "exec", "input": fmt.Sprintf(codexRunsCommand, command)}
	if output != "" {
		item = toolArgs{"type": "message", "role": "assistant", "content": []toolArgs{{"type": "output_text", "text": "Done: " + output}}}
	}
	response := toolArgs{"id": fmt.Sprint("response-", len(request.Input)), "usage": toolArgs{"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}}
	streamEvents(w,
		toolArgs{"type": "response.created", "response": response},
		toolArgs{"type": "response.output_item.done", "item": item},
		toolArgs{"type": "response.completed", "response": response},
	)
}

func TestCodingAgentCodex(t *testing.T) {
	const token = "marker-of-git"
	repositories := t.TempDir()
	must(t, exec.Command("git", "init", "--bare", repositories+"/acme/shop.git").Run())
	mux := http.NewServeMux()
	mux.HandleFunc("POST api.openai.com/v1/responses", codexModel)
	mux.Handle("github.com/", testpeer.GitHandler(repositories, token))
	n, world := newCodingNode(t, mux, "api.openai.com", "github.com")
	n.fixTypo("Codex")
	contains(t, n.ok("logs", "codex"), "OPENAI_API_KEY=")

	n.follow(guideBlocks(t, "agents.md", "Letting it push", "sh", 1)[0], token)
	id := n.task("codex-push").ID
	// A program of this size can outlast the usual patience.
	for deadline := time.Now().Add(5 * patience); time.Now().Before(deadline) && len(n.proposals()) == 0 && n.task(id).ExitCode == nil; {
		time.Sleep(time.Second)
	}
	push := n.awaitProposal(id, "pending")
	contains(t, push.Preview, "refs/heads/agent/typo", "Fix the typo", "+The shop")
	subjects := func() string {
		return capture(exec.Command("git", "-C", repositories+"/acme/shop.git", "log", "--all", "--format=%s")).stdout
	}
	equal(t, "commits before approval", subjects(), "")
	n.ok("approve", push.ID)
	n.awaitState(id, "succeeded")
	equal(t, "commits", subjects(), "Fix the typo\n")
	contains(t, n.ok("logs", id), "Done: ", "[new branch]")
	n.checkModelCalls(world, "api.openai.com", "Authorization", "Bearer "+modelKey)
}
