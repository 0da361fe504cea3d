package grant

import (
	"fmt"
	"strings"
	"testing"
)

const (
	asJSON  = "Content-Type: application/json"
	asFetch = "Content-Type: application/x-git-upload-pack-request"
	asPush  = "Content-Type: application/x-git-receive-pack-request"
)

func TestKubernetes(t *testing.T) {
	const shop, spdy = "https://k.test/api/v1/namespaces/shop", "Upgrade: SPDY/3.1"
	judgeRows(t, "write: PATCH,POST "+shop+"/** + api: kubernetes + secret: K | read: "+shop+"/secrets/db"+
		" | read: https://k.test/api/v1/** | deny: https://k.test/version",
		row{request: "GET " + shop + "/pods", want: "read K kubernetes"},
		row{request: "PATCH " + shop + "/pods/a", want: "write 1 K kubernetes"},
		row{request: "DELETE " + shop + "/pods/a", want: "deny", suggest: "write: DELETE " + shop + "/pods/a + api: kubernetes + secret: K"},
		row{request: "GET https://k.test/apis/apps/v1", want: "read K kubernetes"},
		row{request: "GET https://k.test/version", want: "deny", reason: "deny:"},
		row{request: "GET https://k.test:8443/apis", want: "deny"},
		row{request: "GET " + shop + "/secrets/db", want: "read kubernetes"},
		row{request: "GET " + shop + "/secrets", want: "deny", reason: `spells out "secrets"`,
			suggest: "read: " + shop + "/secrets + api: kubernetes + secret: K"},
		row{request: "GET https://k.test/api/v1/secrets", want: "deny", reason: `"secrets"`},
		row{request: "POST " + shop + "/serviceaccounts/a/token", want: "deny", reason: `"token"`},
		row{request: "POST " + shop + "/pods/a/exec", header: spdy, want: "write 1 K kubernetes opaque"},
		row{request: "GET https://k.test/api/v1/nodes/a/proxy/x", want: "deny"},
		row{request: "GET " + shop + "/pods?watch=1", header: "Upgrade: websocket", want: "deny", reason: "upgrade"},
		row{request: "GET https://k.test/apis", header: "Upgrade: websocket", want: "deny"},
		row{request: "GET " + shop + "/pods", header: "Impersonate-User: root", want: "deny malformed"},
		// Only the policy can say that a preview is safe to send.
		row{request: "PATCH " + shop + "/pods/a", policy: "write: https://k.test/** + secret: K", want: "write 1 K"},
	)
	judgeRows(t, "read: https://k.test/** | websocket: wss://k.test/**",
		row{request: "GET " + shop + "/secrets", policy: "read: https://k.test/** + api: kubernetes", want: "deny policy"},
		row{request: "GET " + shop + "/secrets", header: "Upgrade: websocket",
			policy: "read: https://k.test/** + api: kubernetes | websocket: wss://k.test/**", want: "deny policy"},
		row{request: "GET " + shop + "/pods/a/proxy", policy: "write: https://k.test/** + api: kubernetes", want: "write 1 kubernetes"},
	)
}

func push(refs ...string) string {
	var body strings.Builder
	for _, ref := range refs {
		command := strings.Repeat("0", 40) + " " + strings.Repeat("a", 40) + " " + ref
		fmt.Fprintf(&body, "%04x%s", len(command)+4, command)
	}
	return body.String() + "0000PACK"
}

