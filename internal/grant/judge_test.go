package grant

import (
	"slices"
	"testing"
	"time"
)

func TestNothingIsAllowedUntilGranted(t *testing.T) {
	judgeRows(t, "",
		row{request: "GET https://a.test/x*?page=2", want: "deny", reason: "not allowed by the task's grants", suggest: "read: https://a.test/x%2A"},
		row{request: "PUT http://a.test:81/x", want: "deny", suggest: "write: PUT http://a.test:81/x"},
		row{request: "tcp://db.test:5432", want: "deny", suggest: "tcp: db.test:5432"},
		row{request: "GET http://localhost/", want: "deny", suggest: "none"},
		row{request: "GET https://a.test/", policy: "-", want: "deny", reason: "nor does the node's policy"},
		row{request: "GET https://a.test/", policy: "deny: https://a.test", want: "deny policy", suggest: "none"},
	)
	if v := Judge(nil, nil, row{request: "GET https://a.test/"}.build(t)); v.Class != Deny {
		t.Errorf("no set at all: got %+v", v)
	}
}

func TestPatterns(t *testing.T) {
	for _, c := range []struct {
		pattern          string
		allowed, refused []string
	}{
		{"a.test", []string{"a.test", "A.TEST.:443/?q"}, []string{"a.test/x", "a.test:8443/", "b.a.test/", "aa.test/"}},
		{"a.test:*/", []string{"a.test/", "a.test:1/"}, nil},
		{"*.a.test/", []string{"b.a.test/"}, []string{"a.test/", "c.b.a.test/", "ba.test/"}},
		{"**.a.test/", []string{"b.a.test/", "c.b.a.test/"}, []string{"a.test/"}},
		{"*/", []string{"a.test/", "nas/"}, []string{"192.0.2.1/", "[2001:db8::1]/", "infer.hutch/", "localhost/"}},
		{"[2001:db8::1]/", []string{"[2001:db8:0::1]/"}, []string{"[2001:db8::2]/"}},
		{"a.test/a/**", []string{"a.test/a", "a.test/a/", "a.test/a/b/c", "a.test/a/@s%2fn", "a.test/a//b;c"},
			[]string{"a.test/ab", "a.test/A/b", "a.test/a%2fb", "a.test/a;x/b"}},
		{"a.test/*/x", []string{"a.test/a/x", "a.test/a%20b/x"},
			[]string{"a.test/x", "a.test/a/b/x", "a.test/a%2fb/x", "a.test/a%252fb/x", "a.test/a%5cb/x", "a.test/;a/x", "a.test/a/x/"}},
		{"a.test/**/*.json", []string{"a.test/a.json", "a.test/a/b.json"}, []string{"a.test/a.jsonx", "a.test/key;.json", "a.test/key%3f.json"}},
		{"a.test/g%2Fp/*", []string{"a.test/g%2fp/1"}, []string{"a.test/g/p/1"}},
		{"a.test/%2A", []string{"a.test/*"}, []string{"a.test/a"}},
		{"a.test/?ns=a*&w", []string{"a.test/?w=1&ns=ab&x", "a.test/?ns=%61&ns=ac&w"},
			[]string{"a.test/?ns=a", "a.test/?w&ns=a&ns=b", "a.test/?w&ns=a&NS=b", "a.test/?w&ns=a;ns=b", "a.test/?w&x;ns=a", "a.test/?w&ns=a&ns[]=b"}},
	} {
		for _, url := range c.allowed {
			judgeRows(t, "read: https://"+c.pattern, row{request: "GET https://" + url, want: "read", reason: c.pattern})
		}
		for _, url := range c.refused {
			judgeRows(t, "read: https://"+c.pattern, row{request: "GET https://" + url, want: "deny", reason: "not allowed"})
		}
	}
	judgeRows(t, "read: https://a.test/a", row{request: "GET https://a.test/A/", want: "deny", reason: "only as some servers read it"},
		row{request: "GET http://a.test/a", want: "deny"},
		row{request: "GET https://a.test/a", header: "Host: b.test", want: "read"},
		row{request: "GET https://b.test/a", header: "Host: a.test", want: "deny"})
}

