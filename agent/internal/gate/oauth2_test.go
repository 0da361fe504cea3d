package gate

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hutch/hutch/agent/internal/secret"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
)

// loginServer gives a new refresh token with each access token, and takes each one once. Its errors repeat what it was sent.
type loginServer struct {
	mu     sync.Mutex
	issued int
}

func (s *loginServer) serve(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	_, password, _ := r.BasicAuth()
	wanted := marker
	if s.issued > 0 {
		wanted = fmt.Sprint(marker, s.issued)
	}
	switch {
	case r.FormValue("scope") != "a b":
		w.WriteHeader(http.StatusTeapot)
	case r.FormValue("grant_type") == "refresh_token" && r.FormValue("refresh_token") != wanted:
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprintf(w, `{"error":"invalid_grant","error_description":%q}`, r.FormValue("refresh_token"))
	case r.FormValue("grant_type") == "client_credentials" && password != url.QueryEscape(marker):
		w.WriteHeader(http.StatusUnauthorized)
		fmt.Fprintf(w, `{"error":"invalid_client","error_description":%q}`, password)
	default:
		s.issued++
		fmt.Fprintf(w, `{"access_token":"%s-access-%d","token_type":"Bearer","expires_in":3600,"refresh_token":"%[1]s%[2]d"}`, marker, s.issued)
	}
}

// withOAuth2 has an API that repeats the token, and refuses it on /expired.
func withOAuth2(t *testing.T, keys string) (*node, *guest, *upstream) {
	n := newNode(t)
	n.https("login.test", new(loginServer).serve)
	service := n.https("api.test", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/expired" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, r.Header.Get("Authorization"))
	})
	n.bind(api.Binding{Host: "login.test"})
	n.configure("secrets: {API: {hosts: [api.test], oauth2: {token_url: 'https://login.test/token', client_id: me, scopes: [a, b], " + keys + "}}}")
	return n, n.run("read: https://api.test/** + secret: API"), service
}

func TestAnAccessTokenIsFetchedOnceBlankedAndRenewed(t *testing.T) {
	n, g, service := withOAuth2(t, "client_secret: TOKEN")
	for _, p := range []*pending{g.start("GET https://api.test/", ""), g.start("GET https://api.test/", "")} {
		equal(t, "the reply", strings.Trim(p.answer().is(200).body, "*"), "Bearer ")
	}
	equal(t, "the token", service.last().Header.Get("Authorization"), "Bearer "+marker+"-access-1")
	for deadline := time.Now().Add(hangTimeout); strings.HasSuffix(service.last().Header.Get("Authorization"), "1") && time.Now().Before(deadline); {
		g.do("GET https://api.test/expired", "").is(401)
		time.Sleep(50 * time.Millisecond)
	}
	equal(t, "the logins in the log", len(n.records(audit.Login)), 2)

	check(n.Secrets.Set(api.Secret{Name: "TOKEN", Value: marker + "-wrong", Hosts: []api.Binding{{Host: "login.test"}}}))
	for range 3 {
		g.do("GET https://api.test/", "").is(503, "secret API", "does not accept its client_id and client_secret")
	}
	equal(t, "the logins, since a failure is kept for a while", len(n.records(audit.Login)), 4) // in each of the two ways to send the secret
}

func TestARotatedRefreshTokenOutlastsARestart(t *testing.T) {
	n, g, service := withOAuth2(t, "refresh_token: TOKEN")
	restart := func() {
		g.awaitWaits(0)
		n.Secrets = must(secret.Open(filepath.Join(n.dir, "secrets.json")))
	}
	g.do("GET https://api.test/", "").is(200)
	restart()
	n.bind(api.Binding{Host: "login.test"}) // as a deployment sends the first one again
	g.do("GET https://api.test/", "").is(200)
	equal(t, "the token", service.last().Header.Get("Authorization"), "Bearer "+marker+"-access-2")
	contains(t, n.Secrets.Blanker(n.cfg.Load()).String(marker+"2 "+marker+"-access-2"), "* *")

	onTrial := []api.Secret{{Name: "TOKEN", Value: marker + "2", Hosts: []api.Binding{{Host: "login.test"}}}}
	check(n.Secrets.Replace(onTrial))
	g.do("GET https://api.test/", "").is(200)
	contains(t, string(must(os.ReadFile(filepath.Join(n.dir, "secrets.json")))), fmt.Sprintf("%x", sha256.Sum256([]byte(marker)))) // for a rollback
	check(n.Secrets.DropSpareTokens(n.cfg.Load()))
	equal(t, "the rotated tokens after the trial", strings.Count(string(must(os.ReadFile(filepath.Join(n.dir, "secrets.json")))), "replaces"), 1)

	check(n.Secrets.Set(api.Secret{Name: "TOKEN", Value: marker + "-old", Hosts: []api.Binding{{Host: "login.test"}}}))
	g.do("GET https://api.test/", "").is(503, "refresh token has expired or been revoked", "hutch secret set TOKEN")
}

func TestARefreshTokenIsNotSentAgainAfterAServersFault(t *testing.T) {
	n := newNode(t)
	login := n.https("login.test", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
	n.bind(api.Binding{Host: "login.test"})
	n.configure("secrets: {API: {hosts: [api.test], oauth2: {token_url: 'https://login.test/', client_id: me, client_secret: TOKEN, refresh_token: TOKEN}}}")
	n.run("read: https://api.test/** + secret: API").do("GET https://api.test/", "").is(503, "answered 502")
	equal(t, "the requests", len(login.requests()), 1)
}

func TestAValueInThePlaceOfASecretsNameIsNotRepeated(t *testing.T) {
	_, g, _ := withOAuth2(t, "client_secret: pasted0value")
	if refusal := g.do("GET https://api.test/", "").is(503, "must name a secret that is bound to login.test"); strings.Contains(refusal.body, "pasted") {
		t.Error(refusal.body)
	}
}
