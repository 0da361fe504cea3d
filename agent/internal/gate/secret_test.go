package gate

import (
	"compress/gzip"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/agent/internal/secret"
	"github.com/hutch/hutch/internal/api"
)

var blanked = strings.Repeat("*", len(marker))

func TestEachHostGetsTheSecretInItsOwnForm(t *testing.T) {
	n := newNode(t)
	reflect := func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header) }
	bearer, header, basic := n.https("bearer.test", reflect), n.https("header.test", reflect), n.https("basic.test", reflect)
	unbound := n.https("unbound.test", reflect)
	n.bind(api.Binding{Host: "bearer.test"}, api.Binding{Host: "header.test", Header: "X-Key"}, api.Binding{Host: "basic.test", Basic: "ada"})
	g := n.run("read: https://*.test/** + secret: TOKEN", "write: https://*.test/** + secret: TOKEN")
	own := []string{"Authorization: Bearer mine", "Cookie: mine", "X-Note: " + secret.Dummy}

	g.do("GET https://bearer.test/", "", own...).is(200, "Bearer "+blanked, secret.Dummy)
	equal(t, "bearer", bearer.last().Header.Get("Authorization")+bearer.last().Header.Get("Cookie"), "Bearer "+marker)
	g.do("GET https://header.test/", "", own...).is(200, "X-Key:["+blanked)
	equal(t, "header", header.last().Header.Get("X-Key")+header.last().Header.Get("Authorization"), marker)
	g.do("GET https://basic.test/", "", own...).is(200, "Basic "+blanked)
	equal(t, "basic", basic.last().Header.Get("Authorization"), "Basic "+base64.StdEncoding.EncodeToString([]byte("ada:"+marker)))

	g.do("GET https://unbound.test/", "").is(403, "not bound")
	g.do("POST https://unbound.test/", "").is(403, "not bound")
	n.run("read: https://unbound.test/** + secret: OTHER").do("GET https://unbound.test/", "").is(503, "hutch secret set OTHER")
	equal(t, "unbound.test got", unbound.log(), "")
}

func TestNoSecretGoesInClearUnlessTheOwnerAllowsIt(t *testing.T) {
	n := newNode(t)
	device := n.plain(echo)
	n.list("a.test", device.address, "")
	n.list("lamp.test", device.address, "plain_http: true")
	n.bind(api.Binding{Host: "a.test"}, api.Binding{Host: "lamp.test"})
	g := n.run("read: http://*.test/** + secret: TOKEN", "write: http://*.test/** + secret: TOKEN")
	g.do("GET http://a.test/", "").is(403, "--plain-http")
	g.do("POST http://a.test/", "").is(403, "--plain-http")
	equal(t, "sent", device.log(), "")
	n.run("read: http://a.test/**").do("GET http://a.test/", "").is(200)
	equal(t, "without a secret", device.last().Header.Get("Authorization"), "")
	g.do("GET http://lamp.test/", "").is(200)
	equal(t, "allowed", device.last().Header.Get("Authorization"), "Bearer "+marker)
}

func TestRedirectsAreLeftToTheClient(t *testing.T) {
	n := newNode(t)
	n.https("a.test", http.RedirectHandler("https://b.test/", http.StatusTemporaryRedirect).ServeHTTP)
	b := n.https("b.test", echo)
	n.bind(api.Binding{Host: "a.test"})
	g := n.run("read: https://a.test/** + secret: TOKEN", "write: https://a.test/** + secret: TOKEN", "read: https://b.test/**")
	write := g.start("POST https://a.test/", "x")
	n.decide(n.asking(), api.Approve)
	write.answer().is(307)
	location := g.do("GET https://a.test/", "").is(307).header.Get("Location")
	equal(t, "b.test got", b.log(), "")
	g.do("GET "+location, "").is(200)
	equal(t, "its headers", len(b.last().Header), 0)
}

// leak repeats the marker wherever a reply can hold it, a byte at a time.
func leak(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Echo", marker)
	w.Header().Set("Set-Cookie", "session=1")
	w.Header().Set("Trailer", "X-Late")
	body, push := io.Writer(w), func() error { return nil }
	if encoding := r.URL.Query().Get("as"); encoding != "" {
		w.Header().Set("Content-Encoding", encoding)
		zipper := gzip.NewWriter(w)
		defer zipper.Close()
		body, push = zipper, zipper.Flush
	}
	for _, b := range []byte("<" + marker + ">") {
		_, _ = body.Write([]byte{b})
		_ = push()
		flush(w, "")
	}
	w.Header().Set("X-Late", marker)
	w.Header().Set(http.TrailerPrefix+"Set-Cookie", "late=1")
}

