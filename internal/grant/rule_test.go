package grant

import (
	"go/build"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestImportsDoNoIO(t *testing.T) {
	allowed := strings.Fields("cmp embed encoding/json errors fmt maps net/netip net/url regexp slices strconv strings sync time unicode unicode/utf8 " +
		"internal/protocol internal/schema internal/text internal/units internal/yamlfile")
	pkg, err := build.ImportDir(".", 0)
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range pkg.Imports {
		if !slices.Contains(allowed, strings.TrimPrefix(path, "github.com/hutch/hutch/")) {
			t.Errorf("grant imports %s", path)
		}
	}
}

func TestBadRulesNameLineCauseAndRemedy(t *testing.T) {
	for rule, want := range map[string]string{
		"reed: https://a.test/": `:1: unknown key "reed" (did you mean read?)`,
		"secret: T":             "needs one of read",
		"read: https://a.test/ + write: https://a.test/": "only one of",
		"read: a.test":                                     "did you mean https://a.test/**?",
		"write: POST https:/a.test/x":                      "did you mean POST https://a.test/x?",
		"read: GET":                                        "not a URL",
		"read: htps://a.test/":                             "did you mean https?",
		"write: psot https://a.test/":                      "did you mean POST?",
		"write: ANY https://a.test/":                       "leave them out",
		"write: https://a.test/ POST":                      "methods first",
		"read: wss://a.test/":                              "websocket: in place of read:",
		"read: http://localhost:8080/":                     "hutch host add",
		"read: http://127.0.0.2/":                          "the VM itself",
		`tcp: "[::1]:22"`:                                  "the VM itself",
		"tcp: db.test":                                     "a host and a port",
		"tcp: https://db.test:1":                           "without a scheme",
		"websocket: GET wss://a.test/":                     "no methods",
		"read: https://a*.test/":                           "whole first label",
		"read: https://*.hutch/":                           "matches nothing",
		"read: https://a.test/a**":                         "not a whole segment",
		"read: https://a.test/{owner}":                     "braces",
		"read: https://a.test/a/../b":                      "dot segment",
		"read: https://a.test/?*":                          "by name",
		"read: https://u:p@a.test/":                        "give the grant a secret",
		"read: https://a.test/ + api: k8s":                 ":2: unknown api \"k8s\" (did you mean kubernetes?)",
		"read: https://a.test/ + secret: $T":               ":2: a secret is given by its name",
		"read: https://a.test/ + approvers: 2":             ":2: approvers means nothing",
		"deny: https://a.test/ + secret: T":                "secret means nothing",
		"write: https://a.test/ + approvers: -1":           "use 0 to",
		"write: https://a.test/ + branches: main":          "with api: git",
		"write: https://a.test/ + api: git + branches: []": ":3: branches has 0 patterns",
		"write: https://a.test/ + api: mcp + tools:":       "tools has 0 patterns",
		"write: https://a.test/ + api: mcp + tools: a, b":  "several as [a, b]",
		"write: https://a.test/ + rate: 10":                "such as 10/m",
		"write: https://a.test/ + rate: 0/m":               "such as 10/m",
		"write: https://a.test/ + dry_run: {}":             "one of query and header",
		"write: https://a.test/ + dry_run: {query: a&b}":   "one parameter",
		"write: https://a.test/ + dry_run: {header: X}":    "not a header",
	} {
		_, err := parseRules("- " + strings.ReplaceAll(rule, " + ", "\n  "))
		wantError(t, rule, err, want)
	}
}

func TestRuleAccessors(t *testing.T) {
	for _, row := range []struct{ line, text, host, origin, covered string }{
		{"write: post,  put HTTPS://A.test:443/x", "write: post, put HTTPS://A.test:443/x", "a.test", "https://a.test", "A.test."},
		{"websocket: ws://*.a.test:81/", "websocket: ws://*.a.test:81/", "*.a.test", "http://*.a.test:81", "b.a.test"},
		{`tcp: "[2001:db8::1]:5432"`, "tcp: [2001:db8::1]:5432", "2001:db8::1", "tcp://[2001:db8::1]:5432", "2001:db8::1"},
	} {
		r := setOf(t, row.line).Rules()[0]
		set, _ := Compile([]Rule{r})
		covers := func(host string) bool {
			host, _ = CanonicalHost(host)
			return set.sitesFor(host) != nil
		}
		if r.String() != row.text || r.Host() != row.host || r.Origin() != row.origin || !covers(row.covered) || covers("b.test") || !r.Allows() {
			t.Errorf("%s: got %s, %s, %s", row.line, r, r.Host(), r.Origin())
		}
	}
}

func TestYAMLReadsBack(t *testing.T) {
	for _, rule := range []Rule{
		{TCP: "[2001:db8::1]:5432", Approvers: new(0), Rate: "1/h"},
		{Read: "https://a.test/x:", Secret: "NULL"},
		{Write: "https://a.test/r", API: "git", Branches: []string{"*", "a/**"}},
		{Write: "https://a.test/r", DryRun: &DryRun{Header: "X-Dry-Run: true"}},
	} {
		if back, err := parseRules(rule.YAML()); err != nil || !reflect.DeepEqual(back, []Rule{rule}) {
			t.Errorf("%s: got %+v, %v", rule.YAML(), back, err)
		}
	}
}

func TestWithin(t *testing.T) {
	policy := setOf(t, "read: https://*.a.test/repos/** + secret: T | write: POST https://b.test/x/* | deny: https://c.a.test/repos/top/** | "+
		"tcp: db.test:5432 | write: https://git.test/r + api: git")
	for line, want := range map[string]string{
		"read: https://b.a.test/repos/x + secret: T":          "",
		"read: https://**.test/**":                            "",
		"write: https://b.test/x/1":                           "",
		"tcp: db.test:5432":                                   "",
		"deny: https://z.test":                                "",
		"read: https://git.test/r.git/** + api: git":          "",
		"read: https://b.a.test/repos/x + secret: U":          "does not give the secret U",
		"read: https://c.a.test/repos/top/**":                 "denied by",
		"read: https://b.a.test/users/**":                     "outside",
		"read: http://b.a.test/repos/x":                       "outside",
		"write: https://b.a.test/repos/x":                     "outside",
		"write: PUT https://b.test/x/1":                       "outside",
		"write: https://b.test/x/1/2":                         "outside",
		"websocket: wss://b.test/x/1":                         "outside",
		"tcp: db.test:22":                                     "outside",
		"write: https://b.test/x/1 + dry_run: {query: dry=1}": "only the node",
	} {
		rule := setOf(t, line).Rules()[0]
		err := Within(policy, rule)
		if want != "" {
			wantError(t, line, err, want)
		} else if err != nil || Within(nil, rule) != nil {
			t.Errorf("%s: %v", line, err)
		}
	}
}

func TestPresets(t *testing.T) {
	own := []string{"grafana https://g.test/ GRAFANA", "loki http://l.test:3100", "Prometheus https://p.test/prom"}
	rules, err := WithPresets(nil, slices.Concat(PresetNames()[:6], []string{"GitHub"}, own))
	if err != nil || len(PresetNames()) != 9 {
		t.Fatal(PresetNames(), err)
	}
	var lines []string
	for _, rule := range rules {
		lines = append(lines, rule.YAML()[2:])
	}
	// These requests are judged, never sent.
	judgeRows(t, strings.Join(lines, " | "),
		row{request: "GET https://files.pythonhosted.org/packages/a.whl", want: "read"},
		row{request: "GET https://registry.npmjs.org/@scope%2fname", want: "read"},
		row{request: "PUT https://registry.npmjs.org/name", want: "deny"},
		row{request: "GET https://github-cloud.githubusercontent.com/alambic/media/1", want: "read"},
		row{request: "POST https://p.test/prom/api/v1/query", body: "query=up", want: "read"},
		row{request: "POST https://p.test/prom/api/v1/admin/tsdb/delete_series", want: "deny"},
		row{request: "POST http://l.test:3100/loki/api/v1/query_range", body: "query=x", want: "read"},
		row{request: "POST http://l.test:3100/loki/api/v1/push", want: "deny"},
		row{request: "GET https://g.test/api/search?query=shop", want: "read GRAFANA"},
		row{request: "POST https://g.test/api/ds/query", header: asJSON, body: "{}", want: "deny"},
		row{request: "GET https://api.github.com/user", want: "read GITHUB_TOKEN"},
		row{request: "POST https://api.github.com/repos/a/b/issues", want: "write 1 GITHUB_TOKEN"},
		row{request: "POST https://api.github.com/graphql", header: asJSON, body: `{"query":"{a}"}`, want: "read GITHUB_TOKEN graphql"},
		row{request: "POST https://api.github.com/graphql", header: asJSON, body: `{"query":"mutation{a}"}`, want: "write 1 GITHUB_TOKEN graphql"},
		row{request: "POST https://github.com/a/b/git-upload-pack", header: asFetch, want: "read GITHUB_TOKEN git"},
		row{request: "POST https://api.anthropic.com/v1/messages?beta=true", header: asJSON, want: "read ANTHROPIC_API_KEY anthropic"},
		row{request: "POST https://api.openai.com/v1/files", want: "deny"},
	)
	_, err = Preset("pipy")
	wantError(t, "pipy", err, "pypi")
	for host, want := range map[string][3]any{
		"api.anthropic.com": {"x-api-key", "", true}, "github.com": {"", "x-access-token", true}, "api.github.com": {"", "", true}, "a.test": {"", "", false},
	} {
		if header, user, known := SecretForm(host); [3]any{header, user, known} != want {
			t.Errorf("%s: got %q, %q, %v", host, header, user, known)
		}
	}
	if got := SecretHosts("OPENAI_API_KEY"); !slices.Equal(got, []string{"api.openai.com"}) || SecretHosts("OTHER") != nil {
		t.Errorf("got %v", got)
	}
}
