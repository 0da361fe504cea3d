package protocol

import (
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"strings"
	"testing"
)

func FuzzClassify(f *testing.F) {
	f.Add(uint8(0), "GET", "/api/v1/namespaces/a/pods/b/exec", "", "", []byte(nil))
	f.Add(uint8(1), "POST", "/r.git/info/lfs/objects/batch", "", "application/json", []byte(`{"operation":"download"}`))
	f.Add(uint8(2), "POST", "/graphql", "", "application/json", []byte(`{"query":"query A { a } # mutation"}`))
	f.Add(uint8(2), "GET", "/graphql", "query=%7Ba%7D", "", []byte(nil))
	f.Add(uint8(3), "POST", "/mcp", "", "application/json", []byte(`{"id":1,"method":"tools/call","params":{"name":"a"}}`))
	f.Add(uint8(3), "POST", "/mcp", "", "application/json", []byte(`{"id":1,"method":"tools/list"}`))
	f.Fuzz(func(t *testing.T, which uint8, method, path, query, mediaType string, body []byte) {
		api := Known[int(which)%len(Known)]
		r := Request{Method: method, Path: path, Query: query, Header: map[string][]string{"Content-Type": {mediaType}}, Body: body}
		op := Classify(api, r)
		if op.Write {
			return
		}
		// This is how a server in Go reads the body: it ignores case, and takes the last of a repeated key.
		var seen struct{ Query, Method, Operation string }
		_ = json.Unmarshal(body, &seen)
		switch {
		case op.Problem != "", op.Tool != "", len(op.Refs) > 0, op.Opaque, method == "PUT", method == "PATCH":
			t.Fatalf("a read is %+v", op)
		case api == "mcp" && strings.EqualFold(seen.Method, "tools/call"):
			t.Fatal("a tool's call is a read")
		case api == "graphql" && regexp.MustCompile(`^\s*mutation\b`).MatchString(seen.Query):
			t.Fatal("a mutation is a read")
		case api == "git" && method == "POST" && strings.HasSuffix(path, lfsBatch) && seen.Operation != "download":
			t.Fatalf("the LFS operation %q is a read", seen.Operation)
		case api == "kubernetes" && regexp.MustCompile(`^/api/v1/namespaces/[\w-]+/pods/[\w-]+/exec$`).MatchString(path):
			t.Fatal("an exec is a read")
		}
	})
}

func FuzzReadPush(f *testing.F) {
	line := strings.Repeat("0", 40) + " " + strings.Repeat("a", 40) + " refs/heads/fix\x00push-options\n"
	f.Add(fmt.Sprintf("%04x%s00000006a\n0000PACK", len(line)+4, line))
	f.Fuzz(func(t *testing.T, body string) {
		rest := strings.NewReader(body)
		push, err := ReadPush(rest)
		if err != nil {
			return
		}
		head := body[:len(body)-rest.Len()]
		if len(push.Commands) == 0 || !strings.HasSuffix(head, "0000") {
			t.Fatalf("%+v does not end at a flush: %q", push, head)
		}
		for _, c := range push.Commands {
			if !strings.Contains(head, c.Old+" "+c.New+" "+c.Ref) || path.Clean(c.Ref) != c.Ref || !strings.HasPrefix(c.Ref, "refs/") {
				t.Fatalf("%+v is not a plain command of %q", c, head)
			}
		}
	})
}
