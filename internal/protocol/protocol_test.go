package protocol

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/url"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// request builds a request from a line such as "GET /a?b" and headers such as "Name: value".
func request(line, body string, headers ...string) Request {
	method, target, _ := strings.Cut(line, " ")
	r := Request{Method: method, Header: map[string][]string{}, Body: []byte(body)}
	r.Path, r.Query, _ = strings.Cut(target, "?")
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header[name] = append(r.Header[name], value)
		if name == "Upgrade" {
			r.Upgrade = value
		}
	}
	return r
}

func cut(r Request) Request {
	r.BodyCut = true
	return r
}

type row struct {
	request Request
	want    Operation // its Problem is a part of the real one
}

var (
	read  = Operation{}
	write = Operation{Write: true}
)

func problem(part string) Operation { return Operation{Write: true, Problem: part} }

// check gives Classify a body only where NeedsBody asks for it, as the gate does.
func check(t *testing.T, api string, rows []row) {
	t.Helper()
	for _, row := range rows {
		r := row.request
		if !NeedsBody(api, r) {
			r.Body = nil
		}
		got := Classify(api, r)
		if row.want.Problem != "" && strings.Contains(got.Problem, row.want.Problem) && strings.HasSuffix(got.Problem, ")") {
			got.Problem = row.want.Problem
		}
		if !reflect.DeepEqual(got, row.want) {
			t.Errorf("%s %s?%s %v %.100q:\n got %+v\nwant %+v", r.Method, r.Path, r.Query, r.Header, r.Body, got, row.want)
		}
	}
}

func TestUnknownAPI(t *testing.T) {
	check(t, "soap", []row{{request("GET /", ""), problem("unknown api")}})
}

func TestKubernetes(t *testing.T) {
	const ns = "/api/v1/namespaces/shop"
	discovery, secrets, opaque := Operation{Discovery: true}, Operation{MustName: "secrets"}, Operation{Write: true, Opaque: true}
	for line, want := range map[string]Operation{
		"GET /api": discovery, "GET /api/v1": discovery, "GET /apis/": discovery, "GET /apis/apps": discovery,
		"GET /apis/apps/v1": discovery, "GET /version": discovery, "GET /openapi/v3/apis/apps/v1": discovery,
		"POST /apis/authorization.k8s.io/v1/selfsubjectaccessreviews": discovery,
		"POST /apis/authentication.k8s.io/v1/selfsubjectreviews":      discovery,

		"GET /": read, "GET /metrics": read, "GET /logs/api": read, "GET /api/v1/pods?watch=1": read,
		"GET " + ns + "/pods/a/log": read, "GET " + ns + "/pods/exec": read, "GET " + ns + "/configmaps/secrets": read,
		"GET /api/v1/namespaces/secrets": read, "GET /api/v1/namespaces/proxy/pods": read,
		"GET /apis/certificates.k8s.io/v1/certificatesigningrequests": read,

		"POST /api/v1": write, "PUT " + ns + "/finalize": write, "DELETE " + ns + "/pods/a?dryRun=All": write,
		"GET " + ns + "/pods/a/exec": write, "GET " + ns + "/services/a:80/proxy/x//y": write, "HEAD /api/v1/nodes/a/proxy": write,
		"GET /api/v1/proxy/nodes/a": write, "GET " + ns + "/pods/a%2Fpr%6fxy": write, "GET /k8s/c1" + ns + "/pods/a/attach": write,
		"POST /apis/evil.test/v1/selfsubjectreviews": write, "POST /apis/authorization.k8s.io/v1/subjectaccessreviews": write,

		"GET /api/v1/secrets": secrets, "GET " + ns + "/secrets/db": secrets, "GET /api/v1/watch/secrets": secrets,
		"GET /api/v1/watch/namespaces/shop/secrets/db": secrets, "GET " + ns + "/%73ecrets/": secrets,
		"GET /api/v1%2Fsecrets": secrets, "GET /k8s/c1/api/v1/secrets": secrets,

		"PUT " + ns + "/secrets/db":                                              {Write: true, MustName: "secrets"},
		"POST " + ns + "/serviceaccounts/a/token":                                {Write: true, MustName: "token"},
		"PUT /apis/certificates.k8s.io/v1/certificatesigningrequests/a/approval": {Write: true, MustName: "certificatesigningrequests"},

		"GET /api/v1//secrets": problem("empty segment"), "GET /openapi/..%2Fapi/v1/secrets": problem("dot segment"), "GET /%zz": problem("escape"),
	} {
		check(t, "kubernetes", []row{{request(line, ""), want}})
	}
	check(t, "kubernetes", []row{
		{request("GET "+ns+"/pods/a/exec", "", "Upgrade: websocket"), opaque},
		{request("POST "+ns+"/pods/a/portforward", "", "Upgrade: spdy/3.1"), opaque},
		{request("GET "+ns+"/pods/a/exec", "", "Upgrade: h2c"), problem("upgrade")},
		{request("GET "+ns+"/pods?watch=1", "", "Upgrade: websocket"), problem("upgrade")},
		{request("GET /api", "", "impersonate-user: root"), problem("someone else")},
	})
}

