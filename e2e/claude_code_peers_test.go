//go:build peers

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
)

// claudeModel speaks the Messages API. It reads a file, edits it, runs a command, and reports what came of each.
func claudeModel(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Model    string
		Messages []struct{ Content any }
	}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	var results []string
	for _, message := range request.Messages {
		blocks, _ := message.Content.([]any) // or plain text
		for _, block := range blocks {
			if fields, _ := block.(map[string]any); fields["type"] == "tool_result" {
				results = append(results, fmt.Sprint(fields["content"]))
			}
		}
	}
	script := []struct {
		tool  string
		input toolArgs
	}{
		{"Read", toolArgs{"file_path": "/task/README.md"}},
		{"Edit", toolArgs{"file_path": "/task/README.md", "old_string": "shpo", "new_string": "shop"}},
		{"Bash", toolArgs{"command": lookAround}},
	}
	turn := len(results)
	block, stop := toolArgs{"type": "text", "text": ""}, "end_turn"
	delta := toolArgs{"type": "text_delta", "text": "Done: " + strings.Join(results, "\n")}
	if turn < len(script) {
		input, _ := json.Marshal(script[turn].input)
		block, stop = toolArgs{"type": "tool_use", "id": fmt.Sprint("toolu_", turn), "name": script[turn].tool, "input": toolArgs{}}, "tool_use"
		delta = toolArgs{"type": "input_json_delta", "partial_json": string(input)}
	}
	usage := toolArgs{"input_tokens": 100, "output_tokens": 10}
	message := toolArgs{"id": fmt.Sprint("msg_", turn), "type": "message", "role": "assistant", "model": request.Model, "content": []any{}, "usage": usage}
	streamEvents(w,
		toolArgs{"type": "message_start", "message": message},
		toolArgs{"type": "content_block_start", "index": 0, "content_block": block},
		toolArgs{"type": "content_block_delta", "index": 0, "delta": delta},
		toolArgs{"type": "content_block_stop", "index": 0},
		toolArgs{"type": "message_delta", "delta": toolArgs{"stop_reason": stop}, "usage": usage},
		toolArgs{"type": "message_stop"},
	)
}

func TestCodingAgentClaudeCode(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("POST api.anthropic.com/v1/messages", claudeModel)
	n, world := newCodingNode(t, mux, "api.anthropic.com", "platform.claude.com")
	n.fixTypo("Claude Code")
	contains(t, n.ok("logs", "claude-code"), "ANTHROPIC_API_KEY=")
	n.checkModelCalls(world, "api.anthropic.com", "X-Api-Key", modelKey)
}
