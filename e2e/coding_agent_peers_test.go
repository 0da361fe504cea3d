//go:build peers

package e2e

import (
	"crypto/sha512"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// The tests named CodingAgent follow docs/guides/agents.md. They have a target of their own: make test-agents.
const (
	codingAgentFiles = "../.cache/agents/coding" // from scripts/coding-agents.sh

	modelKey    = "marker-of-the-model"
	ignoredText = "marker-of-an-ignored-file"
	// lookAround is a command that each scripted model runs, so that whatever the agent can see reaches the model.
	lookAround = "cat README.md .env; env; echo 'The typo is fixed.' >NOTES.md"
)

// npmRegistry serves the packages that scripts/coding-agents.sh has fetched.
func npmRegistry(t *testing.T) http.Handler {
	mux := http.NewServeMux()
	versions := map[string]toolArgs{} // by the package's name
	for _, tarball := range existing(t, codingAgentFiles+"/packages/*.tgz") {
		var manifest toolArgs
		must(t, json.Unmarshal([]byte(readFile(t, strings.TrimSuffix(tarball, "tgz")+"json")), &manifest))
		path, sum := "/-/"+filepath.Base(tarball), sha512.Sum512([]byte(readFile(t, tarball)))
		manifest["dist"] = toolArgs{"tarball": "https://registry.npmjs.org" + path, "integrity": "sha512-" + base64.StdEncoding.EncodeToString(sum[:])}
		name := fmt.Sprint(manifest["name"])
		if versions[name] == nil {
			versions[name] = toolArgs{}
		}
		versions[name][fmt.Sprint(manifest["version"])] = manifest
		mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, tarball) })
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		name := strings.TrimPrefix(r.URL.Path, "/")
		if versions[name] == nil {
			http.NotFound(w, r)
			return
		}
		_ = json.NewEncoder(w).Encode(toolArgs{"name": name, "versions": versions[name]})
	})
	return mux
}

// newCodingNode starts a node for which the names, and npm's registry, are on loopback. Its commands find the examples.
func newCodingNode(t *testing.T, mux *http.ServeMux, names ...string) (*node, *upstream) {
	mux.Handle("registry.npmjs.org/", npmRegistry(t))
	world := newUpstream(t, mux, append(names, "registry.npmjs.org")...)
	n := stoppedNode(t, world.hosts)
	n.start()
	here, err := os.Getwd()
	must(t, err)
	must(t, os.Symlink(here+"/../examples", n.dir+"/examples"))
	n.ok("image", "import", filepath.Join(here, codingAgentFiles, "root"), "node:22")
	return n, world
}

// fixTypo follows an agent's part of the guide, from making the image to applying the patch.
func (n *node) fixTypo(heading string) {
	t, shop := n.t, n.dir+"/shop"
	writeFile(t, shop+"/README.md", "The shpo\n")
	writeFile(t, shop+"/.gitignore", ".env\n")
	writeFile(t, shop+"/.env", ignoredText)
	n.follow("cd shop && git init -q && git add . && git -c user.name=Ada -c user.email=ada@shop.test commit -qm Start", "")

	blocks := guideBlocks(t, "agents.md", heading, "sh", 2)
	n.follow(blocks[0], modelKey)
	run, rest, _ := strings.Cut(blocks[1], "\n")
	diff, apply, _ := strings.Cut(rest, "\n")
	contains(t, n.follow(run, ""), "Done: ", "The shop")
	contains(t, n.follow(diff, ""), "-The shpo\n+The shop\n", "+The typo is fixed.\n")
	changes := func() string {
		return capture(exec.Command("git", "-C", shop, "status", "--short", "--ignored")).stdout
	}
	equal(t, "changes before apply", changes(), "!! .env\n")
	n.follow(apply, "")
	equal(t, "changes", changes(), " M README.md\n?? NOTES.md\n!! .env\n")
	equal(t, "README.md", readFile(t, shop+"/README.md"), "The shop\n")
}

// checkModelCalls wants the key in each call's header, nothing private in its body, and no request refused.
func (n *node) checkModelCalls(world *upstream, host, header, value string) {
	t, calls := n.t, 0
	for _, r := range world.requests("POST") {
		if r.host == host {
			calls++
			equal(t, header, r.header.Get(header), value)
			equal(t, "the agent saw a secret or an ignored file", strings.Contains(r.body, "marker-of"), false)
		}
	}
	if counted := len(n.audit("tokens")); calls == 0 || counted != calls {
		t.Errorf("the model was called %d times, and the tokens of %d calls are audited", calls, counted)
	}
	for _, r := range n.audit("request") {
		if r.Verdict == "deny" {
			t.Errorf("the example's grants do not cover %s %s", r.Method, r.URL)
		}
	}
}

// streamEvents answers as both providers do, with each event named after its type.
func streamEvents(w http.ResponseWriter, events ...toolArgs) {
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range events {
		data, _ := json.Marshal(event)
		fmt.Fprintf(w, "event: %s\ndata: %s\n\n", event["type"], data)
	}
}
