package grant

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hutch/hutch/internal/yamlfile"
)

func parseRules(list string) ([]Rule, error) {
	var rules []Rule
	err := yamlfile.Decode("grants", []byte(list), &rules)
	return rules, err
}

// setOf compiles lines that are separated by " | ", with their further keys after " + ".
func setOf(t testing.TB, lines string) *Set {
	t.Helper()
	var rules []Rule
	if lines != "" {
		var err error
		if rules, err = parseRules("- " + strings.NewReplacer(" | ", "\n- ", " + ", "\n  ").Replace(lines)); err != nil {
			t.Fatal(err)
		}
	}
	set, err := Compile(rules)
	if err != nil {
		t.Fatal(err)
	}
	return set
}

// row is a request and the verdict that it should get.
type row struct {
	policy  string // "" for none, "-" for an empty one
	request string // METHOD URL, or tcp://host:port
	header  string // "Name: value"
	body    string
	cut     bool
	want    string // see summary
	reason  string // a part of it
	suggest string
}

func (r row) build(t testing.TB) *Request {
	t.Helper()
	if hostPort, ok := strings.CutPrefix(r.request, "tcp://"); ok {
		host, port, _ := SplitHost(hostPort)
		request, err := Connection(host, port)
		if err != nil {
			t.Fatal(err)
		}
		return request
	}
	header := map[string][]string{}
	if name, value, ok := strings.Cut(r.header, ": "); ok {
		header[name] = []string{value}
	}
	method, url, _ := strings.Cut(r.request, " ")
	request, err := Canonical(method, url, header)
	if err != nil {
		t.Fatal(err)
	}
	return request
}

// summary is the class, followed by each other field that is set.
func summary(v Verdict) string {
	words := []string{string(v.Class)}
	add := func(set bool, word string) {
		if set {
			words = append(words, word)
		}
	}
	add(v.Class == Write || v.Approvers != 0, fmt.Sprint(v.Approvers))
	add(v.Secret != "", v.Secret)
	add(v.API != "", v.API)
	add(v.Opaque, "opaque")
	add(v.DryRun != nil, "dry-run")
	add(v.Malformed, "malformed")
	add(v.ByPolicy, "policy")
	return strings.Join(words, " ")
}

// judgeRows acts as the gate does: Judge sees a body only if NeedsBody asks for it.
func judgeRows(t *testing.T, grants string, rows ...row) {
	t.Helper()
	task := setOf(t, grants)
	for _, row := range rows {
		var policy *Set
		if row.policy != "" {
			policy = setOf(t, strings.TrimPrefix(row.policy, "-"))
		}
		r := row.build(t)
		if NeedsBody(task, policy, r) {
			r.Body, r.BodyCut = []byte(row.body), row.cut
		}
		v := Judge(task, policy, r)
		if got := summary(v); got != row.want || v.Reason == "" || !strings.Contains(v.Reason+" / "+v.Rule, row.reason) {
			t.Errorf("%s %.60q under %q, policy %q:\n got %s: %s / %s\nwant %s: %s", row.request,
				row.body, grants, row.policy, got, v.Reason, v.Rule, row.want, row.reason)
		}
		suggested := "none"
		if v.Suggest != nil {
			suggested = strings.ReplaceAll(v.Suggest.YAML(), "\n  ", " + ")[2:]
		}
		if row.suggest != "" && suggested != row.suggest {
			t.Errorf("%s: suggested %s, want %s", row.request, suggested, row.suggest)
		}
	}
}

func wantError(t *testing.T, input string, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("%.100q: got %v, want an error with %q", input, err, part)
	}
}