func TestDenyHoldsUnderAnyReading(t *testing.T) {
	const grants = "read: https://a.test:*/** | read: http://a.test/** | deny: https://a.test/a/admin | deny: GET https://a.test/x?force=yes"
	for _, url := range []string{
		"/a/admin", "/A/Admin/", "/a/admin.", "/a/admin%20", "/a//admin", "/a%2fadmin", "/a%252Fadmin", "/a%5cadmin", "/a/admin;x", "/a;x/admin",
		"/a;x%2fy/admin", "/a/admin%3bx", "/a/admin%3fx", "/a/%2561dmin", "/a/adm%C4%B1n", ":8443/a/admin",
		"/x?force=no&force=yes", "/x?FORCE=YES", "/x?a;force=%79es",
	} {
		for _, method := range []string{"GET", "HEAD"} {
			judgeRows(t, grants, row{request: method + " https://a.test" + url, want: "deny",
				reason: "denied by a line of the task's grants / deny:", suggest: "none"})
		}
	}
	judgeRows(t, grants, row{request: "GET http://a.test/a/admin", want: "deny"},
		row{request: "GET https://a.test/a/admins", want: "read"}, row{request: "GET https://a.test/x?force=no", want: "read"})
	judgeRows(t, "read: https://a.test/** | deny: https://a.test", row{request: "GET https://a.test/x", want: "deny"})
	for _, pattern := range []string{"/admin/**", "/*/x", "/adm*/x", "/**/x"} {
		judgeRows(t, "read: https://a.test/** | deny: https://a.test"+pattern, row{request: "GET https://a.test/ADMIN/X.", want: "deny", reason: "deny:"})
	}
	judgeRows(t, "write: https://192.0.2.1/** | deny: DELETE https://*/**", row{request: "DELETE https://192.0.2.1/", want: "deny"})
}

func TestPrecedence(t *testing.T) {
	judgeRows(t, "read: get,post https://a.test/** + secret: T | write: GET https://a.test/toggle | write: https://a.test/w/** | "+
		"write: https://a.test/w/top + approvers: 3 | read: https://a.test/two + secret: U | read: HEAD https://a.test/**",
		row{request: "POST https://a.test/search", want: "read T", reason: "a read under the task's grants"},
		row{request: "GET https://a.test/toggle", want: "write 1 T", reason: "write: GET"},
		row{request: "GET https://a.test/Toggle/", want: "write 1 T"},
		row{request: "HEAD https://a.test/toggle", want: "write 1"},
		row{request: "POST https://a.test/w/x", want: "write 1 T"},
		row{request: "PUT https://a.test/w/x", want: "write 1"},
		row{request: "PUT https://a.test/w/TOP;x", want: "write 3", reason: "/w/top"},
		row{request: "PUT https://a.test/W/x", want: "deny"},
		row{request: "PROPFIND https://a.test/w/x", want: "deny", suggest: "write: PROPFIND https://a.test/w/x"},
		row{request: "GET https://a.test/two", want: "deny", reason: "two secrets, T and U"},
	)
}

func TestTheStricterSideHolds(t *testing.T) {
	const post, all = "POST https://a.test/x", "https://a.test/**"
	judgeRows(t, "read: POST "+all+" + secret: T",
		row{request: post, policy: "-", want: "deny policy", reason: "not allowed by the node's policy", suggest: "write: " + post + " + secret: T"},
		row{request: post, policy: "read: " + all + " + secret: T", want: "deny policy"},
		row{request: post, policy: "write: " + all + " + secret: T", want: "write 1 T", reason: "under the node's policy"},
		row{request: post, policy: "write: " + all + " + secret: U", want: "deny policy", reason: "no line gives it the secret T"},
		row{request: post, policy: "write: " + all + " + secret: U | write: " + all + " + secret: T", want: "write 1 T"},
		row{request: post, policy: "write: " + all + " | read: " + all + " + secret: T", want: "deny policy"},
	)
	judgeRows(t, "write: "+all,
		row{request: post, policy: "write: " + all + " + approvers: 0 + secret: T", want: "write 0"},
		row{request: post, policy: "write: " + all + " + approvers: 2", want: "write 2", reason: "policy"},
		row{request: post, policy: "write: " + all + " + approvers: 0 | write: " + post, want: "write 1"},
		row{request: post, policy: "read: POST " + all, want: "write 1"},
		row{request: post, policy: "read: POST " + all + " | write: https://a.test/X + approvers: 0", want: "write 1"},
		row{request: post, policy: "write: " + all + " + dry_run: {query: dry=1}", want: "write 1 dry-run"},
		row{request: post, policy: "write: " + all + " | write: https://a.test/X + dry_run: {query: dry=1}", want: "write 1"},
		row{request: post, policy: "write: " + all + " + dry_run: {query: a=1} | write: " + all + " + dry_run: {query: b=1}", want: "write 1"},
	)
	judgeRows(t, "write: "+all+" + approvers: 0 + dry_run: {query: dry=1}",
		row{request: post, want: "write 1"}, row{request: post, policy: "write: " + all, want: "write 1"})
	judgeRows(t, "write: "+all+" + approvers: 2", row{request: post, policy: "write: " + all + " + approvers: 0", want: "write 2"})
}

