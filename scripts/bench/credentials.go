package main

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/hutch/hutch/scripts/internal/must"
)

// signing uploads from a guest to a server that checks the hash which the node has signed.
func (b *bench) signing() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		hash := sha256.New()
		size, _ := io.Copy(hash, r.Body)
		if strings.Contains(r.Header.Get("Authorization"), "Credential=BENCH/") && r.Header.Get("X-Amz-Content-Sha256") == fmt.Sprintf("%x", hash.Sum(nil)) {
			fmt.Fprint(w, size)
		}
	}))
	defer server.Close()
	n := b.freshNode(fmt.Sprintf(`hosts: {s3.test: {address: %q, plain_http: true}}
secrets: {KEY: {command: "echo BENCH:%s", aws: true, hosts: [s3.test]}}
preapproved: [{write: "http://s3.test/**", approvers: 0}]
limits: {write_body: 2GiB}`, server.Listener.Addr(), token))
	upload := func(size int) {
		script := fmt.Sprintf("truncate -s %d zeros && curl -sS -T zeros http://s3.test/bucket/key", size)
		if got := b.Run("run", "--write", "http://s3.test/**", "--api", "s3.test=aws", "--secret", "KEY", "--", "sh", "-c", script); got != fmt.Sprint(size) {
			must.Failf("the server took %q of %d bytes", got, size)
		}
	}
	upload(1)
	before := n.settledMemory()
	took := timed(func() { upload(gibibyte) })
	growth := n.memory("VmHWM") - before
	b.Run("prune", "--tasks")
	b.report("Node's peak growth, signing a 1 GiB upload", fmt.Sprintf("%s (%.0f MiB/s)", mib(growth), 1024/took.Seconds()), "before it: "+mib(before),
		"< 10 MiB", growth < 10*mebibyte)
}

// idleCredentials has one line and one secret of each kind, beside as many for plain tokens.
func (b *bench) idleCredentials() {
	const plain = `secrets: {A: {file: a, hosts: [a.test]}, B: {file: a, hosts: [b.test]}}
policy: [{write: "https://a.test/**", secret: A}, {read: "https://b.test/**", secret: B}, {write: "https://c.test/**"}, {read: "https://d.test/**"}]`
	const every = `secrets: {A: {file: a, aws: true, hosts: [a.test]},
  B: {oauth2: {token_url: "https://b.test/", client_id: a, client_secret: A}, hosts: [b.test]}}
policy: [{write: "https://a.test/**", api: aws, secret: A}, {read: "https://b.test/**", secret: B}, {write: "postgres://a@c.test/a"},
  {read: "https://d.test/**", api: openai, tokens: 1M/d}]`
	var with, without []int64
	for range 5 {
		without, with = append(without, b.freshNode(plain).settledMemory()), append(with, b.freshNode(every).settledMemory())
	}
	growth := median(with) - median(without)
	b.report("What AWS, OAuth2, a database and a budget add to an idle node", mib(growth),
		"with plain tokens: "+mib(median(without)), "<= 0.5 MiB", growth <= mebibyte/2)
}
