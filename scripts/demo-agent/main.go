// Command demo-agent runs examples/agent on a language model of the node's: demo-agent HUTCH
package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/hutch/hutch/internal/testpeer"
	"github.com/hutch/hutch/scripts/internal/must"
	"github.com/hutch/hutch/scripts/internal/rig"
)

func main() { rig.Main(demo) }

func demo(r *rig.Rig, _ []string) {
	llama := must.Get(testpeer.LlamaFiles())
	r.Configure(fmt.Sprintf("infer: {llama: %q}", llama.Server))
	must.Do(os.CopyFS(r.Dir+"/agent", os.DirFS("examples/agent")))
	show := func(args ...string) {
		cmd := r.Show("$", args...)
		cmd.Stdout = os.Stdout
		must.Do(cmd.Run())
	}

	fmt.Println("\n== SmolLM2 has 135 million parameters: enough to follow a simple order, and no more")
	show("model", "add", "chat", llama.Chat)
	fmt.Printf("\n== The task: agent/local.yaml\n%s\n", must.Get(os.ReadFile("examples/agent/local.yaml")))
	fmt.Println("== Its VM has no network and no key. The node starts llama-server, in a jail")
	show("run", "agent/local.yaml")
	if logs := r.Run("logs", "local-agent"); !strings.Contains(logs, "Linux") {
		must.Failf("the agent did not find out that it runs on Linux")
	}
	fmt.Println("\n== The task is charged for the model's tokens and energy")
	show("show", "local-agent")
	show("audit", "--kind", "infer")
}
