//go:build peers

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/hutch/hutch/internal/testpeer"
)

var codexSession = regexp.MustCompile(`running with session ID (\d+)`)

// codingModel speaks the Responses API. It runs one command, waits for it, and reports its output.
func codingModel(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Input []struct {
			Type   string
			Output any
		}
	}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	var results []string
	for _, item := range request.Input {
		if item.Type == "function_call_output" {
			results = append(results, fmt.Sprint(item.Output))
		}
	}
	item := toolArgs{"type": "function_call", "call_id": fmt.Sprint("call-", len(results))}
	if len(results) == 0 {
		const fix = "echo 'The shop' >README.md && git add . && git commit -m 'Fix the typo' && git push origin HEAD:refs/heads/agent/typo"
		item["name"], item["arguments"] = "exec_command", `{"cmd": "`+fix+`"}`
	} else if session := codexSession.FindStringSubmatch(results[len(results)-1]); session != nil {
		item["name"], item["arguments"] = "write_stdin", `{"session_id": `+session[1]+`, "chars": ""}`
	} else {
		item = toolArgs{"type": "message", "role": "assistant", "content": []toolArgs{{"type": "output_text", "text": "Done: " + strings.Join(results, "\n")}}}
	}
	w.Header().Set("Content-Type", "text/event-stream")
	response := toolArgs{"id": fmt.Sprint("response-", len(results))}
	for _, event := range []toolArgs{
		{"type": "response.created", "response": response},
		{"type": "response.output_item.done", "item": item},
		{"type": "response.completed", "response": response},
	} {
		data, _ := json.Marshal(event)
		fmt.Fprintf(w, "event: %s\ndata: %s\n\n", event["type"], data)
	}
}

// TestCodex runs the recipe in examples/codex. It has a target of its own: make test-codex.
func TestCodex(t *testing.T) {
	const key, token = "marker-of-the-model", "marker-of-git"
	repositories := t.TempDir()
	must(t, exec.Command("git", "init", "--bare", repositories+"/acme/shop.git").Run())
	mux := http.NewServeMux()
	mux.HandleFunc("POST model.test/v1/responses", codingModel)
	mux.Handle("git.test/", testpeer.GitHandler(repositories, token))
	world := newUpstream(t, mux, "model.test", "git.test")
	n := stoppedNode(t, world.hosts)
	n.start()
	n.setSecret("OPENAI_API_KEY", key, "--host", "model.test")
	n.setSecret("GITHUB_TOKEN", token, "--host", "git.test")
	root, err := filepath.Abs("../.cache/agents/codex/root")
	must(t, err)
	n.ok("image", "import", root, "codex")
	recipe := strings.NewReplacer("api.openai.com", "model.test", "github.com", "git.test").Replace(readFile(t, "../examples/codex/task.yaml"))
	id := n.ok("run", "-d", n.file("task.yaml", recipe))
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("%+v\n%+v", n.task(id), n.run("logs", id))
		}
	})
	// A boot and a program of this size can outlast the usual patience.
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
	modelCalls := 0
	for _, r := range world.requests("POST") {
		if r.host == "model.test" {
			modelCalls++
			equal(t, "Authorization", r.header.Get("Authorization"), "Bearer "+key)
			equal(t, "Codex saw a secret", strings.Contains(r.body, "marker-of"), false)
		}
	}
	audited := n.audit("request")
	if modelCalls == 0 || len(audited) == 0 {
		t.Errorf("the model was called %d times, and %d requests are audited", modelCalls, len(audited))
	}
	for _, r := range audited {
		if r.Verdict == "deny" {
			t.Errorf("the recipe's grants do not cover %s %s", r.Method, r.URL)
		}
	}
}
