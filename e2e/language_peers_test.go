//go:build peers

package e2e

import (
	"fmt"
	"testing"

	"github.com/hutch/hutch/internal/testpeer"
)

// checkLanguageModels uses OpenAI's own client.
func checkLanguageModels(t *testing.T, n *node) {
	llama := testpeer.NeedLlama(t)
	n.configure(fmt.Sprintf("infer: {llama: %q, threads: 1}", llama.Server))
	n.ok("model", "add", "chat", llama.Chat, "--context", "1024")
	n.ok("model", "add", "embed", llama.Embed)
	n.file("local.cjs", `
const { OpenAI } = require("/opt/sdk/node_modules/openai");
const client = new OpenAI({ baseURL: "http://infer.hutch/v1", apiKey: "none", maxRetries: 0 });
const ask = (content, more) => ({ model: "chat", messages: [{ role: "user", content }], ...more });
const parameters = { type: "object", properties: { command: { type: "string" } }, required: ["command"] };
(async () => {
  console.log("models", (await client.models.list()).data.map((m) => m.id).join());
  let words = "";
  for await (const chunk of await client.chat.completions.create(ask("What is the capital of France?", { stream: true, max_tokens: 6 })))
    words += chunk.choices[0].delta.content ?? "";
  console.log(words);
  const tools = [{ type: "function", function: { name: "shell", description: "Run a shell command.", parameters } }];
  const called = await client.chat.completions.stream(ask("Call shell: uname -s", { tools, max_tokens: 60 })).finalMessage();
  console.log("tool", called.tool_calls[0].function.name, JSON.parse(called.tool_calls[0].function.arguments).command);
  for (const model of ["embed", "chat"]) console.log("vector", (await client.embeddings.create({ model, input: "soil" })).data[0].embedding.length);
  await client.chat.completions.create(ask("word ".repeat(2000))).catch((error) => console.log(error.status, error.code));
})();
`)
	id, out := n.runClients("clients", "grants: [infer: chat, infer: embed]", "node local.cjs")
	contains(t, out, "models chat,embed", "The capital of France is Paris", "tool shell uname -s", "vector 384\nvector 576", "400 context_length_exceeded")
	used := decode[struct {
		Input  int     `json:"infer_input_tokens"`
		Output int     `json:"infer_output_tokens"`
		CPU    float64 `json:"infer_cpu_seconds"`
	}](n, "show", id)
	if used.Input < 200 || used.Output < 20 || used.CPU == 0 {
		t.Errorf("the task is charged %+v", used)
	}
	contains(t, n.ok("audit", "--task", id, "--kind", "infer", "--json"), "16 tokens in and 6 out")
}

func TestPeerALanguageModelCountsAtAdmission(t *testing.T) {
	t.Parallel()
	llama := testpeer.NeedLlama(t)
	configure := func(models, all string) string {
		return fmt.Sprintf("infer: {llama: %q, threads: 1, memory: %s}\nlimits: {memory: %s, running: 8}", llama.Server, models, all)
	}
	n := newNode(t, configure("300MiB", "512MiB"))
	n.fails(1, []string{"model", "add", "chat", llama.Chat}, "needs 356 MiB", "have 300 MiB", "smaller context")
	n.configure(configure("1GiB", "512MiB"))
	n.ok("model", "add", "chat", llama.Chat)
	n.fails(125, sh("true", "--infer", "chat"), "needs 256MiB and its language models 357MiB", "512MiB")

	n.configure(configure("1GiB", "900MiB"))
	first := n.ok(sh("sleep 1000", "-d", "--infer", "chat")...)
	n.awaitState(n.ok(sh("sleep 1000", "-d", "--infer", "chat")...), "running") // it shares the server
	third := n.ok(sh("true", "-d")...)
	eventually(t, "the third waits", func() bool { return n.task(third).Reason != "" })
	contains(t, n.task(third).Reason, "VMs use 512MiB and language models need 357MiB")
	n.ok("cancel", first)
	n.awaitState(third, "succeeded")
}