func TestSecretsAreFoundInAnySpelling(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		path := "/"
		for _, c := range []byte(rapid.SampledFrom([]string{"api/v1/secrets", "api/v1/watch/namespaces/a/secrets/b"}).Draw(t, "path")) {
			path += rapid.SampledFrom([]string{string(c), fmt.Sprintf("%%%02x", c), fmt.Sprintf("%%%02X", c)}).Draw(t, "spelling")
		}
		if op := Classify("kubernetes", Request{Method: "GET", Path: path}); op.MustName != "secrets" || op.Discovery {
			t.Fatalf("%s: %+v", path, op)
		}
	})
}

func pkt(line string) string { return fmt.Sprintf("%04x%s", len(line)+4, line) }

func zipped(s string) string {
	var out bytes.Buffer
	zip := gzip.NewWriter(&out)
	fmt.Fprint(zip, s)
	zip.Close()
	return out.String()
}

func TestGit(t *testing.T) {
	const push, lfs, gz = "POST /a%20b.git/git-receive-pack", "POST /a%20b.git/info/lfs/objects/batch", "Content-Encoding: gzip"
	const lfsType = "Content-Type: application/vnd.git-lfs+json; charset=utf-8"
	ids := strings.Repeat("a", 40) + " " + strings.Repeat("0", 40) + " "
	commands := pkt("shallow "+ids[:40]+"\n") + pkt(ids+"refs/heads/main\x00 report-status") + pkt(ids+"refs/tags/v1\n") + "0000PACK"
	reads, writes := Operation{Repository: "/a%20b.git"}, Operation{Write: true, Repository: "/a%20b.git"}
	pushes := Operation{Write: true, Repository: "/a%20b.git", Refs: []string{"refs/heads/main", "refs/tags/v1"}}
	check(t, "git", []row{
		{request("GET /a%20b.git/info/refs?service=git-receive-pack", ""), reads},
		{request("POST /a%20b.git/git-upload-pack", "", "Content-Type: application/x-git-upload-pack-request"), reads},
		{request("POST /a%20b.git/git-upload-pack", "", "Content-Type: application/json"), writes},
		{request("GET /a.git/HEAD", ""), read},
		{request("PUT /a.git/refs/heads/main", ""), write},
		{request(push, "0000"), reads},
		{request(push, commands), pushes},
		{cut(request(push, commands)), pushes},
		{request(push, zipped(commands), gz), pushes},
		{request(push, "0000"+commands), problem("no ref")},
		{cut(request(push, "0000")), problem("no ref")},
		{request(push, commands[:100]), problem("damaged")},
		{request(push, "0001"+commands), problem("damaged")},
		{request(push, zipped(strings.Repeat(pkt(ids+"refs/heads/a"), 20_000)+"0000"), gz), problem("longer than 1 MiB")},
		{request(push, commands, gz), problem("not gzip")},
		{request(push, commands, "Content-Encoding: br"), problem("encoded")},
		{request(push, pkt(ids+"refs/heads/fix/../main")+"0000"), problem("ref name")},
		{request(push, pkt(ids+"main")+"0000"), problem("ref name")},
		{request(push, pkt("push-cert\x00 atomic")+"0000"), problem("--no-signed")},
		{request(push+"/", commands), problem("may be a push")},
		{request("POST /a.git/git-receive%2dpack", commands), problem("may be a push")},
		{request("POST /a.git/git-upload-pack?service=git-receive-pack", commands), problem("may be a push")},
		{request(lfs, `{"operation":"download"}`, lfsType), reads},
		{request(lfs, `{"operation":"upload"}`, lfsType), writes},
		{request(lfs, `{"operation":"download","Operation":"upload"}`, lfsType), problem("two spellings")},
	})
}

const jsonType = "Content-Type: application/json"

func TestBodiesWithTwoReadings(t *testing.T) {
	for api, body := range map[string]string{"graphql": `{"query":"{a}"}`, "mcp": `{"method":"ping"}`} {
		open := strings.TrimSuffix(body, "}")
		check(t, api, []row{
			{request("POST /", body, jsonType+"; charset=UTF-8"), read},
			{cut(request("POST /", body, jsonType)), problem("1 MiB")},
			{request("POST /", body, jsonType, "Content-Encoding: gzip"), problem("encoded")},
			{request("POST /", body, jsonType+"; charset=utf-7"), problem("UTF-8")},
			{request("POST /", body, jsonType+"; charset=utf-7; charset*=utf-8''utf-8"), problem("UTF-8")},
			{request("POST /", open+",\"\xff\":1}", jsonType), problem("UTF-8")},
			{request("POST /", body, "Content-Type: application/x-www-form-urlencoded"), problem("Content-Type")},
			{request("POST /", body, jsonType, "Content-Type: text/plain"), problem("Content-Type")},
			{request("POST /", body+body, jsonType), problem("not valid JSON")},
			{request("POST /", "", jsonType), problem("not valid JSON")},
			{request("POST /", strings.Repeat("[", 1<<20), jsonType), problem("not valid JSON")},
			{request("POST /", "null", jsonType), problem("not a JSON object")},
			{request("POST /", " ["+body+"]", jsonType), problem("batches")},
			{request("POST /", open+","+body[1:], jsonType), problem("twice")},
			{request("POST /", open+`,"x":[{"a":1,"\u0061":2}]}`, jsonType), problem("twice")},
			{request("POST /", open+","+strings.ToUpper(body[1:]), jsonType), problem("two spellings")},
			{request("POST /", open+`,"query\u0000":1}`, jsonType), problem("control character")},
			{request("POST /", open+`,"other":1}`, jsonType), problem("no known meaning")},
			{request("POST /?query=a&method=b", body, jsonType), problem("competes")},
			{request("POST /?a=1;query=b", body, jsonType), problem("two readings")},
			{request("GET /?query={a}", body, jsonType), problem("has a body")},
			{request("GET /?query={a}", "", "Upgrade: websocket"), problem("upgrade")},
		})
	}
}

