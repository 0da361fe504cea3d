package hub

import (
	"cmp"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/hutch/hutch/internal/httpapi/openapitest"
	"github.com/hutch/hutch/sync/message"
)

func TestOpenAPIHasEveryRouteAndParameter(t *testing.T) {
	want := map[string]openapitest.Route{}
	for _, route := range routes {
		want[route.pattern] = openapitest.Route{Role: string(cmp.Or(route.needs, "any")), Takes: route.takes}
	}
	openapitest.Check(t, "../../docs/openapi.yaml", "hub", want)
}

// ask makes a call as the admin.
func (f *fleet) ask(target string) *httptest.ResponseRecorder {
	method, path, _ := strings.Cut(target, " ")
	request, reply := httptest.NewRequest(method, path, nil), httptest.NewRecorder()
	call := message.Message{To: message.Hub, Kind: message.KindCall, Expires: time.Now().Add(5 * time.Minute).Unix()}
	request.Header.Set("Authorization", "Bearer "+string(f.sign(f.admin, call, target, nil)))
	f.API().ServeHTTP(reply, request)
	return reply
}

func TestEveryRouteRefusesAnUnknownParameter(t *testing.T) {
	f := newFleet(t)
	for _, route := range routes {
		target := regexp.MustCompile(`\{\w+\}`).ReplaceAllString(route.pattern, "x") + "?colour=red"
		if reply := f.ask(target); reply.Code != 400 || !strings.Contains(reply.Body.String(), `unknown parameter \"colour\" (this route takes `) {
			t.Errorf("%s: got %d %s", target, reply.Code, reply.Body)
		}
	}
}

func TestTheAPIChecksValues(t *testing.T) {
	f := newFleet(t)
	f.join("pi")
	for _, c := range []struct {
		target string
		status int
		body   string
	}{
		{"GET /v1/tasks?state=failed", 400, "this route takes all, before, limit, node"},
		{"GET /v1/status?all=1", 400, "this route takes no parameters"},
		{"GET /v1/tasks?limit=ten", 400, "limit takes a whole number from 0"},
		{"GET /v1/tasks?before=-1", 400, "before takes a whole number from 0"},
		{"GET /v1/tasks?all=yes", 400, "all takes true or false"},
		{"GET /v1/tasks?node=a&node=b", 400, "node is given 2 times"},
		{"GET /v1/tasks?all=1;node=a", 400, "malformed"},
		{"GET /v1/nodes?label=site", 400, "label takes KEY=VALUE"},

		// The first release's client sends these.
		{"GET /v1/nodes?all=false&", 200, `"pi"`},
		{"GET /v1/nodes?label=a%3Db&label=c%3Dd&model=ocr&model=lines", 200, "[]"},
		{"GET /v1/placement?", 200, `"pi"`},
		{"GET /v1/tasks?all=1&before=7&limit=1000&node=", 200, "items"},
		{"GET /v1/audit?kind=&limit=50&node=&task=", 200, "items"},
		{"GET /v1/tasks/x/events?follow=1&log=1&attach=1", 404, "task x"},
		{"GET /v1/tasks/x/events?log=1&follow=false", 404, "task x"},
		{"GET /v1/commands/x?wait=0", 404, "command x"},
	} {
		if reply := f.ask(c.target); reply.Code != c.status || !strings.Contains(reply.Body.String(), c.body) {
			t.Errorf("%s: got %d %s, want %d with %q", c.target, reply.Code, reply.Body, c.status, c.body)
		}
	}
}
