package e2e

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/net/websocket"
)

const marker = "marker-5ecret-0123456789"

// holders returns the files of a node, its VMs' saved memory aside, that have the marker.
func holders(n *node) (names []string) {
	must(n.t, filepath.WalkDir(n.home, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == "templates" {
			return fs.SkipDir
		}
		if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(marker)) {
			names = append(names, entry.Name())
		}
		return nil
	}))
	return names
}

func TestReadsFlowWithASecretThatTheGuestNeverSees(t *testing.T) {
	t.Parallel()
	u := newUpstream(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/pub/away" {
			http.Redirect(w, r, "https://b.test/landed", http.StatusFound)
			return
		}
		fmt.Fprintf(w, "%s %s [%s]\n", r.Host, r.RequestURI, r.Header.Get("Authorization"))
	}), "a.test", "b.test")
	n := newNode(t, u.hosts)
	n.setSecret("TOKEN", marker+"\r\n", "--host", "a.test")

	r := n.run(sh(`echo $TOKEN; ls /sys/class/net
		curl -sS https://a.test/pub/@scope%2fname
		env -i curl -sSL https://a.test/pub/away
		curl -sS -H 'Host: b.test' https://a.test/pub/other
		curl -sS --path-as-is -o /dev/null -w '%{http_code}\n' https://a.test/pub/../private
		curl -sS -o /dev/null -w '%{http_code}\n' https://a.test/private
		curl -sS -o /dev/null -w '%{http_code}\n' -X DELETE https://a.test/pub/x
		curl -sS -o /dev/null -w '%{http_code}\n' 'http://[2001:db8::1]:8080/x'
		printf 'POST /pub/x HTTP/1.1\r\nHost: a.test\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab' | nc a.test 80 | head -n 1`,
		"--read", "https://a.test/pub/**", "--read", "https://b.test/**", "--secret", "TOKEN")...)
	equal(t, "output", r.stdout, `hutch-holds-this-secret
lo
a.test /pub/@scope%2fname [Bearer ************************]
b.test /landed []
b.test /pub/other []
400
403
403
403
HTTP/1.1 400 Bad Request`+"\r\n")
	contains(t, r.stderr, "grants:\n  - read: https://a.test/private\n    secret: TOKEN\n  - write: DELETE https://a.test/pub/x\n    secret: TOKEN\n")

	seen := u.requests("")
	equal(t, "requests that arrived", len(seen), 4)
	if !t.Failed() {
		equal(t, "the upstream's credential", seen[0].header.Get("Authorization"), "Bearer "+marker)
		equal(t, "the upstream's protocol", seen[0].proto, "HTTP/2.0")
		first := n.audit("request")[0]
		equal(t, "record", fmt.Sprintln(first.Method, first.URL, first.Verdict, first.Rule, first.Status),
			"GET https://a.test/pub/@scope%2fname read read: https://a.test/pub/** 200\n")
	}
	equal(t, "files with the secret", fmt.Sprint(holders(n)), "[secrets.json secrets.json.spare]")

	// The lines that were printed do allow it.
	hints := r.stderr[strings.Index(r.stderr, "grants:"):]
	contains(t, n.ok("run", n.file("again.yaml", hints+"steps: [{run: 'curl -sS https://a.test/private'}]")), "a.test /private [Bearer *")
}

func TestAWriteWaitsForAPersonAndGoesOnce(t *testing.T) {
	t.Parallel()
	u := newUpstream(t, nil, "a.test")
	n := newNode(t, u.hosts)
	id := n.ok(sh(`curl -sS -d first https://a.test/yes; curl -sS -d second https://a.test/no; curl -sS -d third https://a.test/never`,
		"-d", "--write", "POST https://a.test/*")...)

	p := n.awaitProposal(id, "pending")
	equal(t, "proposal", fmt.Sprintln(p.Method, p.URL, strings.TrimSpace(p.Preview), len(p.Digest)), "POST https://a.test/yes first 64\n")
	equal(t, "requests before approval", len(u.requests("")), 0)
	n.fails(1, []string{"approve", p.ID, "--digest", "another"}, "not what the decision names")
	contains(t, n.ok("approve", p.ID), "sent", "200")
	n.fails(1, []string{"approve", p.ID}, "it is sent")

	n.ok("deny", n.awaitProposal(id, "pending").ID, "--reason", "not on a Friday")
	last := n.awaitProposal(id, "pending")
	n.ok("cancel", id)
	n.fails(1, []string{"approve", last.ID}, "it is withdrawn")
	contains(t, n.ok("logs", id), "POST /yes #1", "not on a Friday")
	equal(t, "open proposals", n.ok("proposals", "--json"), "[]")
	if writes := u.requests(""); len(writes) != 1 || writes[0].body != "first" {
		t.Errorf("the upstream got %+v", writes)
	}
}