func TestAFormThatOverridesItsMethodIsNoRead(t *testing.T) {
	const post, form = "POST https://a.test/x", "Content-Type: application/x-www-form-urlencoded"
	judgeRows(t, "read: "+post,
		row{request: post, header: form, body: "q=_method", want: "read"},
		row{request: post, header: asJSON, cut: true, want: "read"},
		row{request: post, header: form, body: "a=1&%5Fmethod=DELETE", want: "deny", reason: "_method", suggest: "write: " + post},
		row{request: post, body: "_method=DELETE", want: "deny", reason: "_method"},
		row{request: post, header: form, cut: true, want: "deny", reason: "at most 1MiB"},
		row{request: post, header: "Content-Type: multipart/form-data; boundary=b", body: `form-data; name="_method"`, want: "deny"},
	)
	judgeRows(t, "write: "+post+" | deny: DELETE https://a.test/**",
		row{request: post, header: form, body: "a=1", want: "write 1"},
		row{request: post, header: form, body: "_method=DELETE", want: "deny", reason: "_method"})
}

func TestOpaqueConnectionsNeedTheirOwnLine(t *testing.T) {
	const get, upgrade = "GET https://a.test/live", "Upgrade: websocket"
	judgeRows(t, "read: https://a.test/** | write: GET https://a.test/w",
		row{request: get, header: upgrade, want: "deny", reason: "upgrade", suggest: "websocket: wss://a.test/live"},
		row{request: "GET https://a.test/w", header: "Upgrade: SPDY/3.1", want: "deny", suggest: "none"},
		row{request: get, header: "Upgrade: h2c", want: "read"},
		row{request: "tcp://a.test:443", want: "deny"},
	)
	const grants = "websocket: wss://a.test/live + secret: T | tcp: db.test:5432 | tcp: a.test:443"
	judgeRows(t, grants,
		row{request: get, header: upgrade, want: "write 1 T opaque"},
		row{request: get, want: "deny"},
		row{request: get, header: "Upgrade: SPDY/3.1", want: "deny"},
		row{request: get, header: upgrade, policy: "read: https://a.test/** + secret: T", want: "deny policy"},
		row{request: get, header: upgrade, policy: grants + " | deny: http://a.test/live", want: "deny policy"},
		row{request: "tcp://db.test:5432", want: "write 1 opaque"},
		row{request: "tcp://db.test:5433", want: "deny"},
		row{request: "GET http://db.test:5432/", want: "deny"},
		row{request: "tcp://db.test:5432", policy: "tcp: db.test:* + approvers: 0 | deny: https://db.test/x", want: "write 0 opaque"},
		row{request: "tcp://db.test:5432", policy: grants + " | deny: tcp://*.test:5432", want: "deny policy"},
		row{request: "tcp://a.test:443", policy: grants + " | deny: https://a.test/admin", want: "deny policy"},
	)
	if set := setOf(t, grants); !set.Raw("DB.test.", 5432) || set.Raw("db.test", 443) || (*Set)(nil).Raw("db.test", 5432) {
		t.Error("Raw disagrees with the tcp lines")
	}
}

func TestEachMatchingRateIsReportedOnce(t *testing.T) {
	const line = "read: https://a.test/** + rate: 10/m"
	task := setOf(t, line+" | "+line+" | read: https://a.test/y + rate: 1/s")
	policy := setOf(t, "read: https://a.test/** | read: https://a.test/X + rate: 5 per 2h")
	want := []Rate{{"read: https://a.test/** (rate 10/m)", 10, time.Minute, Side{}},
		{"read: https://a.test/X (rate 5 per 2h)", 5, 2 * time.Hour, Side{Policy: true}}}
	if v := Judge(task, policy, row{request: "GET https://a.test/x"}.build(t)); !slices.Equal(v.Rates, want) {
		t.Errorf("got %+v", v.Rates)
	}
}
