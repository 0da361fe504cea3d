package grant

import (
	"net/url"
	"reflect"
	"strings"
	"testing"
)

func FuzzCanonical(f *testing.F) {
	for _, target := range []string{"https://A.test:443/a/%7e/./b;c?x=%2f y", "http://[::ffff:1.2.3.4]:81", "wss://é.test/a%2fb", "mqtt://home/a/b"} {
		f.Add("get", target, "x-a", " b")
	}
	f.Fuzz(func(t *testing.T, method, target, name, value string) {
		r, err := Canonical(method, target, map[string][]string{name: {value}})
		if err != nil {
			return
		}
		again, err := Canonical(r.Method, r.URL(), r.Header)
		if err != nil || again.Method != r.Method || again.URL() != r.URL() || !reflect.DeepEqual(again.Header, r.Header) {
			t.Fatalf("%+v is not canonical: it became %+v, %v", r, again, err)
		}
		if r.Scheme == MQTT {
			return
		}
		sent, err := url.Parse(r.URL())
		if err != nil || sent.Hostname() != r.Host || sent.EscapedPath() != r.Path || sent.RawQuery != r.Query {
			t.Fatalf("%+v would be sent as %#v, %v", r, sent, err)
		}
	})
}

func FuzzRules(f *testing.F) {
	f.Add("- read: https://*.a.test/x/*/**?a=*\n  secret: T\n  rate: 5/m\n- deny: POST https://b.a.test/**", "https://b.a.test/x/y?a=1")
	f.Add("- {write: 'https://a.test/r.git', api: git, branches: [fix/*]}\n- tcp: a.test:5\n- infer: ocr\n- write: mqtt://home/a/*",
		"https://a.test/r.git/info/refs")
	f.Fuzz(func(t *testing.T, list, target string) {
		rules, err := parseRules(list)
		if err != nil {
			return
		}
		set, err := Compile(rules)
		if err != nil {
			return
		}
		var written strings.Builder
		for _, rule := range rules {
			written.WriteString(rule.YAML() + "\n")
		}
		reread, err := parseRules(written.String())
		again, compileErr := Compile(reread)
		if err != nil || compileErr != nil || len(reread) != len(rules) {
			t.Fatalf("%q does not read back: %v, %v", &written, err, compileErr)
		}
		for _, method := range []string{"GET", "POST"} {
			r, err := Canonical(method, target, nil)
			if err != nil {
				return
			}
			if first, second := summary(Judge(set, nil, r)), summary(Judge(again, nil, r)); first != second {
				t.Fatalf("%s %s is %s, and once the rules are written out it is %s", method, target, first, second)
			}
			if v := Judge(set, new(Set), r); v.Class != Deny {
				t.Fatalf("an empty policy allows %s %s", method, target)
			}
		}
	})
}