func TestAKilledNodeLeavesNoVMAndLosesNoProposal(t *testing.T) {
	t.Parallel()
	u := newUpstream(t, nil, "a.test")
	n := newNode(t, u.hosts)
	n.env = []string{"LENT=" + marker}
	id := n.ok(sh(`curl -sS -d "$LENT" https://a.test/w`, "-d", "--write", "https://a.test/**", "--secret", "LENT@a.test")...)
	n.env = nil
	p := n.awaitProposal(id, "pending")
	equal(t, "VMs", len(n.vms()), 1)
	n.kill()
	eventually(t, "QEMU is gone", func() bool { return len(n.vms()) == 0 })
	equal(t, "files with the lent secret", fmt.Sprint(holders(n)), "[]")

	n.start()
	contains(t, n.ok("approve", p.ID), "approved", "hutch secret lend")
	equal(t, "requests without the secret", len(u.requests("")), 0)
	n.env = []string{"LENT=" + marker}
	n.ok("secret", "lend", id, "LENT@a.test")
	n.ok("wait", id)
	equal(t, "proposals", len(n.proposals()), 1)
	equal(t, "gaps in the log", len(n.audit("gap")), 1)
	if writes := u.requests(""); len(writes) != 1 || writes[0].header.Get("Authorization") != "Bearer "+marker || writes[0].body != "hutch-holds-this-secret" {
		t.Errorf("the upstream got %+v", writes)
	}
}

func TestEventsStreamAndAnAbortIsAnError(t *testing.T) {
	t.Parallel()
	heard := make(chan struct{})
	u := newUpstream(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/heard" {
			close(heard)
			return
		}
		fmt.Fprint(w, "data: one\n")
		w.(http.Flusher).Flush()
		select {
		case <-heard: // only a client that has the first event says so
		case <-r.Context().Done():
		}
		panic(http.ErrAbortHandler)
	}), "a.test")
	n := newNode(t, u.hosts)
	contains(t, n.ok(sh(`(curl -sN https://a.test/events || echo "curl failed") | (read -r event; echo "$event"; curl -sS https://a.test/heard; cat)`,
		"--read", "https://a.test/**")...), "data: one\ncurl failed")
}

func TestThePolicyAndAddedGrantsApplyToARunningTask(t *testing.T) {
	t.Parallel()
	u := newUpstream(t, nil, "a.test")
	n := newNode(t, u.hosts+"policy: [{read: 'https://a.test/ok/**'}]")
	id := n.ok(sh("sleep 999", "-d", "--read", "https://a.test/ok/1", "--read", "https://a.test/other")...)
	get := func(path string) string { return n.ok("exec", id, "--", "curl", "-sS", "https://a.test"+path) }
	contains(t, get("/ok/1"), "GET /ok/1")
	contains(t, get("/other"), `"add_to":"policy"`)
	contains(t, get("/ok/2"), `"add_to":"grants"`)

	n.fails(1, []string{"grant", id, "--write", "https://a.test/ok/2"}, "policy")
	n.ok("grant", id, "--read", "https://a.test/ok/2")
	n.ok("grant", id, "--read", "https://a.test/ok/3", "--for", "1ms")
	contains(t, get("/ok/2"), "GET /ok/2")
	contains(t, get("/ok/3"), "refused")

	n.file("audit.jsonl", n.ok("audit", "export"))
	n.ok("policy", "test", "--replay", "audit.jsonl")
	n.file("new.yaml", "policy: [{read: 'https://a.test/ok/2'}, {read: 'https://a.test/other'}]")
	r := n.run("policy", "test", "--replay", "audit.jsonl", "--config", "new.yaml")
	equal(t, "exit code", r.code, 1)
	contains(t, strings.Join(strings.Fields(r.stdout), " "), "read deny GET https://a.test/ok/1", "deny read GET https://a.test/other")
	contains(t, n.ok("policy", "test", "https://a.test/ok/9"), "read")
	n.fails(1, []string{"policy", "test", "post", "https://a.test/ok/9"}, "deny", "write: POST https://a.test/ok/9")

	n.configure(u.hosts + "policy: []")
	contains(t, get("/ok/1"), `"add_to":"policy"`)
}

