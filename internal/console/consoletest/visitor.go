// Package consoletest plays a browser, for tests of the console and of its backends.
package consoletest

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/cookiejar"
	"strings"
	"testing"
	"time"
)

// Visitor is a browser without its pages.
type Visitor struct {
	Client             *http.Client
	Base, Token, Proof string

	t *testing.T
}

// Visit returns a visitor who has a sign-in link, and has not yet used it.
func Visit(t *testing.T, link string) *Visitor {
	jar, _ := cookiejar.New(nil)
	base, token, _ := strings.Cut(link, "#/pair?token=")
	return &Visitor{Client: &http.Client{Jar: jar, Transport: &http.Transport{DisableKeepAlives: true}}, Base: base, Token: token, t: t}
}

// Pair uses the link.
func (v *Visitor) Pair() *Visitor {
	v.Proof = Decode[struct{ Proof string }](v, "api/pair", map[string]string{"token": v.Token}).Proof
	return v
}

// Answer is a whole response.
type Answer struct {
	Status int
	Header http.Header
	Body   string
}

// Ask posts a body, or gets without one. Headers are names and values in turn.
func (v *Visitor) Ask(path string, body any, headers ...string) Answer {
	v.t.Helper()
	method, encoded := http.MethodGet, []byte(nil)
	if body != nil {
		method = http.MethodPost
		encoded, _ = json.Marshal(body)
	}
	request, err := http.NewRequest(method, v.Base+path, bytes.NewReader(encoded))
	must(v.t, err)
	headers = append([]string{"Content-Type", "application/json", "Hutch-Proof", v.Proof}, headers...)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	reply, err := v.Client.Do(request)
	must(v.t, err)
	defer reply.Body.Close()
	content, err := io.ReadAll(reply.Body)
	must(v.t, err)
	return Answer{reply.StatusCode, reply.Header, string(content)}
}

// Is checks the status, and that the body has each of the parts.
func (a Answer) Is(t *testing.T, status int, parts ...string) Answer {
	t.Helper()
	if a.Status != status {
		t.Fatalf("got %d, want %d: %s", a.Status, status, a.Body)
	}
	for _, part := range parts {
		if !strings.Contains(a.Body, part) {
			t.Errorf("no %q in: %s", part, a.Body)
		}
	}
	return a
}

// Decode asks, and returns the JSON of an answer that must be 200.
func Decode[T any](v *Visitor, path string, body any) (value T) {
	v.t.Helper()
	must(v.t, json.Unmarshal([]byte(v.Ask(path, body).Is(v.t, http.StatusOK).Body), &value))
	return value
}

// Eventually waits up to a minute for a condition.
func Eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
