package grant

import (
	"reflect"
	"strings"
	"testing"
)

func TestCanonicalURL(t *testing.T) {
	for in, want := range map[string]string{
		"HTTPS://A.Test.:443":               "https://a.test/",
		"http://a.test:8080?x=1":            "http://a.test:8080/?x=1",
		"wss://a.test/live":                 "https://a.test/live",
		"https://[2001:DB8:0::1]:6443/":     "https://[2001:db8::1]:6443/",
		"https://a.test/@scope%2fname":      "https://a.test/@scope%2fname",
		"https://a.test/%61%7E%2e%2A":       "https://a.test/a~.%2A",
		"https://a.test/a b/é|?q=a b&r=%zz": "https://a.test/a%20b/%C3%A9%7C?q=a%20b&r=%zz",
		"https://a.test/flat/././Packages":  "https://a.test/flat/Packages",
		"https://a.test/a...b/.git/...":     "https://a.test/a...b/.git/...",
		"https://a.test/x\r\nHost:b":        "https://a.test/x%0D%0AHost:b",
		"https://a.test/%F0%9F%90%87":       "https://a.test/%F0%9F%90%87",
		"https://a.test/?payment_method=1":  "https://a.test/?payment_method=1",
	} {
		if r, err := Canonical("get", in, nil); err != nil || r.URL() != want || r.Method != "GET" {
			t.Errorf("%q: got %v, %v; want %s", in, r, err, want)
		}
	}
}

func TestAmbiguousURLsAreRefused(t *testing.T) {
	for cause, urls := range map[string]string{
		"dot segment": `/pub/../x /pub/%2e%2e/x /pub/..%2fx /pub/.%2E /pub/%2e/x /pub/./../x /pub/..;/x /pub/..%3b/x /pub/%252e%252e/x /pub/..\x ` +
			`/pub/..%5cx /pub/..%20/x /pub/.%09 /pub/a;%2f..%2f..%2fx /pub/..%3f /pub/%25u002e%25u002e/x /pub/%ef%bc%8e%ef%bc%8e/x`,
		"overlong":         "/%c0%ae%c0%ae/x /..%c0%afx /%e0%80%ae /%f0%80%80%ae /%25c0%25ae",
		"NUL":              "/a%00 /a%2500 /a\x00",
		"starts with //":   "//b.test/x",
		"starts no escape": "/100% /%u002e /%%32e",
		"too many times":   "/%25252525252e",
		"segments":         strings.Repeat("/a", 300),
		"16KiB":            "/" + strings.Repeat("a", maxURL) + " /" + strings.Repeat("é", maxURL/4),
		"fragment":         "/a#b",
		"overrides":        "/?_method=DELETE /?a;_METHOD=PUT /?%5fmethod=x /?.method=x /?_method[]=x /?x-http-method-override=x",
		"user name":        "@b.test/ :pw@b.test/",
		"not a port":       ":0/ :65536/ :+80/ :x/",
		"not a host":       "\\.b.test/ ../ %2e/ é/ \u212a/",
	} {
		for _, rest := range strings.Split(urls, " ") {
			_, err := Canonical("GET", "https://a.test"+rest, nil)
			wantError(t, rest, err, cause)
		}
	}
	for host, cause := range map[string]string{
		"3221225985": "odd spelling", "0xc0.0.2.1": "odd spelling", "192.0.2.01": "odd spelling", "192.1": "odd spelling",
		"[::ffff:192.0.2.1]": "wraps", "[fe80::1%25eth0]": "zone", "2001:db8::1": "brackets", "": "not a host", "[192.0.2.1]": "not a host",
	} {
		_, err := Canonical("GET", "https://"+host+"/", nil)
		wantError(t, host, err, cause)
	}
	for _, url := range []string{"/x", "ftp://a.test/", "tcp://a.test:1"} {
		_, err := Canonical("GET", url, nil)
		wantError(t, url, err, "not an absolute URL")
	}
}

type headers = map[string][]string

func TestAmbiguousMessagesAreRefused(t *testing.T) {
	for _, row := range []struct {
		method string
		header headers
		cause  string
	}{
		{"connect", nil, "never forwarded"},
		{"TRACE", nil, "never forwarded"},
		{"GET /x", nil, "not a method"},
		{"GET", headers{"X-HTTP-Method-Override": {"DELETE"}}, "overrides the method"},
		{"GET", headers{"x_http_method": {"DELETE"}}, "overrides the method"},
		{"POST", headers{"Content-Length": {"1"}, "content-length": {"2"}}, "length is given twice"},
		{"POST", headers{"Content-Length": {"1, 2"}}, "length is given twice"},
		{"POST", headers{"Content-Length": {"1"}, "Transfer-Encoding": {"chunked"}}, "length is given twice"},
		{"POST", headers{"Content-Type": {"a/b", "c/d"}}, "given twice"},
		{"GET", headers{"Upgrade": {"websocket, spdy/3.1"}}, "several upgrades"},
		{"GET", headers{"A b": {"c"}}, "not a header name"},
		{"GET", headers{"A": {"b\r\nC: d"}}, "control character"},
		{"GET", headers{"A": {strings.Repeat("b", maxHeader)}}, "larger than"},
	} {
		_, err := Canonical(row.method, "https://a.test/", row.header)
		wantError(t, row.method, err, row.cause)
	}
}

func TestOnlyEndToEndHeadersAreKept(t *testing.T) {
	in := headers{"accept": {" a/b "}, "Accept": {"c/d"}, "Connection": {"Upgrade, x-hop"}, "Upgrade": {"h2c, WebSocket"}}
	const dropped = "Host X-Hop Expect Content-Length X_Forwarded_Host X-Original-URL HTTP2-Settings Traceparent Kubectl-Session X-Stainless-Retry-Count"
	for name := range strings.FieldsSeq(dropped) {
		in[name] = []string{"b.test"}
	}
	r, err := Canonical("GET", "https://a.test/", in)
	if err != nil || r.Authority() != "a.test" || r.Upgrade != "websocket" || !reflect.DeepEqual(r.Header, headers{"Accept": {"c/d", "a/b"}}) {
		t.Errorf("got %+v, %v", r, err)
	}
	if len(in) != 14 {
		t.Errorf("the caller's headers changed: %v", in)
	}
}
