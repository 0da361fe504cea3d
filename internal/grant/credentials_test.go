package grant

import (
	"testing"
	"time"
)

func TestADatabaseLine(t *testing.T) {
	const shop = "postgres://agent@db.test:5432/shop"
	judgeRows(t, "read: postgresql://agent@DB.test/shop + secret: P | write: postgres://fixer@db.test/* + secret: F | deny: postgres://db.test/Payroll",
		row{request: "QUERY " + shop, want: "read P"},
		row{request: "TRANSACTION " + shop, want: "deny", reason: "allows only queries", suggest: "write: " + shop + " + secret: P"},
		row{request: "QUERY postgres://agent@db.test/Shop", want: "deny", reason: "letter case"},
		row{request: "QUERY postgres://admin@db.test/shop", want: "deny", suggest: "read: postgres://admin@db.test:5432/shop"},
		row{request: "QUERY postgres://agent@db.test:5433/shop", want: "deny"},
		row{request: "QUERY postgres://fixer@db.test/a%2Fb", want: "read F"},
		row{request: "TRANSACTION postgres://fixer@db.test/shop", want: "write 1 F"},
		row{request: "QUERY postgres://fixer@db.test/payroll", want: "deny", reason: "denied by a line"},
		row{request: "GET https://db.test:5432/agent/shop", want: "deny"},
		row{request: "tcp://db.test:5432", want: "deny"},
		row{policy: "read: postgres://*@db.test/* + secret: F", request: "TRANSACTION postgres://fixer@db.test/shop", want: "deny policy"},
		row{policy: "write: postgres://*@db.test/* + secret: F + dry_run: {rollback: true}",
			request: "TRANSACTION postgres://fixer@db.test/shop", want: "write 1 F dry-run"},
		row{policy: "read: " + shop + " + secret: P | deny: https://db.test", request: "QUERY " + shop, want: "deny policy"},
	)
	if err := Within(setOf(t, "write: "+shop), Rule{Read: shop}); err != nil {
		t.Error(err)
	}
	wantError(t, "a write under a read", Within(setOf(t, "read: "+shop), Rule{Write: shop}), "outside")
}

func TestLinesThatAreRefusedWithTheirRemedy(t *testing.T) {
	const ask = "read: POST https://a.test/v1/messages\n  api: anthropic\n  "
	for line, want := range map[string]string{
		"read: postgres://agent:hunter2@db.test/shop":                    "has a password",
		"read: postgres://agent:hun/ter2@db.test/shop":                   "has a password",
		"read: postgres://agent@db.test/shop?sslmode=require":            "no parameters",
		"read: postgres://db.test/shop":                                  "the user needs a name",
		"write: postgres://agent@db.test":                                "the database needs a name",
		"read: postgres://agent@localhost/shop":                          "the VM itself",
		"write: postgres://a@db.test/b\n  dry_run: {query: a=b}":         "rollback: true",
		"write: https://a.test/\n  dry_run: {rollback: true}":            "one of query and header",
		"read: https://a.test/\n  api: aws\n  actions: [GetSecretValue]": "its service too",
		"read: https://a.test/\n  tokens: 5k":                            "means nothing",
		ask + "tokens: 200.000":                                          "not a number of tokens",
		ask + "tokens: 0":                                                "tokens",
		ask + "tokens: 5k/fortnight":                                     "not a number of tokens",
		ask + "tokens: 1M/M":                                             "minutes or months",
	} {
		_, err := parseRules("- " + line)
		wantError(t, line, err, want)
	}
	for entry, want := range map[string]string{"prometheus": "needs your server's URL", "loki l.test": "needs", "loki https://l.test $TOKEN": "with no $"} {
		_, err := Preset(entry)
		wantError(t, entry, err, want)
	}
}

func signedFor(service string) string {
	return "Authorization: AWS4-HMAC-SHA256 Credential=KEY/20270101/eu-west-1/" + service + "/aws4_request, SignedHeaders=host, Signature=0"
}

func action(service, name, want string) row {
	return row{request: "GET https://aws.test/?Action=" + name, header: signedFor(service), want: want}
}

func TestAWSLines(t *testing.T) {
	const all, line = "https://aws.test/** + api: aws + secret: K", `https://aws.test/ + api: aws + secret: K + actions: `
	judgeRows(t, "read: "+all+" | read: https://aws.test/**",
		action("ec2", "DescribeInstances", "read K aws"),
		action("ec2", "TerminateInstances", "deny").saying("", "write: "+line+`["ec2:TerminateInstances"]`),
		action("sts", "GetSessionToken", "deny").saying("must name it under actions", "write: "+line+`["sts:GetSessionToken"]`),
		action("s3", "DescribeInstances", "deny malformed"),
		action("ec2", "DescribeInstances", "read K").under("read: https://aws.test/** + secret: K"), // which the gate then refuses
		row{request: "GET https://aws.test/2015-03-31/functions", header: signedFor("lambda"), want: "deny"},
	)
	judgeRows(t, "write: "+all+" | read: "+line+"[ssm:GetParameter, 'sts:*'] | deny: https://aws.test + api: aws + actions: ['iam:Delete*']",
		action("ec2", "TerminateInstances", "write 1 K aws"),
		action("ssm", "GetParameter", "read K aws"),
		action("ssm", "GetParameters", "deny"),
		action("sts", "AssumeRole", "deny"),
		action("sts", "DecodeAuthorizationMessage", "write 1 K aws"),
		action("iam", "deleteUser", "deny").saying("denied by a line", ""),
		row{request: "GET https://aws.test/bucket?session", header: signedFor("s3"), want: "deny"},
	)
	judgeRows(t, "write: "+all+" | deny: https://aws.test + api: aws + actions: ['lambda:Delete*']",
		row{request: "DELETE https://aws.test/2015-03-31/functions/f", header: signedFor("lambda"), want: "deny"},
		row{request: "DELETE https://aws.test/bucket/key", header: signedFor("s3"), want: "write 1 K aws"},
	)
	for actions, want := range map[string]string{"[s3:DeleteObject]": "use methods and URLs", "['cloudwatch:Delete*']": "write monitoring:"} {
		_, err := parseRules("- deny: https://aws.test\n  api: aws\n  actions: " + actions)
		wantError(t, actions, err, want)
	}
	judgeRows(t, "read: GET,POST "+all,
		row{request: "POST https://aws.test/model/a/invoke", header: signedFor("bedrock"), want: "read K aws"},
		row{request: "POST https://aws.test/v1/authorization-token", header: signedFor("codeartifact"), want: "deny"},
		action("ec2", "TerminateInstances", "deny"),
	)
}

