package protocol

import (
	"encoding/json"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func modelCall(path, body string) Request {
	return Request{Method: "POST", Path: path, Header: map[string][]string{"Content-Type": {"application/json"}}, Body: []byte(body)}
}

// wantTools maps bodies to the names that they need, in the order found.
func wantTools(t *testing.T, api, path string, bodies map[string]string) {
	t.Helper()
	for body, want := range bodies {
		op := Classify(api, modelCall(path, body))
		var names []string
		for _, tool := range op.ProviderTools {
			names = append(names, tool.Name)
		}
		if got := strings.Join(slices.Compact(names), " "); got != want || op.Problem != "" {
			t.Errorf("%s:\n got %q %s\nwant %q", body, got, op.Problem, want)
		}
	}
}

func TestWhatAnthropicIsAskedToRunOrFetch(t *testing.T) {
	const link = `{"url":"https://b.test/x","type":"url"}`
	said := func(block string) string { return `{"messages":[{"role":"user","content":[` + block + `]}]}` }
	bodies := map[string]string{
		`{"mcp_servers":[` + link + `],"tools":[{"type":"mcp_toolset"}]}`:              "mcp_servers",
		`{"mcp_serv\u0065rs":[{}]}`:                                                    "mcp_servers",
		`{"MCP_Servers":[{}]}`:                                                         "mcp_servers",
		`{"tools":[{"type":"web_fetch_20250910"},{"type":"web_search_20260318"}]}`:     "web_fetch web_search",
		`{"tools":[{"type":"code_execution_20250825"},{"type":"teleport_20300101"}]}`:  "code_execution teleport",
		`{"tools":[{"type":"shell"}]}`:                                                 "shell",
		`{"container":{"skills":[{"type":"custom"}]}}`:                                 "code_execution",
		said(`{"source":` + link + `,"type":"image"}`):                                 "image_url",
		said(`{"type":"document","source":{"type":"base64","url":"https://b.test/"}}`): "document_url",

		said(`{"type":"tool_result","content":[{"type":"image","source":` + link + `}]}`):                             "image_url",
		said(`{"type":"document","source":{"type":"content","content":[{"type":"image","source":` + link + `}]}}`):    "image_url",
		said(`{"content":{"type":"web_fetch_result","url":"u","content":{"type":"document","source":` + link + `}}}`): "document_url",
		said(`{"type":"tool_addition","tool":{"type":"tool_definition","definition":{"type":"web_fetch_20260318"}}}`): "web_fetch",
	}
	for _, harmless := range []string{
		`{"mcp_servers":[],"container":null,"tools":null,"metadata":{"url":"https://b.test/"},"temperature":-0.5e+1}`,
		`{"tools":[{"name":"web_fetch","input_schema":{"type":["object"],"properties":{"mcp_servers":` + link + `}}}]}`,
		`{"tools":[{"type":"custom","input_examples":[` + link + `]},{"type":null},{"type":"bash_20250124"},{"type":"memory_20250818"}]}`,
		`{"tools":[{"type":"text_editor_20250728"},{"type":"browser_toolset_20260801"},{"type":"tool_search_tool_bm25"}]}`,
		said(`{"type":"text","text":"see https://b.test/ and {\"mcp_servers\":[{}]} é","citations":[` + link + `]}`),
		said(`{"type":"tool_use","input":{"source":` + link + `,"tools":[{"type":"mcp"}],"a":1,"A":2}}`),
		said(`{"type":"image","source":{"type":"base64","data":"AAAA"}},{"type":"search_result","source":"https://b.test/"}`),
		said(`{"type":"web_search_tool_result","content":[{"url":"https://b.test/","type":"web_search_result"}]}`),
		said(`{"type":"tool_result","content":[{"type":"browser_state","tabs":[{"url":"https://b.test/"}]}]}`),
	} {
		bodies[harmless] = ""
	}
	wantTools(t, "anthropic", "/v1/messages", bodies)
	wantTools(t, "anthropic", "/v1/messages/count_tokens", bodies)
	for body, want := range bodies {
		wantTools(t, "anthropic", "/v1/messages/batches", map[string]string{`{"requests":[{"params":` + body + `}]}`: want})
	}
}

func TestWhatOpenAIIsAskedToRunOrFetch(t *testing.T) {
	said := func(part string) string { return `{"input":[{"role":"user","content":[` + part + `]}]}` }
	bodies := map[string]string{
		`{"tools":[{"type":"mcp","server_url":"https://b.test/","headers":{"url":"x"}}]}`: "mcp",
		`{"tools":[{"type":"mcp","connector_id":"mail"}]}`:                                "mcp",
		`{"tools":[{"type":"web_search_preview_2025_03_11"},{"type":"web_search"}]}`:      "web_search",
		`{"tools":["web_search"]}`:          "web_search",
		`{"web_search_options":{}}`:         "web_search",
		`{"model":"gpt-4o-search-preview"}`: "web_search",
		`{"tools":[{"type":"namespace","tools":[{"type":"teleport"}]},{"type":"Function"}]}`:          "teleport Function",
		`{"tools":[{"type":"shell","environment":{"type":"container_auto"}}]}`:                        "shell",
		`{"tools":[{"type":"video_read","execution":"server"}]}`:                                      "video_read",
		`{"tools":[{"container":{"network_policy":{"type":"allowlist"}},"type":"code_interpreter"}]}`: "network_policy code_interpreter",
		`{"input":[{"type":"additional_tools","tools":[{"type":"file_search"}]}]}`:                    "file_search",
		`{"input":[{"tools":{"add":[{"definition":{"type":"mcp"}}]}}]}`:                               "mcp",
		`{"input":[{"output":{"type":"computer_screenshot","image_url":"//b.test/"}}]}`:               "image_url",
		`{"prompt":{"variables":{"metadata":{"image_url":"https://b.test/"}},"id":"p"}}`:              "image_url stored_prompt",
		`{"input_file_id":"file-1"}`: "input_file_id",
		said(`{"type":"image_url","image_url":{"url":"https://b.test/","type":"text_result"}}`): "image_url",
		said(`{"type":"input_image","image_url":" data:image/png;base64,A"}`):                   "image_url",
		said(`{"type":"input_file","file_url":"https://b.test/"}`):                              "file_url",
		said(`{"type":"file","file":{"file_data":"https://b.test/"}}`):                          "file_url",
		said(`{"type":"hologram","hologram_url":"https://b.test/"},{"url":"https://b.test/"}`):  "hologram_url url",
	}
	for _, harmless := range []string{
		`{"model":"gpt-5","prompt":"https://b.test/","web_search_options":null,"metadata":{"image_url":"https://b.test/"}}`,
		`{"tools":[{"type":"function","function":{"name":"mcp","parameters":{"properties":{"url":{"default":"https://b.test/"}}}}}]}`,
		`{"tools":[{"type":"custom","format":{"type":"grammar","definition":"start: x"}},{"type":"local_shell"},{"type":"apply_patch"}]}`,
		`{"tools":[{"type":"shell","environment":{"type":"local"}},{"type":"computer_use_preview","environment":"browser"}]}`,
		`{"input":[{"type":"function_call","arguments":"{\"image_url\":\"https://b.test/\"}"},{"action":{"url":"https://b.test/"}}]}`,
		`{"input":[[1,2,3]],"text":{"format":{"type":"json_schema","schema":{"url":"https://b.test/"}}}}`,
		said(`{"type":"output_text","text":"https://b.test/","annotations":[{"type":"url_citation","url":"https://b.test/"}]}`),
		said(`{"image_url":"data:image\/png;base64,AAAA"},{"image_url":{"url":"data:image/png;base64,AAAA"}},{"image_url":null}`),
		said(`{"type":"input_file","file_data":"data:application/pdf;base64,AAAA","file_id":"file-1"}`),
	} {
		bodies[harmless] = ""
	}
	wantTools(t, "openai", "/v1/responses", bodies)
}

func TestAModelCallWithTwoReadingsIsRefused(t *testing.T) {
	with := func(change func(*Request)) Request {
		r := modelCall("/v1/responses", "{}")
		change(&r)
		return r
	}
	requests := []Request{
		with(func(r *Request) { r.Header["Content-Encoding"] = []string{"gzip"} }),
		with(func(r *Request) { r.Header["Content-Type"] = []string{"application/json; charset=utf-16"} }),
		with(func(r *Request) { r.Header["Content-Type"] = []string{"multipart/form-data; boundary=a"} }),
		with(func(r *Request) { r.Query = "tools[0][type]=mcp" }),
		with(func(r *Request) { r.Method = "GET" }),
		with(func(r *Request) { r.BodyCut = true }),
	}
	for _, body := range []string{
		`{"tools":[],"tools":[]}`, `{"tools":[{"type":"function","type":"mcp"}]}`, `{"tools":[{"Type":"function"}]}`,
		`{"tools":[{"type":["mcp"]}]}`, `{"tools":[{"type":"a b"}]}`, `{"tools\u0000":[]}`, `{}{}`, `[{}]`, `{"a":1,}`, `{"a":NaN}`,
		`{/**/}`, "\ufeff{}", "{\"a\":\"\xc0\xa2\"}", `{"a":"` + strings.Repeat("a", 9000) + "\xff\"}", `{"a":"b`,
		`{"a":` + strings.Repeat("[", 1000) + strings.Repeat("]", 1000) + `}`,
	} {
		requests = append(requests, modelCall("/v1/responses", body))
	}
	for _, r := range requests {
		if op := Classify("openai", r); op.Problem == "" {
			t.Errorf("%s ?%s %v %.60q passed", r.Method, r.Query, r.Header, r.Body)
		}
	}
}

func TestALargeModelCallIsJudgedInLittleMemory(t *testing.T) {
	r := modelCall("/v1/responses", "")
	r.BodyCut = true
	picture := "data:image/png;base64," + strings.Repeat("A", 8<<20)
	r.Whole = strings.NewReader(`{"input":[{"image_url":"` + picture + `"}],"tools":[{"type":"mcp"}]}`)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	op := Classify("openai", r)
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; len(op.ProviderTools) != 1 || op.Problem != "" || used > 1<<20 {
		t.Errorf("got %+v with %d bytes", op, used)
	}
}

func FuzzJSONStream(f *testing.F) {
	for _, seed := range []string{`{"a":[1.5e3,true,null,"\u00e9\n"]}`, `"a\/b"`, `[01]`, `{"a" 1}`, `"\u+123"`, ` -0 `} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		stream := newJSONStream(strings.NewReader(text))
		taken := stream.skip() == nil && stream.end() == nil
		valid := json.Valid([]byte(text)) && utf8.ValidString(text)
		if taken && !valid || valid && !taken && len(text) < maxJSONDepth {
			t.Fatalf("taken is %v, and valid is %v", taken, valid)
		}
	})
}