func TestAnEchoedSecretIsBlanked(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol func(*httptest.Server)) {
		n := newNode(t)
		a := n.https("a.test", leak, protocol)
		n.bind(api.Binding{Host: "a.test"})
		n.configure(policy("read: https://a.test/** + secret: TOKEN", "write: https://a.test/** + secret: TOKEN + dry_run: {query: dry=1}"))
		g := n.run("read: https://a.test/key + secret: TOKEN", "read: https://a.test/open", "write: https://a.test/act + secret: TOKEN")
		isClean := func(reply *answer) {
			t.Helper()
			reply.is(200, "<"+blanked+">")
			equal(t, "header and trailer", reply.header.Get("X-Echo")+reply.trailer.Get("X-Late"), blanked+blanked)
			equal(t, "cookies and encoding", reply.header.Get("Set-Cookie")+reply.trailer.Get("Set-Cookie")+reply.header.Get("Content-Encoding"), "")
		}
		for _, query := range []string{"", "?as=gzip"} {
			isClean(g.do("GET https://a.test/key"+query, "", "Accept-Encoding: br, gzip"))
			equal(t, "asked for", a.last().Header.Get("Accept-Encoding"), "gzip")
			write := g.start("POST https://a.test/act"+query, "")
			e := n.asking()
			contains(t, e.Preview, "<"+blanked+">")
			n.decide(e, api.Approve)
			isClean(write.answer())
		}
		g.do("GET https://a.test/open", "").is(200, "<"+blanked+">") // where it was not sent, too
		g.do("GET https://a.test/key?as=br", "").is(502, "cannot be searched for the secret")
	})
}

func TestASecretInABrokenReplyIsBlanked(t *testing.T) {
	n := newNode(t)
	n.https("a.test", func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprintf(conn, "%s\r\n\r\n", marker)
	}, http1)
	n.bind(api.Binding{Host: "a.test"})
	n.run("read: https://a.test/** + secret: TOKEN").do("GET https://a.test/", "").is(502, blanked)
}

func TestClientCertificate(t *testing.T) {
	n := newNode(t)
	pair := n.unlisted("client.test", echo).TLS.Certificates[0]
	n.https("a.test", func(w http.ResponseWriter, r *http.Request) {
		for _, certificate := range r.TLS.PeerCertificates {
			fmt.Fprint(w, certificate.Subject.CommonName)
		}
	}, func(s *httptest.Server) { s.TLS.ClientAuth = tls.RequestClientCert })
	both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(pair.PrivateKey))})...)
	check(n.Secrets.Set(api.Secret{Name: "CERT", Certificate: api.SecretValue(both), Hosts: []api.Binding{{Host: "a.test"}}}))
	n.run("read: https://a.test/** + secret: CERT").do("GET https://a.test/", "").is(200, "client.test")
	equal(t, "another task's connection", n.run("read: https://a.test/**").do("GET https://a.test/", "").is(200).body, "")
}

func TestARenewedSecretIsUsedAtOnce(t *testing.T) {
	n := newNode(t)
	a := n.https("a.test", echo)
	path := filepath.Join(t.TempDir(), "token")
	g := n.run("read: https://a.test/** + secret: TOKEN")
	for _, source := range []string{"file: " + path, "command: cat " + path + ", refresh: 1ms"} {
		n.configure("secrets:\n  TOKEN: {" + source + ", hosts: [a.test]}\n")
		for _, value := range []string{marker + "1", marker + "2"} {
			check(os.WriteFile(path, []byte(value+"\n"), 0o600))
			for g.do("GET https://a.test/", "").is(200); a.last().Header.Get("Authorization") != "Bearer "+value && !t.Failed(); {
				equal(t, "only a command's may be kept", strings.HasPrefix(source, "command") && len(a.requests()) < 100, true)
				g.do("GET https://a.test/", "").is(200)
			}
		}
	}
}

func TestAWriteWaitsForItsLentSecret(t *testing.T) {
	n := newNode(t)
	a := n.https("a.test", echo)
	n.bind(api.Binding{Host: "a.test"}) // of the same name, and not to be used
	task := n.task("write: https://a.test/** + secret: TOKEN")
	task.Lent = []string{"TOKEN"}
	write := n.boot(task, Ledger{}).start("POST https://a.test/", "x")
	e := n.asking()
	n.decide(e, api.Approve)
	contains(t, n.until(e.ID, func(e *approval.Entry) bool { return e.Reason != "" }).Reason, "give it again")
	n.Secrets.Lend(task.ID, api.Secret{Name: "TOKEN", Value: marker + "lent", Hosts: []api.Binding{{Host: "a.test"}}})
	n.Proposals.Retry()
	write.answer().is(200)
	equal(t, "secret", a.last().Header.Get("Authorization"), "Bearer "+marker+"lent")
}