func TestDevicesOnTheLAN(t *testing.T) {
	t.Parallel()
	u := newUpstream(t, nil, "not-its-name.test")
	echo, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer echo.Close()
	go func() {
		if conn, err := echo.Accept(); err == nil {
			fmt.Fprintln(conn, "the server speaks first")
			_, _ = io.Copy(conn, conn)
			conn.Close()
		}
	}()
	n := newNode(t, "# mine")
	contains(t, n.run("host", "add", "camera.test", u.address, "--pin", "now").stderr, "pinned sha256:")
	n.ok("host", "add", "192.0.2.7", "--address", echo.Addr().String())
	contains(t, readFile(t, n.home+"/hutch.yaml"), "# mine", "camera.test")

	id := n.ok(sh("curl -sS https://camera.test:8443/shot; echo ping | nc 192.0.2.7 5432",
		"-d", "--read", "https://camera.test:8443/**", "--tcp", "192.0.2.7:5432")...)
	p := n.awaitProposal(id, "pending")
	equal(t, "proposal", p.Method+" "+p.URL, "CONNECT tcp://192.0.2.7:5432")
	n.ok("approve", p.ID)
	n.ok("wait", id)
	equal(t, "output", n.ok("logs", id), "GET /shot #1\nthe server speaks first\nping")
	counted := n.audit("connection")[0]
	equal(t, "bytes", fmt.Sprint(counted.Sent, counted.Received), "5 29")
}

func TestAnExportVerifiesElsewhereUnlessItWasTouched(t *testing.T) {
	t.Parallel()
	n := stoppedNode(t, "")
	n.start()
	n.ok("host", "add", "a.test", "192.0.2.1")
	early := n.ok("audit", "export")
	n.ok("host", "rm", "a.test")
	export, kept := n.ok("audit", "export"), n.file("kept", n.ok("audit", "checkpoint"))

	contains(t, n.ok("audit", "verify", n.file("whole", export), "--checkpoint", kept), "verified: 3 records")
	n.fails(1, []string{"audit", "verify", n.file("changed", strings.Replace(export, "192.0.2.1", "192.0.2.2", 1))}, "was changed")
	n.fails(1, []string{"audit", "verify", n.file("early", early), "--checkpoint", kept}, "was cut")
}

func TestAWebSocketIsParkedAndThenOpened(t *testing.T) {
	t.Parallel()
	echo := httptest.NewServer(websocket.Server{Handler: func(conn *websocket.Conn) { _, _ = io.Copy(conn, conn) }})
	defer echo.Close()
	n := newNode(t, fmt.Sprintf("approvals: {hold: 0}\nhosts: {a.test: {address: %q}}", echo.Listener.Addr()))
	n.seed("python")
	id := n.ok("run", "-d", "--image", "python", "--websocket", "ws://a.test/live", "--", "python3", "-c", `import socket
s = socket.create_connection(("a.test", 80)).makefile("rwb", 0)
s.write(b"GET /live HTTP/1.1\r\nHost: a.test\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
        b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n")
print(s.readline().decode().strip())
while s.readline().strip(): pass
s.write(b"\x81\x84\0\0\0\0ping")
print(b"".join(s.read(1) for _ in range(6))[2:].decode())`)
	n.awaitState(id, "parked")
	n.ok("approve", n.awaitProposal(id, "pending").ID)
	n.ok("wait", id)
	equal(t, "output", n.ok("logs", id), "HTTP/1.1 101 Switching Protocols\nping")
	equal(t, "proposals", len(n.proposals()), 1)
	counted := n.audit("connection")[0]
	equal(t, "bytes sent", counted.Sent, 10)
}