func TestModelsAndTokensBindTheWholeOrigin(t *testing.T) {
	const read = "read OPENAI_API_KEY openai"
	ask := func(path, body, want string) row {
		return row{request: "POST https://api.openai.com/v1/" + path, header: asJSON, body: body, want: want}
	}
	const limited = "read: POST https://api.openai.com/v1/chat/completions + api: openai + models: [gpt-5-mini*] + tokens: "
	grants := presetLines(t, "openai") + " | read: POST https://api.openai.com/v1/audio/* | " + limited + "200k"
	judgeRows(t, grants,
		ask("responses", `{"model":"gpt-5-mini-2025"}`, read),
		ask("responses", `{"model":"gpt-5"}`, "deny").saying(`"gpt-5" is not among models`, "none"),
		ask("responses", `{"model":"gpt-5-mini","models":["gpt-5"]}`, "deny"),
		ask("responses", `{"input":"hi"}`, "deny").saying("names no model", ""),
		ask("audio/speech", `{"model":"tts-1"}`, "deny"),
		ask("responses", `{"model":"gpt-5-mini","background":true}`, "deny").saying("reports no usage", ""),
		ask("responses", `{"model":"gpt-5-mini","background":false}`, read),
		row{request: "POST https://api.openai.com/v1/audio/transcriptions", header: "Content-Type: audio/wav", body: "RIFF",
			want: "deny", reason: "cannot tell"},
		row{request: "GET https://api.openai.com/v1/models", want: "read OPENAI_API_KEY"},
		ask("responses", `{"model":"gpt-5-mini-PRO"}`, "deny policy").under(grants+" | deny: https://api.openai.com + api: openai + models: ['*-pro']"),
	)
	judgeRows(t, "write: https://api.openai.com/** + api: openai | "+limited+"200k",
		ask("batches", `{"endpoint":"/v1/responses"}`, "deny"),
		ask("responses", `{"model":"gpt-5","model":"gpt-5-mini"}`, "deny malformed"),
		row{request: "GET https://api.openai.com/v1/realtime", header: "Upgrade: websocket", want: "deny"},
	)
	for written, want := range map[string]Budget{
		"200k": {Tokens: 200_000}, "200000": {Tokens: 200_000}, "'1,500,000'": {Tokens: 1_500_000}, "1.1 M": {Tokens: 1_100_000},
		"1M/d": {Tokens: 1e6, Per: 24 * time.Hour}, "5K per 12h": {Tokens: 5000, Per: 12 * time.Hour},
	} {
		r := ask("chat/completions", "", "").build(t)
		r.Body = []byte(`{"model":"gpt-5-mini"}`)
		if got := Judge(setOf(t, limited+written), nil, r).Budgets; len(got) != 1 || got[0].Tokens != want.Tokens || got[0].Per != want.Per {
			t.Errorf("%s: %+v", written, got)
		}
	}
}

func TestARefusedPOSTIsOfferedAsAReadToo(t *testing.T) {
	r := row{request: "POST https://p.test/api/v1/query"}.build(t)
	v := Judge(setOf(t, "read: https://p.test/** + secret: P"), nil, r)
	if v.OrRead == nil || v.OrRead.YAML() != "- read: POST https://p.test/api/v1/query\n  secret: P" || v.Suggest.Secret != "P" {
		t.Errorf("%+v, or %+v", v.Suggest, v.OrRead)
	}
	if v = Judge(setOf(t, ""), setOf(t, "write: https://p.test/** + secret: Q"), r); v.Suggest.Secret != "Q" {
		t.Errorf("under a policy: %+v", v.Suggest)
	}
}

func TestTheClientsSpellingIsSentWhereEveryReadingAgrees(t *testing.T) {
	for _, c := range [][3]string{
		{"read: https://a.test/f/**", "/f/notes%7E1%2e%74xt", "/f/notes%7E1%2e%74xt"},
		{"read: https://a.test/f/**", "/f/a|b", "/f/a|b"},
		{"read: https://a.test/f/notes%7E1", "/f/notes%7E1", "/f/notes%7E1"},
		{"read: https://a.test/f/**", "/%66/a", "/f/a"}, // a server that does not decode has another folder there
		{"read: https://a.test/f/**", "/f/./a b", "/f/a%20b"},
		{"read: https://a.test/** + api: git", "/r/info/%72efs", "/r/info/refs"},
	} {
		r, err := Canonical("GET", "https://a.test"+c[1], nil)
		if err != nil {
			t.Fatal(err)
		}
		judge := func(r *Request) Verdict { return Judge(setOf(t, c[0]), nil, r) }
		if r.SettleSpelling(judge(r), judge); r.SentPath() != c[2] {
			t.Errorf("%s under %s is sent as %s", c[1], c[0], r.SentPath())
		}
	}
}
