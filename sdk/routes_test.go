package sdk

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// The SDKs name each call in one string, such as "GET /v1/tasks/{task}/file?path={path}".
var call = regexp.MustCompile(`"([A-Z]+ /[^"]*)"`)

func callsIn(t *testing.T, pattern string) (calls []string) {
	files, _ := filepath.Glob(pattern)
	for _, file := range files {
		source, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range call.FindAllStringSubmatch(string(source), -1) {
			calls = append(calls, match[1])
		}
	}
	if len(calls) == 0 {
		t.Fatalf("%s has no calls", pattern)
	}
	slices.Sort(calls)
	return slices.Compact(calls)
}

// check returns what is wrong with a call.
func (document openAPI) check(call string) error {
	method, target, _ := strings.Cut(call, " ")
	route, rawQuery, _ := strings.Cut(target, "?")
	described, ok := document.Paths[route][strings.ToLower(method)]
	if !ok {
		return fmt.Errorf("%s is no route", call)
	}
	var operation struct {
		Parameters []struct {
			Name, In string
			Required bool
		}
	}
	if err := described.Decode(&operation); err != nil {
		return err
	}
	query, err := url.ParseQuery(rawQuery)
	for _, p := range operation.Parameters {
		if p.In == "query" && p.Required && !query.Has(p.Name) {
			return fmt.Errorf("%s lacks the parameter %s", call, p.Name)
		}
		query.Del(p.Name)
	}
	if len(query) > 0 {
		return fmt.Errorf("%s has parameters that its route does not take: %s", call, query.Encode())
	}
	return err
}

func TestCallsAreRoutes(t *testing.T) {
	document := readOpenAPI(t)
	fromPython, fromTypeScript := callsIn(t, "python/src/hutch/*.py"), callsIn(t, "typescript/src/*.ts")
	if !slices.Equal(fromPython, fromTypeScript) {
		t.Errorf("the SDKs make different calls:\n%q\n%q", fromPython, fromTypeScript)
	}
	for _, call := range fromPython {
		if err := document.check(call); err != nil {
			t.Error(err)
		}
	}
	for _, wrong := range []string{"GET /v1/task", "DELETE /v1/tasks", "GET /v1/tasks/{task}/file", "GET /v1/tasks?first=1"} {
		if document.check(wrong) == nil {
			t.Errorf("%s passes", wrong)
		}
	}
}
