package gate

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/grant"
)

func TestALargeModelCallIsJudgedToItsEnd(t *testing.T) {
	n := newNode(t)
	model := n.https("a.test", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "%x", sha256.Sum256(must(io.ReadAll(r.Body))))
	})
	const call = "POST https://a.test/v1/responses"
	g := n.run("read: "+call+" + api: openai", "write: "+call+" + api: openai + tools: [web_search]")
	body := func(tool string) string {
		return `{"input":[{"image_url":"data:image/png;base64,` + strings.Repeat("A", 2<<20) + `"}],"tools":[{"type":"` + tool + `"}]}`
	}
	digest := func(tool string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(body(tool)))) }

	for range maxLargeBodies + 1 { // a refusal gives its turn back
		refusal := g.do(call, body("mcp"), asJSON).is(403, "tools: mcp")
		equal(t, "the line", refusal.own.Grant, "- read: "+call+"\n  api: openai\n  tools: [\"mcp\"]")
	}
	tooLarge := g.start(call, "", asJSON, fmt.Sprint("Content-Length: ", grant.WholeBodyLimit+1))
	_, _ = io.WriteString(tooLarge, body("function")) // the refusal need not wait for all of it
	tooLarge.answer().is(400, "64 MiB")
	equal(t, "sent", model.log(), "")

	g.do(call, body("function"), asJSON).is(200, digest("function"))
	write := g.start(call, body("web_search"), asJSON)
	n.decide(n.asking(), api.Approve)
	write.answer().is(200, digest("web_search"))
	g.stop()
	equal(t, "files left", len(must(os.ReadDir(filepath.Join(n.dir, "proposals", "spool")))), 0)
}
