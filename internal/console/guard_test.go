package console

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/hutch/hutch/internal/console/consoletest"
	"github.com/hutch/hutch/internal/testpeer"
)

func TestNothingListensUnlessItIsWanted(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	if site, err := r.adjust(); site != nil || err != nil {
		t.Fatalf("an idle node has %v, %v", site, err)
	}
	ann := r.pair("ann")
	consoletest.Eventually(t, "the node may idle", func() bool { return r.holds.Load() == 0 })
	r.backend.propose("https://a.test/")
	consoletest.Eventually(t, "a proposal keeps the node up", func() bool { return r.holds.Load() == 1 })

	devices, _ := r.Devices()
	must(t, r.Revoke(devices[0].ID, "ann"))
	if site, _ := r.adjust(); site == nil {
		t.Fatal("it closed before the page could hear why")
	}
	ann.Ask("api/changes", nil).Is(t, 401)
	r.later(revokeGrace)
	if site, _ := r.adjust(); site != nil {
		t.Fatal("it listens with no browser paired")
	}
	r.configure(`listen: "127.0.0.1:0"`)
	r.reconfigured.Raise() // as the file's watcher does, where the machine has one to spare
	consoletest.Eventually(t, "the new settings apply", func() bool { return r.site.Load() != nil })
}

func TestALinkPairsOnceAndUntilRevoked(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	phone, late := r.pair("ann"), r.invite("ann")
	late.Ask("api/pair", map[string]string{"token": phone.Token}).Is(t, 401, "has been used")
	late.Ask("api/pair", map[string]string{"token": ""}).Is(t, 401)
	r.later(linkLife)
	late.Ask("api/pair", map[string]string{"token": late.Token}).Is(t, 401, "expired")
	for _, route := range routes[1:] {
		method, path, _ := strings.Cut(route.pattern, " /")
		late.Ask(path, map[string]any{http.MethodPost: struct{}{}}[method]).Is(t, 401)
	}
	phone.Ask("api/session", nil, "Hutch-Proof", "").Is(t, 401) // as a server on another port would have the cookie

	r.stop()
	r.start()
	site, err := r.adjust()
	must(t, err)
	phone.Base = site.url // another test may have taken its port meanwhile
	cookie := phone.Ask("api/session", nil).Is(t, 200, `"person":"ann"`).Header.Get("Set-Cookie")
	stored, _ := os.ReadFile(r.pairings.path)
	value := strings.FieldsFunc(cookie, func(r rune) bool { return r == '=' || r == ';' })[1]
	if !strings.Contains(cookie, "HttpOnly; SameSite=Strict") || strings.Contains(string(stored), value) || strings.Contains(string(stored), phone.Proof) {
		t.Errorf("the cookie is %s, and the file has %s", cookie, stored)
	}

	other := r.pair("ann")
	devices, _ := r.Devices()
	must(t, r.Revoke(devices[0].ID, "root"))
	phone.Ask("api/session", nil).Is(t, 401)
	other.Ask("api/audit?kind=config", nil).Is(t, 200, "pair browser "+devices[0].ID, "revoke browser "+devices[0].ID)
}

func TestABrowserHasItsPersonsRolesOfTheMoment(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.roles.Store("bob", []string{roleApprove})
	bob := r.pair("bob")
	bob.Ask("api/proposals", nil).Is(t, 200)
	bob.Ask("api/audit.csv", nil).Is(t, 403, "lacks the role admin")
	r.roles.Store("bob", []string{roleRun})
	bob.Ask("api/act", Action{Kind: "decide"}).Is(t, 403, "lacks the role approve")
}

func TestOtherNamesAndOtherSitesAreRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, `listen: "127.0.0.1:0", public_url: "https://pi.test/hutch"`)
	ann, p := r.pair("ann"), r.backend.propose("https://a.test/")
	approve := Action{Kind: "decide", Decision: p.Decide("approve", "")}
	for status, headers := range map[int][][]string{
		421: {{"Host", "rebound.test"}, {"Host", "pi.test.rebound.test"}},
		403: {
			{"Origin", "https://other.test"}, {"Origin", "null"}, {"Origin", "http://pi.test"},
			{"Sec-Fetch-Site", "same-site"}, {"Sec-Fetch-Site", "cross-site"},
		},
		400: {{"Content-Type", "text/plain"}},
	} {
		for _, header := range headers {
			ann.Ask("api/act", approve, header...).Is(t, status)
		}
	}
	ann.Ask("api/proposal?id="+p.ID, nil).Is(t, 200, `"state":"pending"`)
	ann.Ask("api/act", approve, "Origin", "https://pi.test").Is(t, 200, `"state":"approved"`)

	for _, path := range []string{"", "hutch", "hutch/"} {
		page := ann.Ask(path, nil, "Host", "pi.test", "Sec-Fetch-Site", "cross-site").Is(t, 200, "<title>")
		if policy := page.Header.Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("the policy is %q", policy)
		}
	}
}

func TestTLSAndTheMetricsToken(t *testing.T) {
	t.Parallel()
	server, ca, err := testpeer.NewTLSServer(nil, "pi.test")
	must(t, err)
	server.Close()
	key, _ := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	r := newRig(t, `listen: "127.0.0.1:0", tls: {cert: cert.pem, key: key.pem}`)
	if _, err := r.Link(0, "ann"); err == nil || !strings.Contains(err.Error(), "cert.pem") {
		t.Errorf("without a certificate: %v", err)
	}
	path := r.dir.Path
	must(t, errors.Join(os.WriteFile(path("cert.pem"), ca, 0o600), os.WriteFile(path("token"), []byte("t0ken\r\n"), 0o600),
		os.WriteFile(path("key.pem"), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600)))
	v, roots := r.invite("ann"), x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	v.Base, v.Client.Transport = "https"+v.Base[len("http"):], &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: "pi.test"}}
	if site := r.site.Load(); !strings.HasPrefix(site.url, "https://pi.test:") {
		t.Errorf("its links start %s", site.url)
	}
	if cookie := v.Ask("api/pair", map[string]string{"token": v.Token}).Is(t, 200).Header.Get("Set-Cookie"); !strings.Contains(cookie, "Secure") {
		t.Errorf("the cookie is %s", cookie)
	}
	v.Ask("api/session", nil).Is(t, 200)
	v.Ask("metrics", nil).Is(t, 401)

	r.configure(`listen: "127.0.0.1:0", tls: {cert: cert.pem, key: key.pem}, metrics_token_file: token`)
	_, err = r.adjust()
	must(t, err)
	v.Ask("metrics", nil, "Authorization", "Bearer wrong").Is(t, 401)
	v.Ask("metrics", nil, "Authorization", "Bearer t0ken").Is(t, 200, "hutch_healthy 1")
}
