package preview

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

// An upstream's answers are parsed too, so the same bytes stand for them.
func FuzzPreviews(f *testing.F) {
	line := strings.Repeat("0", 40) + " " + strings.Repeat("a", 40) + " refs/heads/fix\x00\n"
	f.Add("application/json", `{"query":"mutation { a }","method":"tools/call","params":{"name":"a","arguments":{}}}`, "")
	f.Add("application/json", `{"kind":"Pod","metadata":{"name":"a"}}`, `{"kind":"Pod","metadata":{"name":"a","uid":"1"},"items":[{}]}`)
	f.Add("application/vnd.kubernetes.protobuf", "k8s\x00\x0a\x09\x0a\x02v1\x12\x03Pod\x12\x04\x0a\x02\x08\x01", "")
	f.Add("application/x-www-form-urlencoded", "a=b&c=%ff", "")
	f.Add("", fmt.Sprintf("%04x%s0000PACK\x00\x00\x00\x02\x00\x00\x00\x00", len(line)+4, line), "0008NAK\n0000")
	f.Fuzz(func(t *testing.T, mediaType, body, reply string) {
		upstream := func(*http.Request) (*http.Response, error) {
			header := http.Header{"Content-Type": {"application/json"}}
			return &http.Response{StatusCode: http.StatusOK, Header: header, Body: io.NopCloser(strings.NewReader(reply))}, nil
		}
		w := newWrite(t, "POST", "https://a.test/r/git-receive-pack", body, "Content-Type: "+mediaType)
		previews := []Preview{Body(w), GraphQL(w), MCP(w), Publish(w, "a/b"), Git(t.Context(), upstream, w)}
		if p, err := Declared(t.Context(), upstream, w, "dry_run=true", ""); err == nil {
			previews = append(previews, p)
		}
		for _, method := range []string{"PATCH", "DELETE"} {
			w := newWrite(t, method, "https://a.test/api/v1/namespaces/a/pods/a", body, "Content-Type: "+mediaType)
			if p, err := Kubernetes(t.Context(), upstream, w); err == nil {
				previews = append(previews, p)
			}
		}
		for i, p := range previews {
			expect(t, p)
			if p.Text == "" && body != "" {
				t.Errorf("preview %d shows nothing of the body", i)
			}
		}
	})
}
