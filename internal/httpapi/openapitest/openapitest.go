// Package openapitest checks docs/openapi.yaml against the routes that a server has.
package openapitest

import (
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/hutch/hutch/internal/httpapi"
)

// Route is what the file must say of one. A node's routes do not list their queries, so those go unchecked.
type Route struct {
	Role  string
	Takes httpapi.Parameters
}

type parameter struct {
	Ref      string `yaml:"$ref"`
	Name, In string
	Schema   struct{ Type string }
}

type operation struct {
	OperationID string `yaml:"operationId"`
	Role        string `yaml:"x-role"`
	Summary     string
	Tags        []string
	Parameters  []parameter
	Responses   map[string]any
}

type document struct {
	Paths map[string]struct {
		Servers    []any
		Operations map[string]operation `yaml:",inline"`
	}
	Components struct {
		Parameters map[string]parameter
		Others     map[string]map[string]any `yaml:",inline"`
	}
}

var schemaTypes = map[httpapi.Type]string{
	httpapi.Text: "string", httpapi.Flag: "boolean", httpapi.Number: "integer", httpapi.Texts: "array", httpapi.Labels: "array",
}

// Check fails unless the file describes exactly these routes, by pattern, for a server: "node", "hub", or "owner" for the hub's socket.
func Check(t *testing.T, file, server string, routes map[string]Route) {
	t.Helper()
	d := read(t, file)
	described := d.operations(t, server)
	for _, pattern := range slices.Sorted(maps.Keys(routes)) {
		o, ok := described[pattern]
		if !ok {
			t.Errorf("%s is a route of the %s, and is not in %s", pattern, server, file)
			continue
		}
		delete(described, pattern)
		if o.Role != routes[pattern].Role {
			t.Errorf("%s has x-role %q, want %q", pattern, o.Role, routes[pattern].Role)
		}
		d.checkParameters(t, pattern, o, routes[pattern].Takes, server != "node")
	}
	for pattern := range described {
		t.Errorf("%s is described, and is no route of the %s", pattern, server)
	}
}

func read(t *testing.T, file string) (d document) {
	content, err := os.ReadFile(file)
	if err == nil {
		err = yaml.Unmarshal(content, &d)
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, ref := range regexp.MustCompile(`#/components/(\w+)/(\w+)`).FindAllStringSubmatch(string(content), -1) {
		isParameter := ref[1] == "parameters" && d.Components.Parameters[ref[2]].Name != ""
		if !isParameter && d.Components.Others[ref[1]][ref[2]] == nil {
			t.Errorf("there is no %s", ref[0])
		}
	}
	return d
}

// operations returns a server's by pattern, and checks what every operation needs.
func (d document) operations(t *testing.T, server string) map[string]operation {
	found, ids := map[string]operation{}, map[string]bool{}
	for at, item := range d.Paths {
		for method, o := range item.Operations {
			if o.OperationID == "" || ids[o.OperationID] || o.Summary == "" || o.Responses["200"] == nil {
				t.Errorf("%s %s needs an operationId of its own, a summary and a response", method, at)
			}
			ids[o.OperationID] = true
			servedBy, whole := "node", at
			if item.Servers != nil {
				servedBy, whole = "hub", "/v1"+at
			}
			if slices.Contains(o.Tags, "hub") != (servedBy == "hub") {
				t.Errorf("%s %s needs both the hub's tag and its servers, or neither", method, at)
			}
			if o.Role == "owner" && servedBy == "hub" {
				servedBy = "owner"
			}
			if servedBy == server {
				found[strings.ToUpper(method)+" "+whole] = o
			}
		}
	}
	return found
}

func (d document) checkParameters(t *testing.T, pattern string, o operation, takes httpapi.Parameters, withQuery bool) {
	got, want := map[string]string{}, map[string]string{}
	for _, p := range o.Parameters {
		if p.Ref != "" {
			p = d.Components.Parameters[path.Base(p.Ref)]
		}
		if p.In == "path" {
			got[p.Name] = "in the path"
		} else if withQuery {
			got[p.Name] = p.Schema.Type
		}
	}
	for _, name := range regexp.MustCompile(`\{(\w+)\}`).FindAllStringSubmatch(pattern, -1) {
		want[name[1]] = "in the path"
	}
	for name, kind := range takes {
		want[name] = schemaTypes[kind]
	}
	if !maps.Equal(got, want) {
		t.Errorf("%s is described with the parameters %v, and takes %v", pattern, got, want)
	}
}
