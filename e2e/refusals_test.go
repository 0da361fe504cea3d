package e2e

import (
	"fmt"
	"net/http"
	"testing"
)

func TestRefusalsAndOutcomesThatHelp(t *testing.T) {
	t.Parallel()
	u := newUpstream(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/bad" {
			w.WriteHeader(http.StatusBadRequest)
		}
		fmt.Fprint(w, `{"usage":{"input_tokens":1200,"output_tokens":34}}`)
	}), "api.test", "shop.test")
	n := newNode(t, u.hosts)
	n.file("task.sh", `
ask() { curl -sS https://api.test/v1/messages --json "{\"model\":\"$1\"}"; }
ask large; ask small-1; ask small-1
curl -sSi --http2-prior-knowledge http://grpc.test:50051/a.B/C
curl -sS https://prom.test/api/v1/query -d query=up
curl -sS https://shop.test/bad -d a -H 'Prefer: respond-async'
curl -sS -m 2 telnet://raw.test:7 </dev/null
true`)
	id := n.ok("run", "-d", n.file("task.yaml", `{inputs: [task.sh], steps: [{run: sh task.sh}], grants: [{write: "https://shop.test/bad"}, {tcp: "raw.test:7"},
  {read: "POST https://api.test/v1/messages", api: anthropic, models: [small-*], tokens: 1k}]}`))
	n.awaitState(id, "succeeded")
	contains(t, n.run("logs", id).stdout, `\"large\" is not among models`, "1234 are spent", "grpc-message: hutch: the client speaks only HTTP/2")
	n.kill()
	n.start()
	contains(t, n.ok("show", id), "1200 in, 34 out", "- tcp: grpc.test:50051", "# - read: POST https://prom.test/api/v1/query")
	contains(t, n.ok("audit", "--task", id), "1200 in, 34 out, for small-1", "tcp://grpc.test:50051")

	n.fails(1, []string{"approve", n.awaitProposal(id, "withdrawn").ID}, "its task has ended")
	n.fails(1, []string{"approve", n.awaitProposal(id, "pending").ID}, "not known to be done")
}
