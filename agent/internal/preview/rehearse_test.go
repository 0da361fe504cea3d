package preview

import (
	"cmp"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/hutch/hutch/internal/protocol"
)

func TestADeclaredDryRunStandsInOnlyWhereItCan(t *testing.T) {
	const planned, rejected, closes = "planned", "rejected", "closes the plan"
	for _, c := range []struct {
		first, second string
		status        int
		want          string
	}{
		{"PUT /a", "PUT /a", 200, planned},
		{"PATCH /a", "DELETE /a", 204, planned},
		{"PUT /a", "POST /a/notes", 201, planned},
		{"PUT /a", "PUT /ab", 404, rejected},
		{"PATCH /a", "PATCH /a", 200, closes},
		{"DELETE /a", "PUT /a", 200, closes},
		{"POST /items", "PUT /items/7", 404, closes},
		{"POST /items", "POST /items/7/notes", 404, closes},
		{"PUT /a", "POST /form", 303, closes},
	} {
		r := NewRehearser()
		r.Accept(rehearseDeclared(t, r, c.first, 200))
		got := rejected
		if d := rehearseDeclared(t, r, c.second, c.status); d.Impossible != "" {
			got = closes
		} else if d.Planned {
			got = planned
		}
		if got != c.want {
			t.Errorf("%s after %s: %s, want %s", c.second, c.first, got, c.want)
		}
	}
}

func TestAWriteWithAQueryDoesNotSayWhatIsAtItsPath(t *testing.T) {
	for _, request := range []string{"DELETE /items?id=7", "PUT /items?id=7"} {
		if o := rehearseDeclared(t, NewRehearser(), request, 200).Object; o.Removed || o.Content != nil {
			t.Errorf("%s leaves %+v", request, o)
		}
	}
}

func rehearseDeclared(t *testing.T, r *Rehearser, request string, status int) DryRun {
	t.Helper()
	do := func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: status, Header: http.Header{"Location": {"/items/7"}}, Body: io.NopCloser(strings.NewReader("item 7"))}, nil
	}
	method, path, _ := strings.Cut(request, " ")
	d, err := r.Declared(t.Context(), do, newWrite(t, method, "https://shop.test"+path, ""), "dry=1", "")
	must(t, err)
	return d
}

func TestOnlyThePlansOwnObjectExcusesARejection(t *testing.T) {
	const rbac = "rbac.authorization.k8s.io"
	for _, c := range []struct {
		group, created, writes, message string
		excused                         bool
	}{
		{"", "namespaces", "pods", `namespaces "web" not found`, true},
		{"", "serviceaccounts", "pods", `error looking up service account a/web: serviceaccount "web" not found`, true},
		{rbac, "roles", "rolebindings", `rolebindings.rbac.authorization.k8s.io "web" not found`, true},
		{"", "services", "pods", `error looking up service account a/web: serviceaccount "web" not found`, false},
		{rbac, "roles", "deployments", `deployments.apps "web" not found`, false},
	} {
		k := kubeRehearsal{plan: NewRehearser(), kubePreview: kubePreview{path: protocol.KubernetesPath{Group: c.group, Resource: c.writes}}}
		k.plan.Accept(DryRun{Object: &Object{Key: ObjectKey{Group: c.group, Resource: c.created, Name: "web"}, Created: true}})
		missing := k.missingButPlanned(kubeReply{status: 404, object: kubeStatus(404, "NotFound", c.message)})
		if (missing != "") != c.excused {
			t.Errorf("a plan that creates %s, and %q: %s is missing", c.created, c.message, cmp.Or(missing, "nothing"))
		}
	}
}
