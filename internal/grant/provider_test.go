package grant

import (
	"slices"
	"strings"
	"testing"
)

const (
	messages   = "https://api.anthropic.com/v1/messages"
	webSearch  = `{"tools":[{"type":"web_search_20250305"}]}`
	searchMore = `{"tools":[{"type":"web_search_20250305"},{"type":"web_fetch_20250910"}]}`
)

func presetLines(t *testing.T, name string) string {
	rules, err := Preset(name)
	if err != nil {
		t.Fatal(err)
	}
	var lines []string
	for _, rule := range rules {
		lines = append(lines, rule.YAML()[2:])
	}
	return strings.Join(lines, " | ")
}

func askModel(body, want string) row {
	return row{request: "POST " + messages, header: asJSON, body: body, want: want}
}

func (r row) under(policy string) row { r.policy = policy; return r }

func (r row) saying(reason, suggest string) row { r.reason, r.suggest = reason, suggest; return r }

func TestAProviderRunsOnlyWhatALineNames(t *testing.T) {
	const line, read = "read: POST " + messages + " + api: anthropic", "read ANTHROPIC_API_KEY anthropic"
	preset := presetLines(t, "anthropic")
	judgeRows(t, preset,
		askModel(`{"tools":[{"name":"look"}]}`, read),
		askModel(searchMore, "deny").saying("tools: web_search, web_fetch", line+` + secret: ANTHROPIC_API_KEY + tools: ["web_search","web_fetch"]`),
		askModel(`{"tools":[],"tools":[]}`, "deny malformed"),
		row{request: "GET " + messages, want: "deny"},
	)
	judgeRows(t, preset+" | read: POST https://api.anthropic.com/**", askModel(webSearch, "deny"))
	named := preset + " | " + line + " + tools: [web_search]"
	judgeRows(t, named,
		askModel(webSearch, read),
		askModel(searchMore, "deny").saying("tools: web_fetch", line+` + secret: ANTHROPIC_API_KEY + tools: ["web_fetch"]`),
		askModel(webSearch, read).under(named),
		askModel(webSearch, "deny policy").under(preset).saying("web_search", line+` + secret: ANTHROPIC_API_KEY + tools: ["web_search"]`),
		askModel(webSearch, "deny policy").under(named+" | deny: https://* + api: anthropic + tools: [WEB_*]"),
		askModel("{}", read).under(named+" | deny: https://* + api: anthropic + tools: [WEB_*]"),
	)
	judgeRows(t, line+" + tools: [web_search_20250305] | "+line+" + tools: [web_f*]", askModel(searchMore, "read anthropic"))
	judgeRows(t, "read: POST "+messages, askModel(webSearch, "read"), askModel(webSearch, "deny policy").under(line))
}

func TestTheLineSuggestedForAKnownProviderHasItsAPI(t *testing.T) {
	const responses = "https://api.openai.com/v1/responses"
	post := func(url, suggest string) row {
		return row{request: "POST " + url, header: asJSON, body: webSearch, want: "deny", suggest: suggest}
	}
	judgeRows(t, "read: https://a.test/",
		post(messages+"?beta=true", "read: POST "+messages+" + api: anthropic"),
		post(responses, "read: POST "+responses+" + api: openai"),
		post(messages+"/batches", "write: POST "+messages+"/batches"),
		post("https://a.test/v1/messages", "write: POST https://a.test/v1/messages"),
		row{request: "GET " + messages, want: "deny", suggest: "read: " + messages},
	)
	judgeRows(t, presetLines(t, "anthropic"),
		askModel("{}", "deny policy").under("read: https://a.test/").saying("policy", "read: POST "+messages+" + api: anthropic + secret: ANTHROPIC_API_KEY"))
}

func TestAWriteLineAsksAboutTheToolsThatItNames(t *testing.T) {
	const all = "https://api.anthropic.com/v1/** + api: anthropic"
	batch := row{request: "POST " + messages + "/batches", header: asJSON, body: `{"requests":[]}`, want: "write 1 anthropic"}
	judgeRows(t, "write: "+all+" + tools: [web_search]",
		askModel("{}", "read anthropic"), askModel(webSearch, "write 1 anthropic"), askModel(searchMore, "deny"), batch)
	judgeRows(t, "write: "+all, askModel(webSearch, "deny"))
	batch.want = "deny"
	judgeRows(t, "read: "+all, askModel("{}", "read anthropic"), batch)
	batch.want = "read anthropic"
	judgeRows(t, "read: POST "+messages+"/batches + api: anthropic", batch)
}

func TestTheOpenAIPresetCompacts(t *testing.T) {
	const compact = "POST https://api.openai.com/v1/responses/compact"
	judgeRows(t, presetLines(t, "openai"),
		row{request: compact, header: asJSON, body: `{"input":"a"}`, want: "read OPENAI_API_KEY openai"},
		row{request: compact, header: asJSON, body: `{"tools":[{"type":"mcp"}]}`, want: "deny", reason: "tools: mcp"},
		row{request: "GET https://api.openai.com/v1/chat/completions", want: "deny"},
	)
}

func TestAnAncestorsPresetBindsAChildHoweverItWasStored(t *testing.T) {
	for name, url := range map[string]string{"anthropic": messages, "openai": "https://api.openai.com/v1/responses"} {
		current, _ := WithPresets([]Rule{{Read: "https://a.test/"}}, []string{name})
		stored := slices.DeleteFunc(slices.Clone(current), func(r Rule) bool { return strings.HasSuffix(r.Read, "/compact") })
		for i := range stored {
			stored[i].API = ""
		}
		child := setOf(t, "read: POST "+url)
		for _, rules := range [][]Rule{current, stored} {
			parent, err := Compile(rules)
			if err != nil {
				t.Fatal(err)
			}
			r := row{request: "POST " + url, header: asJSON}.build(t)
			if NeedsBody(child, nil, r, parent) {
				r.Body = []byte(webSearch)
			}
			if v := Judge(child, nil, r, parent); v.Class != Deny || !strings.Contains(v.Reason, "web_search") {
				t.Errorf("%s: got %s: %s", name, v.Class, v.Reason)
			}
		}
	}
}
