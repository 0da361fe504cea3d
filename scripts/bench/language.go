package main

import (
	"fmt"
	"math"
	"os/exec"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/hutch/hutch/internal/testpeer"
	"github.com/hutch/hutch/scripts/internal/must"
)

const (
	storyTokens  = 400
	storyRequest = `{"model": "chat", "stream": true, "ignore_eos": true, "max_tokens": %d, "messages": [{"role": "user", "content": "Tell a story."}]}`
	// tell prints the time from its first byte of a reply to its last, once for each line of its input.
	tell = `while read -r _; do curl -fsS -o /dev/null -d @story.json -w '%{time_starttransfer} %{time_total}\n' "$@"; done`
)

func languageConfig(llama testpeer.Llama) string {
	return fmt.Sprintf("infer: {llama: %q, idle: 1h}\nmodels: {chat: {file: %q}}\n", llama.Server, llama.Chat)
}

// language streams the same answer to curl in a VM, and to curl on the host from a llama-server with its own defaults.
func (b *bench) language() {
	llama := must.Get(testpeer.LlamaFiles())
	b.Write("story.json", fmt.Appendf(nil, storyRequest, storyTokens))
	b.freshNode(languageConfig(llama))
	defer b.freshNode("")

	server := exec.Command(llama.Server, "--model", llama.Chat, "--host", "direct.sock", "--ctx-size", "4096", "--threads", fmt.Sprint(runtime.NumCPU()))
	server.Dir, server.SysProcAttr = b.Dir, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must.Do(server.Start())
	defer func() { _, _ = server.Process.Kill(), server.Wait() }()
	output("curl", "-fs", "--retry", "60", "--retry-delay", "1", "--retry-all-errors", "--unix-socket", b.Dir+"/direct.sock", "http://llama/health")

	onHost := exec.Command("sh", "-c", tell, "sh", "--unix-socket", "direct.sock", "http://llama/v1/chat/completions")
	onHost.Dir = b.Dir
	direct := startCaller(onHost)
	defer direct.close()
	guest := startCaller(b.Command("run", "-i", "--infer", "chat", "--in", "story.json", "--", "sh", "-c", tell, "sh", "infer.hutch/v1/chat/completions"))
	defer guest.close()

	var ours, peer []float64
	for range 5 {
		peer, ours = append(peer, direct.tokenRate()), append(ours, guest.tokenRate())
	}
	ratio := median(ours) / median(peer)
	b.report("Tokens a second, streamed to a guest", fmt.Sprintf("%.1f (%.2fx)", median(ours), ratio),
		fmt.Sprintf("llama-server alone: %.1f", median(peer)), ">= 0.97x", ratio >= 0.97)
}

func (c *caller) tokenRate() float64 {
	var first, last float64
	must.Get(fmt.Fprintln(c.orders))
	must.Get(fmt.Sscan(must.Get(c.answers.ReadString('\n')), &first, &last))
	return storyTokens / (last - first)
}

// languagePower has a model write without pause under a budget that it would pass.
func (b *bench) languagePower() {
	b.Run("run", "--", "true") // so that there is a template
	b.Write("story.json", fmt.Appendf(nil, storyRequest, 4000))
	d, stop := b.simulateBoard(languageConfig(must.Get(testpeer.LlamaFiles())) + fmt.Sprintf("power: {budget: %vW}", budgetWatts))
	defer stop()
	id := b.Run("run", "-d", "--infer", "chat", "--in", "story.json", "--", "sh", "-c", "yes | { "+tell+"; }", "sh", "infer.hutch/v1/chat/completions")
	time.Sleep(15 * time.Second) // the VM and the model start, throttled
	means := d.means(6)
	b.Run("cancel", id)
	var task struct{ Joules float64 }
	b.JSON(&task, "show", id)

	lowest, highest, drawn := slices.Min(means), slices.Max(means), d.joules()
	b.report("10 s means while a model writes", fmt.Sprintf("%.2f to %.2f W", lowest, highest), fmt.Sprintf("budget: %.2f W", budgetWatts),
		"within 3%", lowest >= 0.97*budgetWatts && highest <= 1.03*budgetWatts)
	b.report("Joules charged for that", fmt.Sprintf("%.0f J (%+.1f%%)", task.Joules, 100*(task.Joules/drawn-1)), fmt.Sprintf("above idle: %.0f J", drawn),
		"within 10%", math.Abs(task.Joules/drawn-1) <= 0.1)
}
