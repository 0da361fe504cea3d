package e2e

import (
	"testing"
)

func TestFirst(t *testing.T) {
	t.Parallel()
	u := newUpstream(t, nil, "a.test")
	n := newNode(t, u.hosts)
	equal(t, "out", n.ok(sh("curl -sS https://a.test/x", "--read", "https://a.test/**")...), "GET /x #1")
}