func TestGraphQL(t *testing.T) {
	for document, want := range map[string]Operation{
		"{a}": read, "query mutation { mutation(s: \"mutation {\") } # mutation {a}\r\n": read, "subscription {a}": read,
		"mutation {a}": write, "query A {a} ,mutation B {b}": write, "\ufeffmutation{a}": write,
		"": problem("no operation"), "fragment F on T {a}": problem("no operation"), "{a} }": problem("does not parse"),
		"{a} #\u2028mutation {b}": problem("line break"), "{a} \"mutation {b}": problem("does not parse"),
		strings.Repeat("{a", 100_000): problem("does not parse"), "{a(b:" + strings.Repeat("[", 100_000): problem("does not parse"),
		strings.Repeat("{a} ", 6000) + "mutation {b}": problem("does not parse"),
	} {
		check(t, "graphql", []row{
			{request("POST /", fmt.Sprintf(`{"query":%q,"operationName":"A","variables":{"a":1,"A":2}}`, document), jsonType), want},
			{request("POST /?api-version=1", document, "Content-Type: application/graphql"), want},
			{request("GET /?query="+url.QueryEscape(document), ""), want},
		})
	}
	check(t, "graphql", []row{
		{request("POST /", `{"query":"{a}","extensions":{"persistedQuery":{}}}`, jsonType), problem("persisted")},
		{request("POST /", `{"query":"{a}","doc_id":"1"}`, jsonType), problem("persisted")},
		{request("GET /?query={a}&documentId=1", ""), problem("persisted")},
		{request(`GET /?query={a}&extensions={"persistedQuery":{}}`, ""), problem("persisted")},
		{request("GET /?query={a}&query=mutation{b}", ""), problem("repeated")},
		{request("GET /?query={a}&Query[]=mutation{b}", ""), problem("oddly spelt")},
		{request("PUT /", `{"query":"{a}"}`, jsonType), problem("GET or POST")},
	})
}

func TestMCP(t *testing.T) {
	const call = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"page","arguments":{"a":1,"A":2}}}`
	calls := Operation{Write: true, Tool: "page"}
	for body, want := range map[string]Operation{
		call: calls,

		`{"id":1,"method":"initialize","params":{}}`: read, `{"method":"notifications/initialized"}`: read,
		`{"id":1,"method":"resources/templates/list"}`: read, `{"id":1,"method":"prompts/get","params":{"name":"a"}}`: read,
		`{"id":1,"result":{}}`: read, `{"id":1,"error":{"code":1}}`: read,
		`{"id":1,"method":"tasks/cancel"}`: write, `{"id":1,"method":"notifications/x"}`: write,

		`{"method":"tools/call","params":{"name":"page"}}`:         calls,
		`{"id":1,"result":{},"Method":"tools/call"}`:               problem("no known meaning"),
		`{"method":"tools/call","params":{"name":"a","NAME":"b"}}`: problem("two spellings"),
		`{"method":"tools/call","params":["page"]}`:                problem("not a JSON object"),
		`{"method":"tools/call","params":{"name":"page "}}`:        problem("tool's name"),
		`{"method":"Tools/Call","params":{"name":"page"}}`:         problem("not a method"),
		`{"method":"tools/call\u0000/list"}`:                       problem("not a method"),
	} {
		check(t, "mcp", []row{{request("POST /mcp", body, jsonType), want}})
	}
	check(t, "mcp", []row{
		{request("GET /mcp", ""), read},
		{request("DELETE /mcp", "", "Mcp-Session-Id: 1"), read},
		{request("DELETE /mcp", ""), write},
		{request("POST /mcp", call, jsonType, "Mcp-Method: tools/call", "Mcp-Name: page"), calls},
		{request("POST /mcp", call, jsonType, "Mcp-Name: =?base64?cGFnZQ==?="), calls},
		{request("POST /mcp", call, jsonType, "Mcp-Name: page", "Mcp-Name: wipe"), problem("Mcp-Name")},
		{request("POST /mcp", `{"method":"ping"}`, jsonType, "Mcp-Method: tools/call"), problem("Mcp-Method")},
	})
}
