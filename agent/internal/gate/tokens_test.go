package gate

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/grant"
)

const (
	askLLM  = "POST https://llm.test/v1/chat/completions"
	llmLine = "read: " + askLLM + " + api: openai"
	isJSON  = "Content-Type: application/json"
)

// llm answers as the prompt asks.
func llm(w http.ResponseWriter, r *http.Request) {
	const usage = `"usage":{"prompt_tokens":400,"completion_tokens":200}`
	switch body := string(must(io.ReadAll(r.Body))); {
	case strings.Contains(body, "overloaded"):
		w.WriteHeader(529)
	case strings.Contains(body, `"stream":true`):
		flush(w, `data: {"choices":[{"delta":{"content":"Hi"}}]}`+"\n\n")
		if strings.Contains(body, "hang") {
			<-r.Context().Done()
		} else if strings.Contains(body, `"include_usage":true`) {
			flush(w, `data: {"choices":[],`+usage+"}\n\n")
		}
		flush(w, "data: [DONE]\n\n")
	default:
		fmt.Fprint(w, `{"choices":[],`+usage+"}")
	}
}

// charges waits for the guest's streams, since a call is counted as its stream ends.
func (n *node) charges(g *guest) (all string) {
	g.awaitWaits(0)
	for _, r := range n.records(audit.Tokens) {
		all += fmt.Sprintf("%d+%d ", r.Input, r.Output)
	}
	return strings.TrimSpace(all)
}

func TestATasksTokensAreSharedWithItsChildren(t *testing.T) {
	n := newNode(t)
	server := n.https("llm.test", llm)
	parent := n.run(llmLine + " + tokens: 1500")
	task := n.task(llmLine)
	task.Ancestors, task.AncestorIDs = []*grant.Set{parent.task.Grants}, []string{parent.task.ID}
	child := n.boot(task, Ledger{})

	parent.do(askLLM, `{"model":"m","prompt":"overloaded"}`, isJSON).is(529)
	parent.do(askLLM, `{"model":"m"}`, isJSON, "Accept-Encoding: br").is(200, "usage")
	equal(t, "the encoding that is asked for", server.last().Header.Get("Accept-Encoding"), "identity")
	if streamed := child.do(askLLM, ` {"model":"m","stream":true}`, isJSON).is(200, "Hi", "[DONE]"); strings.Contains(streamed.body, "usage") {
		t.Errorf("the client got an event that it did not ask for: %s", streamed.body)
	}
	child.do(askLLM, `{"model":"m","stream":true,"stream_options":{"include_usage":true}}`, isJSON).is(200, "usage")
	equal(t, "the charges", n.charges(child), "400+200 400+200 400+200")
	parent.do(askLLM, `{"model":"m"}`, isJSON).is(403, "tokens: 1500", "1800 are spent")
	child.do(askLLM, `{"model":"m"}`, isJSON).is(403)
	n.run(llmLine+" + tokens: 1500").do(askLLM, `{"model":"m"}`, isJSON).is(200)
}

func TestAReplyThatIsCutOffCountsAndOneThatNeverLeftDoesNot(t *testing.T) {
	n := newNode(t)
	server := n.https("llm.test", llm)
	n.configure(policy(llmLine + " + tokens: 3k/d"))
	g := n.run(llmLine)
	const hang = `{"model":"m","stream":true,"max_tokens":5000,"prompt":"hang"}`
	n.route(server.address, "")
	g.do(askLLM, hang, isJSON).is(502)
	n.route(server.address, server.address)

	cut := g.start(askLLM, hang, isJSON)
	contains(t, lineFrom(bufio.NewReader(cut.head().Body)), "Hi")
	behind := n.run(llmLine).start(askLLM, `{"model":"m"}`, isJSON) // it waits, since the first may take all
	cut.Close()
	if refusal := behind.answer().is(429, "3k/d"); refusal.header.Get("Retry-After") == "" {
		t.Error("it does not say when to try again")
	}
	equal(t, "the charges", n.charges(g), "16+5000")
	equal(t, "the calls that arrived", len(server.requests()), 1)
}

func TestTokensAreCountedWithoutABudgetAndForAWrite(t *testing.T) {
	n := newNode(t)
	n.https("llm.test", llm)
	g := n.run("write: " + askLLM + " + api: openai + tools: [web_search]")
	g.do(askLLM, `{"model":"m","stream":true}`, isJSON).is(200)
	write := g.start(askLLM, `{"model":"m","tools":[{"type":"web_search"}]}`, isJSON)
	e := n.asking()
	n.decide(e, api.Approve)
	write.answer().is(200)
	equal(t, "the charges", n.charges(g), "7+2 400+200")
}