func TestGit(t *testing.T) {
	const receive = "POST https://g.test/a/r.git/git-receive-pack"
	for _, spelling := range []string{"r", "r.git", "r/", "r/**", "r.git/**", "*"} {
		for _, repository := range []string{"https://g.test/a/r", "https://g.test/a/r.git"} {
			judgeRows(t, "write: https://g.test/a/"+spelling+" + api: git",
				row{request: "GET " + repository + "/info/refs?service=git-receive-pack", want: "read git"},
				row{request: "POST " + repository + "/git-upload-pack", header: asFetch, want: "read git"},
				row{request: "POST " + repository + "/git-receive-pack", header: asPush, body: push("refs/heads/a"), cut: true, want: "write 1 git"},
				row{request: "GET https://g.test/b/r/info/refs", want: "deny"},
			)
			for _, file := range []string{"/info/refs", "/info%2frefs", "/INFO/refs;x", "/HEAD", "/objects/ab/cd", "/.git/info/refs"} {
				judgeRows(t, "read: https://g.test/** + api: git | deny: https://g.test/a/"+spelling,
					row{request: "GET " + repository + file, want: "deny", reason: "deny:"})
			}
		}
	}
	judgeRows(t, "write: https://g.test/a/r/** + api: git + branches: [bot/*, refs/tags/v*]",
		row{request: receive, header: asPush, body: push("refs/heads/bot/a", "refs/tags/v1"), want: "write 1 git"},
		row{request: receive, header: asPush, body: push("refs/heads/bot/a", "refs/heads/main"), want: "deny", reason: "only pushes to the branches",
			suggest: `write: https://g.test/a/r.git + api: git + branches: ["bot/a","main"]`},
		row{request: receive, header: asPush, body: push("refs/tags/bot/a"), want: "deny"},
		row{request: receive, header: asPush, body: "junk", want: "deny malformed"},
		row{request: "POST https://g.test/a/r/settings", want: "deny"},
		row{request: "GET https://g.test/o/info/refs?service=git-upload-pack", want: "deny", suggest: "read: https://g.test/o + api: git"},
		row{request: "GET https://g.test/o/info/refs?service=git-receive-pack", want: "deny", suggest: "write: https://g.test/o + api: git"},
	)
	const git = "https://g.test/** + api: git"
	const policy = "write: " + git + " + branches: [bot/*] + approvers: 0 | write: " + git + " + branches: [main] + approvers: 2" +
		" | deny: " + git + " + branches: [bot/keep]"
	judgeRows(t, "write: "+git,
		row{request: receive, header: asPush, body: push("refs/heads/bot/a"), policy: policy, want: "write 0 git"},
		row{request: receive, header: asPush, body: push("refs/heads/main"), policy: policy, want: "write 2 git"},
		row{request: receive, header: asPush, body: push("refs/heads/bot/a", "refs/heads/bot/KEEP"), policy: policy, want: "deny policy", reason: "deny:"},
		row{request: receive, header: asPush, body: push("refs/heads/a"), policy: "read: " + git, want: "deny policy"},
	)
}

func TestGraphQL(t *testing.T) {
	const post, query, mutation = "POST https://a.test/gql", `{"query":"{a}"}`, `{"query":"mutation{a}"}`
	judgeRows(t, "read: https://a.test/gql + api: graphql",
		row{request: post, header: asJSON, body: query, want: "read graphql"},
		row{request: post, header: asJSON, body: mutation, want: "deny", suggest: "write: https://a.test/gql + api: graphql"},
		row{request: post, header: asJSON, body: `{"query":"{a}","query":"mutation{a}"}`, want: "deny malformed", reason: "twice", suggest: "none"},
		row{request: post, header: asJSON, body: query, cut: true, want: "deny malformed", reason: "1 MiB"},
		row{request: "GET https://a.test/gql", header: "Upgrade: websocket", want: "deny", suggest: "websocket: wss://a.test/gql"},
	)
	judgeRows(t, "read: POST https://a.test/** | write: https://a.test/gql + api: graphql | websocket: wss://a.test/gql",
		row{request: post + "/", header: asJSON, body: mutation, want: "write 1"},
		row{request: "GET https://a.test/gql", header: "Upgrade: websocket", want: "write 1 opaque"},
	)
	judgeRows(t, "read: "+post, row{request: post, header: asJSON, body: mutation, policy: "write: https://a.test/gql + api: graphql", want: "write 1 graphql"})
}

func TestMCP(t *testing.T) {
	const post, mcp = "POST https://a.test/mcp", "https://a.test/mcp + api: mcp"
	call := func(tool, want string) row {
		return row{request: post, header: asJSON, body: `{"id":1,"method":"tools/call","params":{"name":"` + tool + `"}}`, want: want}
	}
	list := row{request: post, header: asJSON, body: `{"id":1,"method":"tools/list"}`, want: "read mcp"}
	unnamed := call("get_a", "deny")
	unnamed.reason, unnamed.suggest = `no line names the tool "get_a"`, "write: "+mcp+` + tools: ["get_a"]`
	judgeRows(t, "read: "+mcp, list, unnamed)
	judgeRows(t, "read: "+mcp+" + tools: get_* | write: "+mcp+" | write: "+mcp+" + tools: get_key + approvers: 2 | deny: "+mcp+" + tools: drop*",
		list, call("get_a", "read mcp"), call("set_a", "write 1 mcp"), call("GET_a", "write 1 mcp"),
		call("get_key", "write 2 mcp"), call("get_KEY", "write 2 mcp"), call("Drop_all", "deny"),
		row{request: post, header: asJSON, body: `{"id":1,"method":"tools/list","method":"tools/call"}`, want: "deny malformed", reason: "twice"})
	judgeRows(t, "write: "+mcp+" + tools: set_a", list, call("set_a", "write 1 mcp"), call("set_b", "deny"),
		row{request: post, header: asJSON, body: `{"id":1,"method":"other"}`, want: "deny"})
	judgeRows(t, "read: "+post+" | websocket: wss://a.test/mcp | deny: "+mcp+" + tools: drop", call("drop", "deny"), call("keep", "read"),
		row{request: "GET https://a.test/mcp", header: "Upgrade: websocket", want: "deny", reason: "deny:"})
}
