package grant

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func TestTheStrictestGenerationHolds(t *testing.T) {
	const all = "read: https://a.test/** | write: https://a.test/**"
	for _, c := range []struct{ child, parent, root, policy, request, want, reason string }{
		{all, all, all, "", "GET https://a.test/x", "read", ""},
		{all, all, "read: https://a.test/y", "", "GET https://a.test/x", "deny", "a task that started this one"},
		{all, all + " | deny: https://a.test/x", all, "", "GET https://a.test/x", "deny", "denied by a line of the grants of a task"},
		{"read: https://a.test/y", all, all, "", "GET https://a.test/x", "deny", "the task's grants"},
		{"read: POST https://a.test/x", all, all, "", "POST https://a.test/x", "write 1", ""},
		{all, all, "write: https://a.test/x + approvers: 3", "", "POST https://a.test/x", "write 3", "started this one"},
		{all, all, all, "write: https://a.test/x + approvers: 0", "POST https://a.test/x", "write 0", ""},
		{all, "write: https://a.test/x + approvers: 1", all, "write: https://a.test/x + approvers: 0", "POST https://a.test/x", "write 1", ""},
		{"read: https://a.test/x + secret: T", "read: https://a.test/x + secret: T", all, "", "GET https://a.test/x", "deny", "the secret T"},
		{all, "read: https://a.test/x + secret: T", "read: https://a.test/x + secret: T", "", "GET https://a.test/x", "read", ""},
		{"write: https://a.test/** + api: kubernetes", all, all, "", "POST https://a.test/api/v1/namespaces/a/pods", "write 1", ""},
		{"tcp: a.test:22", "tcp: a.test:22", all, "", "tcp://a.test:22", "deny", "started this one"},
		{all, all, all, "read: https://b.test/", "GET https://a.test/x", "deny policy", ""},
	} {
		var policy *Set
		if c.policy != "" {
			policy = setOf(t, c.policy)
		}
		v := Judge(setOf(t, c.child), policy, row{request: c.request}.build(t), setOf(t, c.parent), setOf(t, c.root))
		if summary(v) != c.want || !strings.Contains(v.Reason, c.reason) {
			t.Errorf("%+v: got %s: %s", c, summary(v), v.Reason)
		}
	}
}

func TestLimitsOfEverySideAddUp(t *testing.T) {
	const line = "write: https://a.test/x + rate: 1/m + supersede: k"
	v := Judge(setOf(t, line+" + expire: 1h"), setOf(t, line), row{request: "POST https://a.test/x"}.build(t), setOf(t, line+" + expire: 1m"))
	sides := []Side{{}, {Policy: true}, {Generation: 1}}
	if v.Expire != time.Minute || !slices.EqualFunc(v.Rates, sides, func(r Rate, s Side) bool { return r.Side == s }) ||
		!slices.EqualFunc(v.Supersedes, sides, func(k Supersede, s Side) bool { return k == Supersede{"k", s} }) {
		t.Errorf("got %+v", v)
	}
}

func TestAnAncestorCanAskForTheBody(t *testing.T) {
	child, r := setOf(t, "write: https://a.test/q"), row{request: "POST https://a.test/q", header: "Content-Type: application/json"}.build(t)
	if NeedsBody(child, nil, r) || !NeedsBody(child, nil, r, setOf(t, "read: https://a.test/q + api: graphql")) {
		t.Error("only the ancestor's line is judged by the body")
	}
}
