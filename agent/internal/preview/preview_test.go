package preview

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

// newWrite takes headers as "Name: value".
func newWrite(t testing.TB, method, target, body string, headers ...string) Write {
	t.Helper()
	parsed, err := url.Parse(target)
	must(t, err)
	w := Write{Method: method, URL: parsed, Header: http.Header{}, Body: inMemory([]byte(body))}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		w.Header.Add(name, value)
	}
	return w
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// expect checks that p has each of the texts, and lacks those that start with "!".
func expect(t testing.TB, p Preview, texts ...string) {
	t.Helper()
	if len(p.Text) > maxText || !utf8.ValidString(p.Text) {
		t.Errorf("the text has %d bytes, or is not UTF-8", len(p.Text))
	}
	for _, want := range texts {
		if text, unwanted := strings.CutPrefix(want, "!"); strings.Contains(p.Text, text) == unwanted {
			t.Errorf("want %q in:\n%.3000s", want, p.Text)
		}
	}
}

func zipped(s string) string {
	var out bytes.Buffer
	zip := gzip.NewWriter(&out)
	_, _ = io.WriteString(zip, s) // a buffer takes everything
	zip.Close()
	return out.String()
}

// recorder keeps the requests that a test's server gets.
type recorder struct {
	mu     sync.Mutex
	writes []Write
}

// keep records r as a write to origin, and leaves its body readable.
func (rec *recorder) keep(origin string, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // a short body fails the test that looks at it
	r.Body = io.NopCloser(bytes.NewReader(body))
	target, _ := url.Parse(origin + r.URL.RequestURI())
	rec.mu.Lock()
	defer rec.mu.Unlock()
	rec.writes = append(rec.writes, Write{r.Method, target, r.Header.Clone(), inMemory(body)})
}

func (rec *recorder) take() []Write {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	writes := slices.Clone(rec.writes)
	rec.writes = nil
	return writes
}

// recordingServer answers every request with status and reply.
func recordingServer(t *testing.T, status int, reply string) (*httptest.Server, *recorder) {
	rec := &recorder{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		rec.keep("http://"+r.Host, r)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, reply)
	}))
	t.Cleanup(server.Close)
	return server, rec
}

func TestBody(t *testing.T) {
	const gz = "Content-Encoding: gzip"
	for name, c := range map[string]struct {
		body, header string
		want         []string
	}{
		"text":       {"héllo\n", "", []string{"héllo\n", "!["}},
		"empty":      {"", "", []string{"[no body]"}},
		"long":       {strings.Repeat("a", 100_000), "", []string{"[cut: only the first 61440 bytes", "100000 bytes"}},
		"gzip":       {zipped("inside"), gz, []string{"decoded from gzip", "inside"}},
		"bomb":       {zipped(strings.Repeat("a", 8<<20)), gz, []string{"[cut:"}},
		"cut gzip":   {zipped("inside")[:20], gz, []string{"cannot be read"}},
		"false gzip": {"plain text here", gz, []string{"which it is not", "plain text here"}},
		"binary":     {"\x89PNG\r\n\x1a\n" + strings.Repeat("\x00", 1000), "", []string{"binary, 1008 bytes", "image/png"}},
		"stray byte": {"drop the whole table\x00", "", []string{`drop the whole table\x00`}},
	} {
		t.Run(name, func(t *testing.T) {
			expect(t, Body(newWrite(t, "POST", "https://a.test/", c.body, c.header)), c.want...)
		})
	}
	expect(t, Body(Write{}), "[no body]")
}

func TestPageIsBoundedAndOwnsUp(t *testing.T) {
	for _, size := range []int{maxText - 129, maxText - 128, maxText - 127, maxText} {
		var p page
		p.add(strings.Repeat("é", size/2) + strings.Repeat("x", size%2))
		p.add("end")
		expect(t, p.preview(""), "[cut:")
	}
}

func TestGraphQLAndMCPHideNothing(t *testing.T) {
	const json = "Content-Type: application/json"
	expect(t, GraphQL(newWrite(t, "POST", "https://a.test/graphql",
		`{"query":"mutation($n: ID) {\n  close(id: $n)\n}","variables":{"n":12345678901234567890,"l":[1,{}],"n":null},"extensions":{"x":"\u0079"}}`, json)),
		"query:\n  | mutation($n: ID) {\n  |   close(id: $n)\n", "  n: 12345678901234567890\n", "  n: null", "    - {}", `x: "y"`)
	expect(t, GraphQL(newWrite(t, "GET", "https://a.test/graphql?query=mutation%7Bwipe%7D", "")), "mutation{wipe}")
	expect(t, GraphQL(newWrite(t, "POST", "https://a.test/graphql", "mutation{wipe}")), "mutation{wipe}")
	expect(t, MCP(newWrite(t, "POST", "https://a.test/mcp",
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"page","arguments":{"who\nname":"ops"},"_meta":{"k":true}}}`, json)),
		"Call the tool page\n", `"who\nname": "ops"`, "k: true")
	deep := strings.Repeat("[", 5000) + `"bottom"` + strings.Repeat("]", 5000)
	expect(t, MCP(newWrite(t, "POST", "https://a.test/mcp", deep, json)), "bottom")
}

func TestProtobufOfAnyBytes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		message := rapid.SliceOfN(rapid.SampledFrom([]byte{0, 1, 2, 3, 8, 10, 18, 'a', 0xff}), 0, 100).Draw(t, "message")
		body := append([]byte("k8s\x00\x0a\x07\x0a\x02v1\x12\x01K\x12"), byte(len(message)))
		if fields, ok := describeProtobuf(append(body, message...)); ok && !strings.HasPrefix(fields, "K, in protobuf\n") {
			t.Fatalf("got %q", fields)
		}
	})
}
